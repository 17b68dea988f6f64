package store

import (
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A conn runs the SQL of the control tables.
type conn struct {
	db engine.Control
	// outdated is set while the tables are those of format 1, going by the last [Catalogs.Stamp]. Commands
	// that only read do not upgrade a site, so what they call must then do without the later tables.
	outdated *bool
	// pipeline is db, if that is one. batch is empty outside a [Batch].
	pipeline engine.Pipeliner
	batch    *Batch
}

// exec runs a statement. On a server it waits for no answer, and an error may come with a later call.
func (s conn) exec(sql string, args ...change.Value) error {
	s.batch.forget(sql)
	return s.write(sql, args...)
}

// write and writeRows leave it to their callers to keep the batch true.
func (s conn) write(sql string, args ...change.Value) error {
	if s.pipeline != nil {
		return s.pipeline.ExecLater(sql, args...)
	}
	_, err := s.db.Exec(sql, args...)
	return err
}

func (s conn) writeRows(table engine.ControlTable, update []string, rows ...change.Row) error {
	if s.pipeline != nil {
		return s.pipeline.UpsertLater(table, update, rows...)
	}
	_, err := s.db.Upsert(table, update, rows...)
	return err
}

// put stores whole rows, in place of those with the same keys.
func (s conn) put(table engine.ControlTable, rows ...change.Row) error {
	return s.upsert(table, otherColumns(table), rows...)
}

func otherColumns(table engine.ControlTable) (others []string) {
	for _, column := range table.Columns {
		if !slices.Contains(table.Key, column.Name) {
			others = append(others, column.Name)
		}
	}
	return others
}

// upsert inserts whole rows. Where a key is taken, it changes only the columns named in update.
func (s conn) upsert(table engine.ControlTable, update []string, rows ...change.Row) error {
	s.batch.forget(table.Name)
	return inBatches(rows, func(batch []change.Row) error { return s.writeRows(table, update, batch...) })
}

// inBatches passes on all items in batches of only a few sizes, since each size makes a statement to prepare.
func inBatches[T any](items []T, each func([]T) error) error {
	for _, size := range [...]int{128, 8, 1} {
		for ; len(items) >= size; items = items[size:] {
			if err := each(items[:size]); err != nil {
				return err
			}
		}
	}
	return nil
}

// insert adds whole rows, and fails if a key is taken.
func (s conn) insert(table engine.ControlTable, rows ...change.Row) error {
	return inBatches(rows, func(batch []change.Row) error {
		values := placeholders(len(table.Columns))
		return s.exec("INSERT INTO "+table.Name+" VALUES"+values+strings.Repeat(", "+values, len(batch)-1), slices.Concat(batch...)...)
	})
}

// inLists passes on all values in lists for IN. A list has one of a few sizes, and repeats a value to fill that.
func inLists(values []change.Value, each func(list string, values []change.Value) error) error {
	for batch := range slices.Chunk(values, 256) {
		size := 4
		for size < len(batch) {
			size *= 4
		}
		if err := each(placeholders(size), append(batch, slices.Repeat(batch[:1], size-len(batch))...)); err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns a list of n parameters for IN.
func placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }

// one returns the row of a query that gives at most one, or nil.
func (s conn) one(sql string, args ...change.Value) (row change.Row, err error) {
	err = s.db.Query(sql, args, func(r change.Row) error {
		row = slices.Clone(r)
		return nil
	})
	return row, err
}

// first returns the first row of a query, or nil.
func (s conn) first(sql string, args ...change.Value) (change.Row, error) {
	return s.nth(0, sql, args...)
}

// nth returns a query's row at a position that counts from 0, or nil.
func (s conn) nth(position int, sql string, args ...change.Value) (row change.Row, err error) {
	err = s.db.QueryPage(sql, args, engine.Page{Limit: 1, Offset: position}, func(r change.Row) error {
		row = slices.Clone(r)
		return nil
	})
	return row, err
}

// exists reports whether a query gives any row.
func (s conn) exists(sql string, args ...change.Value) (bool, error) {
	row, err := s.first(sql, args...)
	return row != nil, err
}

// pageRows is how many rows are read at a time where there may be any number.
const pageRows = 256

// scan calls each for every row of a query, while it returns true. each may write the table.
// The query is ordered by its first column, and its last parameter is the value after which that starts.
func (s conn) scan(sql string, args []change.Value, each func(change.Row) (more bool, err error)) error {
	for {
		var rows []change.Row
		err := s.db.QueryPage(sql, args, engine.Page{Limit: pageRows}, func(r change.Row) error {
			rows = append(rows, slices.Clone(r))
			return nil
		})
		if err != nil {
			return err
		}
		for _, row := range rows {
			if more, err := each(row); err != nil || !more {
				return err
			}
		}
		if len(rows) < pageRows {
			return nil
		}
		args[len(args)-1] = rows[len(rows)-1][0]
	}
}

// list reads all rows of a query whose result is bounded.
func list[T any](s conn, read func(change.Row) T, sql string, args ...change.Value) (all []T, err error) {
	err = s.db.Query(sql, args, func(r change.Row) error {
		all = append(all, read(r))
		return nil
	})
	return all, err
}

func integer(name string) engine.ControlColumn {
	return engine.ControlColumn{Name: name, Kind: change.Integer}
}

func text(name string) engine.ControlColumn {
	return engine.ControlColumn{Name: name, Kind: change.Text}
}

func blob(name string) engine.ControlColumn {
	return engine.ControlColumn{Name: name, Kind: change.Blob}
}

const timeLayout = "2006-01-02 15:04:05.000"

// timeValue writes a time in UTC, in the form that SQL's date functions read.
func timeValue(t time.Time) change.Value {
	if t.IsZero() {
		return change.NullValue()
	}
	return change.String(t.UTC().Format(timeLayout))
}

// readTime gives the zero time for NULL.
func readTime(v change.Value) time.Time {
	if v.Kind() != change.Text {
		return time.Time{}
	}
	t, _ := time.Parse(timeLayout, v.Bytes())
	return t
}

// byStream runs a query whose first two columns name a stream, and gives read the others.
func byStream[T any](s conn, sql string, read func(change.Row) T) (map[Stream]T, error) {
	all := map[Stream]T{}
	return all, s.db.Query(sql, nil, func(r change.Row) error {
		all[Stream{Peer: r[0].Bytes(), Channel: r[1].Bytes()}] = read(r[2:])
		return nil
	})
}

// number returns the one integer that a query gives, or 0 if it gives no row or NULL.
func (s conn) number(sql string, args ...change.Value) (int64, error) {
	row, err := s.one(sql, args...)
	if row == nil {
		return 0, err
	}
	return row[0].Int(), err
}

// bytes returns the one text or blob that a query gives, or "" if it gives no row.
func (s conn) bytes(sql string, args ...change.Value) (string, error) {
	row, err := s.one(sql, args...)
	if row == nil {
		return "", err
	}
	return row[0].Bytes(), err
}

// names returns the set of those that a query gives.
func (s conn) names(sql string, args ...change.Value) (map[string]bool, error) {
	all := map[string]bool{}
	return all, s.db.Query(sql, args, func(r change.Row) error {
		all[r[0].Bytes()] = true
		return nil
	})
}
