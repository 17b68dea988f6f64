package store

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var targetTables = []engine.ControlTable{
	{
		Name: "sysremotetargetcolumn",
		Columns: []engine.ControlColumn{
			text("table_name"), text("source_colname"), text("target_colname"), text("bef_targ_colname"), text("source_table"),
		},
	},
	// The table's id is part of the name. With it in a column, PostgreSQL would read all of a table's rows to find a list of names.
	{Name: "sysremotetargetrow", Key: []string{"name"}, Columns: []engine.ControlColumn{blob("name"), blob("content")}},
}

// A TargetColumn is a row of SYSREMOTETARGETCOLUMN.
type TargetColumn struct{ Table, Source, Target, Before, SourceTable string }

// Targets stores the column mapping of each target, and what is known of its rows.
type Targets struct{ conn }

// TargetColumns returns them all.
func (s Targets) TargetColumns() ([]TargetColumn, error) {
	return list(s.conn, func(r change.Row) TargetColumn {
		return TargetColumn{Table: r[0].Bytes(), Source: r[1].Bytes(), Target: r[2].Bytes(), Before: r[3].Bytes(), SourceTable: r[4].Bytes()}
	}, "SELECT table_name, source_colname, target_colname, bef_targ_colname, source_table FROM sysremotetargetcolumn")
}

// SetTargetColumns replaces them all.
func (s Targets) SetTargetColumns(columns []TargetColumn) error {
	err := s.exec("DELETE FROM sysremotetargetcolumn")
	for i := 0; err == nil && i < len(columns); i++ {
		c, before := columns[i], change.NullValue()
		if c.Before != "" {
			before = change.String(c.Before)
		}
		err = s.exec("INSERT INTO sysremotetargetcolumn VALUES(?, ?, ?, ?, ?)",
			change.String(c.Table), change.String(c.Source), change.String(c.Target), before, change.String(c.SourceTable))
	}
	return err
}

// A Ledger keeps strings by name for one target. Its writes wait in memory until there are many, or until Flush.
type Ledger struct {
	store Targets
	// The names of its entries start with prefix, and so lie before end.
	prefix, end string
	waiting     map[string]string
	size        int
}

// A Ledger writes at ledgerBytes, and at most ledgerRows to a statement.
const (
	ledgerBytes = 2 << 20
	ledgerRows  = 128
)

func bookOf(table change.TableID, book byte) string {
	return string(append(binary.BigEndian.AppendUint32(nil, uint32(table)), book))
}

// Ledger returns one of the books of the target for a table. A book is named by a letter.
func (s Targets) Ledger(table change.TableID, book byte) *Ledger {
	return &Ledger{store: s, prefix: bookOf(table, book), end: bookOf(table, book+1), waiting: map[string]string{}}
}

const between = " FROM sysremotetargetrow WHERE name > ? AND name < ?"

// DropLedgers empties all of a target's.
func (s Targets) DropLedgers(table change.TableID) error {
	return s.exec("DELETE"+between, change.BlobOf(bookOf(table, 0)), change.BlobOf(bookOf(table, 0xff)))
}

// Get returns a name's content, or "".
func (l *Ledger) Get(name string) (string, error) {
	if content, waits := l.waiting[name]; waits {
		return content, nil
	}
	row, err := l.store.one("SELECT content FROM sysremotetargetrow WHERE name = ?", change.BlobOf(l.prefix+name))
	if row == nil {
		return "", err
	}
	return row[0].Bytes(), err
}

// Put sets a name's content, or removes the name if that is empty.
func (l *Ledger) Put(name, content string) error {
	l.waiting[name] = content
	if l.size += len(name) + len(content) + 64; l.size < ledgerBytes {
		return nil
	}
	return l.Flush()
}

// Flush stores what waits.
func (l *Ledger) Flush() error {
	var puts, drops []change.Value
	for _, name := range slices.Sorted(maps.Keys(l.waiting)) {
		if content := l.waiting[name]; content == "" {
			drops = append(drops, change.BlobOf(l.prefix+name))
		} else {
			puts = append(puts, change.BlobOf(l.prefix+name), change.BlobOf(content))
		}
	}
	clear(l.waiting)
	l.size = 0
	if err := l.inRuns("DELETE FROM sysremotetargetrow WHERE name IN (", "?", ")", drops); err != nil {
		return err
	}
	return l.inRuns("INSERT INTO sysremotetargetrow VALUES", "(?, ?)", " ON CONFLICT(name) DO UPDATE SET content = excluded.content", puts)
}

// inRuns uses up values with statements that repeat their middle part, in a few lengths.
func (l *Ledger) inRuns(start, part, end string, values []change.Value) error {
	for _, rows := range []int{ledgerRows, 8, 1} {
		n := rows * strings.Count(part, "?")
		for sql := start + part + strings.Repeat(", "+part, rows-1) + end; len(values) >= n; values = values[n:] {
			if err := l.store.exec(sql, values[:n]...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Ledger) after(name string) []change.Value {
	return []change.Value{change.BlobOf(l.prefix + name), change.BlobOf(l.end)}
}

// Empty reports whether nothing is stored.
func (l *Ledger) Empty() (bool, error) {
	row, err := l.store.one("SELECT 1"+between+" LIMIT 1", l.after("")...)
	return row == nil, err
}

// Clear removes every name.
func (l *Ledger) Clear() error {
	clear(l.waiting)
	return l.store.exec("DELETE"+between, l.after("")...)
}

// Each calls visit for every name, which may Put that one.
func (l *Ledger) Each(visit func(name string) error) error {
	if err := l.Flush(); err != nil {
		return err
	}
	for last := ""; ; {
		names, err := list(l.store.conn, func(r change.Row) string { return r[0].Bytes()[len(l.prefix):] },
			"SELECT name"+between+" ORDER BY name LIMIT ?", append(l.after(last), change.Int(page))...)
		if err != nil || len(names) == 0 {
			return err
		}
		for _, last = range names {
			if err := visit(last); err != nil {
				return err
			}
		}
	}
}
