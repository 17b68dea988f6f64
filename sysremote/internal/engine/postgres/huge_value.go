package postgres

import (
	"bytes"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// The driver holds a whole statement, and a whole row of its result. So that a huge value takes no more memory than that, the
// statements that find or write one row pass it on as it is, take a bytea in binary, and do not get back what they have just sent.

// A hugeParam is a value that is given to a column as it is, and the name of its argument.
type hugeParam struct {
	value change.Value
	name  string
}

// written is [params.value] for what a statement of [rows.write] stores.
func (d *params) written(column int, v change.Value) string {
	codec := d.codecs[column]
	if len(v.Bytes()) < memory.Huge || !codec.TakesAsItIs(v) {
		return d.value(column, v)
	}
	name := d.text(memory.Bytes(v.Bytes()))
	if codec.IsBytea() {
		name, d.binary = "$"+strconv.Itoa(len(d.args))+"::bytea", append(d.binary, len(d.args)-1)
	}
	put(&d.huge, column, hugeParam{value: v, name: name})
	return d.typed(column, name)
}

// formats returns those of the arguments.
func (d *params) formats() (formats []int16) {
	for i := 0; len(d.binary) > 0 && i < len(d.args); i++ {
		formats = append(formats, formatOf(slices.Contains(d.binary, i)))
	}
	return formats
}

// selectRow returns every column of the table as t, and then some more terms. [params.decodeRow] reads the columns.
func (d *params) selectRow(more ...string) string {
	terms := d.columnTerms()
	for _, i := range slices.Sorted(maps.Keys(d.huge)) {
		same := "(" + terms[i] + `)::text COLLATE "C" = ` + d.huge[i].name
		if d.codecs[i].IsBytea() {
			same = terms[i] + " = " + d.huge[i].name
		}
		terms[i], more = "CASE WHEN "+same+" THEN NULL ELSE "+terms[i]+" END", append(more, same)
	}
	d.results = make([]int16, len(terms)+len(more))
	for i, codec := range d.codecs {
		d.results[i] = formatOf(codec.IsBytea())
	}
	return commas(append(terms, more...))
}

func (d *params) decodeRow(texts [][]byte) change.Row {
	row := make(change.Row, len(d.codecs))
	for i := range row {
		if row[i] = change.Borrow(texts[i]); d.results[i] != pgtype.BinaryFormatCode || texts[i] == nil {
			row[i] = d.codecs[i].FromOwnedText(texts[i])
		}
	}
	for n, i := range slices.Sorted(maps.Keys(d.huge)) {
		if string(texts[len(texts)-len(d.huge)+n]) == sqlTrue {
			row[i] = d.huge[i].value
		}
	}
	return row
}

// readAll is the driver's ReadAll, but a huge value that is still in use is not copied again. So no result may be written to.
func readAll(reader *pgconn.MultiResultReader, huge *memory.Interner) (results []*pgconn.Result, err error) {
	for reader.NextResult() {
		rows, result := reader.ResultReader(), new(pgconn.Result)
		for rows.NextRow() {
			if result.Rows == nil {
				result.FieldDescriptions = slices.Clone(rows.FieldDescriptions())
			}
			result.Rows = append(result.Rows, mapped(rows.Values(), func(value []byte) []byte {
				if len(value) < memory.Huge {
					return bytes.Clone(value)
				}
				return memory.Bytes(huge.String(value))
			}))
			clear(rows.Values()) // They would keep the driver's buffer, until it reads another row.
		}
		result.CommandTag, result.Err = rows.Close()
		results = append(results, result)
	}
	return results, reader.Close()
}
