// Package store keeps a site's control tables and its log, in SQL that every
// engine runs. The caller holds the transaction.
package store

import (
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// Format is the version of the control tables that this package reads and writes.
const Format = 1

// A Store is the control tables of one database, with a field for each group of them.
type Store struct {
	conn
	Catalogs
	Definitions
	Peers
	PeerKeys
	Invitations
	Log
	Inbox
	Exceptions
	Holds
	RestateQueue
	Followers
	WriteTimes
	Groups
	History
	AppliedTags
	UnloggedRows
	CounterLeaps
	TableCopies
	Targets
	Verifications
	VerifyTasks
	Temp
}

// New returns the store in a database, which need not have one yet.
func New(db engine.Control) *Store {
	c := conn{db}
	return &Store{
		conn:          c,
		Catalogs:      Catalogs{c},
		Definitions:   Definitions{c},
		Peers:         Peers{c},
		PeerKeys:      PeerKeys{c},
		Invitations:   Invitations{c},
		Log:           Log{c},
		Inbox:         Inbox{c},
		Exceptions:    Exceptions{c},
		Holds:         Holds{c},
		RestateQueue:  RestateQueue{c},
		Followers:     Followers{c},
		WriteTimes:    WriteTimes{c},
		Groups:        Groups{c},
		History:       History{c},
		AppliedTags:   AppliedTags{c},
		UnloggedRows:  UnloggedRows{c},
		CounterLeaps:  CounterLeaps{c},
		TableCopies:   TableCopies{c},
		Targets:       Targets{c},
		Verifications: Verifications{c},
		VerifyTasks:   VerifyTasks{c},
		Temp:          Temp{conn: c},
	}
}

// A conn runs the SQL of the control tables.
type conn struct{ db engine.Control }

func tables() []engine.ControlTable {
	return []engine.ControlTable{
		siteTable, counterTable, userTable(), keyTable, toldTable, logTable, queueTable, inboxTable,
		exceptionTable, holdTable, restateTable, memberTable, leadTable, writtenTable, invitationTable,
		heardTable, unloggedTable, parmsTable, syncTable, monitorTable, leapTable, historyTable,
		shapeTable, copyTable, targetColumnTable, targetRowTable, verifyTable, verifyTaskTable,
	}
}

// Create makes the control tables, and empties those that are there.
func (s *Store) Create() error {
	for _, table := range tables() {
		if err := s.db.CreateControl(table); err != nil {
			return err
		}
		if table.Name == exceptionTable.Name {
			continue // Nothing vanishes, not even when a site is extracted anew.
		}
		if err := s.exec("DELETE FROM " + table.Name); err != nil {
			return err
		}
	}
	if err := s.exec("INSERT INTO sysremotesite VALUES(1, ?, 0, '', '')", change.Int(Format)); err != nil {
		return err
	}
	return s.exec("INSERT INTO sysremotecounter SELECT 1, 0, 0, 0, coalesce(max(id), 0) FROM sysremoteexception")
}

func (s conn) exec(sql string, args ...change.Value) error {
	_, err := s.db.Exec(sql, args...)
	return err
}

// put stores whole rows, in place of those with the same keys.
func (s conn) put(table engine.ControlTable, rows ...change.Row) error {
	var others []string
	for _, column := range table.Columns {
		if !slices.Contains(table.Key, column.Name) {
			others = append(others, column.Name)
		}
	}
	return s.upsert(table, others, rows...)
}

// upsert inserts whole rows. Where a key is taken, it changes only the columns named in update.
func (s conn) upsert(table engine.ControlTable, update []string, rows ...change.Row) error {
	return inBatches(rows, func(batch []change.Row) error {
		_, err := s.db.Upsert(table, update, batch...)
		return err
	})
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

// timeValue is in UTC, and in the form that SQL's date functions read.
func timeValue(t time.Time) change.Value {
	if t.IsZero() {
		return change.NullValue()
	}
	return change.String(t.UTC().Format(timeLayout))
}

// readTime gives the zero time for NULL.
func readTime(v change.Value) time.Time {
	t, _ := time.Parse(timeLayout, v.Bytes())
	return t
}

// DropReceived removes a peer's stored messages, and the verifications that they may be part of.
func (s *Store) DropReceived(peer string) error {
	return s.forget(peer, []engine.ControlTable{verifyTable, verifyTaskTable, inboxTable})
}

// Exists reports whether the database is a site. One of a newer format is an error, and
// nothing but its number is read, since all else may have changed.
func (s *Store) Exists() (bool, error) {
	if exists, err := s.db.HasControl(siteTable.Name); !exists {
		return false, err
	}
	row, err := s.one("SELECT format FROM sysremotesite")
	if row != nil && row[0].Int() > Format {
		return false, errNewer(row[0].Int())
	}
	return true, err
}
