package postgres

import (
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/change"
)

// A textArray is a text[] in the server's binary form, which needs no quoting.
type textArray struct {
	data  []byte
	count uint32
}

// A binary array starts with its dimensions, whether it has a NULL, its element type, its length and its first index.
const arrayHeader = 5 * 4

func newTextArray() *textArray { return &textArray{data: make([]byte, arrayHeader)} }

// add appends an element. Nil is NULL.
func (a *textArray) add(text []byte) {
	length := uint32(len(text))
	if text == nil {
		length = ^uint32(0)
	}
	a.data, a.count = append(binary.BigEndian.AppendUint32(a.data, length), text...), a.count+1
}

func (a *textArray) bytes() []byte {
	for i, field := range []uint32{1, 1, pgtype.TextOID, a.count, 1} {
		binary.BigEndian.PutUint32(a.data[4*i:], field)
	}
	return a.data
}

func encodeTexts(texts []string) []byte {
	a := newTextArray()
	for _, text := range texts {
		a.add(append([]byte{}, text...))
	}
	return a.bytes()
}

// columnArrays passes many rows to one statement, as an array for each of some columns.
type columnArrays struct {
	layout
	columns []int
	arrays  []*textArray
	texts   [][]byte
}

func (l layout) newArrays(columns []int) *columnArrays {
	return &columnArrays{
		layout: l, columns: columns,
		arrays: mapped(columns, func(int) *textArray { return newTextArray() }),
		texts:  mapped(columns, func(int) []byte { return []byte{} }),
	}
}

// add takes a value for each of the columns. If one is refused, it adds nothing.
func (s *columnArrays) add(values change.Row) (err error) {
	for i, v := range values {
		if v.Kind() > change.Null {
			if s.texts[i], err = s.encode(s.texts[i][:0], s.columns[i], v); err != nil {
				return err
			}
		}
	}
	for i, v := range values {
		if v.Kind() > change.Null {
			s.arrays[i].add(s.texts[i])
		} else {
			s.arrays[i].add(nil)
		}
	}
	return nil
}

func (s *columnArrays) args() [][]byte { return mapped(s.arrays, (*textArray).bytes) }

// from returns the arrays as a table u, whose column n counts its rows from 1.
func (s *columnArrays) from() string {
	var arrays, names []string
	for i := range s.columns {
		arrays, names = append(arrays, fmt.Sprintf("$%d::text[]", i+1)), append(names, fmt.Sprintf("c%d", i))
	}
	return "unnest(" + commas(arrays) + ") WITH ORDINALITY u(" + commas(names) + ", n)"
}

// values returns the columns of u, each with its type.
func (s *columnArrays) values() (values []string) {
	for i, column := range s.columns {
		values = append(values, s.typed(column, fmt.Sprintf("u.c%d", i)))
	}
	return values
}

// insertFrom returns the statement that inserts the rows of some arrays, in their order.
func (s *tableInfo) insertFrom(arrays *columnArrays) string {
	return s.insert(arrays.columns) + "SELECT " + commas(arrays.values()) + " FROM " + arrays.from()
}

// updateFrom returns the statement for arrays that start with the key's. It sets the other columns or, if there are none, deletes.
func (s *tableInfo) updateFrom(arrays *columnArrays) string {
	key, given := s.table.Key, arrays.values()
	sql := "DELETE FROM " + s.only + " t USING "
	if columns := arrays.columns[len(key):]; len(columns) > 0 {
		sql = "UPDATE " + s.only + " t SET (" + s.list("", columns) + ") = ROW(" + commas(given[len(key):]) + ") FROM "
	}
	return sql + arrays.from() + " WHERE " + s.hasValues(key, given[:len(key)])
}
