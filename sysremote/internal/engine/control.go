package engine

import (
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// Control reads and writes the agent's own tables, in SQL that every database runs: what needs a
// dialect has a method here. Parameters are ?. Statements are prepared once, so their text
// should not vary with the data.
type Control interface {
	// CreateControl creates a table of the agent's own, unless it is there.
	CreateControl(table ControlTable) error
	HasControl(name string) (bool, error)
	// Exec returns the number of rows changed.
	Exec(sql string, args ...change.Value) (int64, error)
	// Upsert inserts whole rows, which have different keys. Where a key is taken, the stored row
	// gets the new values of the columns named in update, and keeps all others.
	// It returns the number of rows inserted, plus those that were there if update names any column.
	Upsert(table ControlTable, update []string, rows ...change.Row) (int64, error)
	// Query calls each for every row. It may use the DB, except to run the same text.
	// An engine may read the whole result first, so one of any length is asked for in pages.
	Query(sql string, args []change.Value, each func(change.Row) error) error
	// QueryPage is Query for one page of the result. The page counts as part of the text.
	QueryPage(sql string, args []change.Value, page Page, each func(change.Row) error) error
}

// A ControlTable describes one of the agent's tables. Every name starts with sysremote.
type ControlTable struct {
	Name    string
	Columns []ControlColumn
	// Key names the primary key's columns.
	Key []string
	// Index names the columns of one more index, if any.
	Index []string
	// Large is set if rows hold blobs of more than a few hundred bytes.
	Large bool
	// Temporary tables belong to the connection, and spill to disk when they grow.
	Temporary bool
}

// A ControlColumn holds values of one kind, or NULL.
type ControlColumn struct {
	Name string
	Kind change.Kind
}

// A Page is at most Limit rows of a result, after its first Offset.
type Page struct{ Limit, Offset int }

// LimitSQL returns a query for the page, for the engines that have LIMIT and OFFSET.
func (p Page) LimitSQL(query string) string {
	return query + " LIMIT " + strconv.Itoa(p.Limit) + " OFFSET " + strconv.Itoa(p.Offset)
}

// OnConflictSQL returns the statement for [Control.Upsert], for the engines that have ON CONFLICT.
// Its parameters are the values of all rows, in order.
func (t ControlTable) OnConflictSQL(update []string, rows int) string {
	row := "(?" + strings.Repeat(", ?", len(t.Columns)-1) + ")"
	sql := "INSERT INTO " + t.Name + " VALUES" + row + strings.Repeat(", "+row, rows-1) + " ON CONFLICT(" + strings.Join(t.Key, ", ")
	if len(update) == 0 {
		return sql + ") DO NOTHING"
	}
	assignments := make([]string, len(update))
	for i, column := range update {
		assignments[i] = column + " = excluded." + column
	}
	return sql + ") DO UPDATE SET " + strings.Join(assignments, ", ")
}
