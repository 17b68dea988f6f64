package postgres

import (
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// params gathers the arguments of a statement while its text is written. It keeps the first error.
type params struct {
	layout
	args [][]byte
	err  error
	// mayBeRefused is set if only the server can tell whether every argument is a value of its type.
	mayBeRefused bool
	// inLocale is set if the statement is to run with the database's own settings.
	inLocale bool
	// huge holds by column the values that are passed as they are. binary lists the arguments in that form, and results the formats asked for.
	huge    map[int]hugeParam
	binary  []int
	results []int16
}

var (
	// integerTypes go from the narrowest to the widest.
	integerTypes = []string{"smallint", "integer", "bigint"}
	// textTypes keep a text as it is, and stringTypes may also pad it.
	textTypes   = []string{"text", "character varying"}
	stringTypes = []string{"text", "character varying", "bpchar"}
	// plainTypes are those for which the server accepts every value that the codec does.
	plainTypes = slices.Concat(integerTypes, []string{"bytea", "boolean"})
)

// text adds an argument as it is, and returns its name.
func (d *params) text(arg []byte) string {
	d.args = append(d.args, arg)
	return "$" + strconv.Itoa(len(d.args)) + "::text"
}

// value adds a column's value.
func (d *params) value(column int, v change.Value) string {
	var arg []byte
	if v.Kind() > change.Null {
		var err error
		if arg, err = d.encode([]byte{}, column, v); d.err == nil {
			d.err = err
		}
		d.mayBeRefused = d.mayBeRefused || !slices.Contains(plainTypes, d.codecs[column].Cast())
	}
	return d.typed(column, d.text(arg))
}

// stored adds a column's value as the table would keep it: padded, with its scale and its collation.
func (d *params) stored(column int, v change.Value) string {
	return declared(d.value(column, v), d.table.Columns[column])
}

// rowText is the text of a list of values, as it is in our own settings.
func (d *params) rowText(list string) string {
	if len(d.converted) > 0 {
		return "(" + textFunction + "(ROW(" + list + `)) COLLATE "C")`
	}
	return rowText(list)
}

func declared(sql string, c catalog.Column) string {
	if sql = "(" + sql + ")::" + c.Type; c.Collation != "" {
		sql += " COLLATE " + c.Collation
	}
	return sql
}

// run runs the statement in a savepoint, so that a constraint error leaves the transaction usable, and returns its rows.
func (d *params) run(s *session, sql string) ([][][]byte, error) {
	if d.err != nil {
		return nil, d.err
	}
	result, err := s.runInSavepoint(statement{sql: sql, args: d.args, formats: d.formats(), results: d.results, inLocale: d.inLocale})
	if err != nil {
		return nil, err
	}
	return result.Rows, nil
}

// read is like run, for a query that can fail only through its arguments. It needs no savepoint if they are safe.
func (d *params) read(s *session, sql string) ([][][]byte, error) {
	if d.mayBeRefused || d.err != nil {
		return d.run(s, sql)
	}
	results, err := s.run(statement{sql: sql, args: d.args, formats: d.formats(), results: d.results})
	if err != nil {
		return nil, err
	}
	return results[0].Rows, nil
}
