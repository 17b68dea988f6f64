package store

import (
	"encoding/binary"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var (
	targetColumnTable = engine.ControlTable{
		Name: "sysremotetargetcolumn",
		Columns: []engine.ControlColumn{
			text("table_name"), text("source_colname"), text("target_colname"), text("bef_targ_colname"), text("source_table"),
		},
	}
	// The table's id is part of the name. With it in a column of its own, a query planner
	// may read all of a table's entries to find a list of names.
	targetRowTable = engine.ControlTable{
		Name: "sysremotetargetrow", Key: []string{"name"},
		Columns: []engine.ControlColumn{blob("name"), blob("content")},
	}
)

// A TargetColumn is a row of SYSREMOTETARGETCOLUMN.
type TargetColumn struct{ Table, Source, Target, Before, SourceTable string }

// Targets stores the column mapping of each target, and what is known of its rows.
type Targets struct{ conn }

// Columns returns the columns of all targets.
func (s Targets) Columns() ([]TargetColumn, error) {
	return list(s.conn, func(r change.Row) TargetColumn {
		return TargetColumn{
			Table: r[0].Bytes(), Source: r[1].Bytes(), Target: r[2].Bytes(), Before: r[3].Bytes(), SourceTable: r[4].Bytes(),
		}
	}, "SELECT table_name, source_colname, target_colname, bef_targ_colname, source_table FROM sysremotetargetcolumn")
}

// SetColumns replaces the columns of all targets.
func (s Targets) SetColumns(columns []TargetColumn) error {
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

// A TargetMap is a stored map of strings for one target. Its writes wait in memory until there are many, or until Flush.
type TargetMap struct {
	store Targets
	// The names of its entries start with prefix, and so lie before end.
	prefix, end string
	waiting     map[string]string
	size        int
}

// flushBytes is how much a map keeps in memory before it writes.
const flushBytes = 2 << 20

func mapPrefix(table change.TableID, letter byte) string {
	return string(append(binary.BigEndian.AppendUint32(nil, uint32(table)), letter))
}

// Map returns one of the maps of a table's target. The caller tells them apart by a letter.
func (s Targets) Map(table change.TableID, letter byte) *TargetMap {
	return &TargetMap{store: s, prefix: mapPrefix(table, letter), end: mapPrefix(table, letter+1), waiting: map[string]string{}}
}

const inMap = " FROM sysremotetargetrow WHERE name < ? AND name > ?"

// DropMaps empties all maps of a table's target.
func (s Targets) DropMaps(table change.TableID) error {
	return s.exec("DELETE"+inMap, change.BlobOf(mapPrefix(table, 0xff)), change.BlobOf(mapPrefix(table, 0)))
}

// Get returns a name's content, or "".
func (l *TargetMap) Get(name string) (string, error) {
	if content, waits := l.waiting[name]; waits {
		return content, nil
	}
	return l.store.bytes("SELECT content FROM sysremotetargetrow WHERE name = ?", change.BlobOf(l.prefix+name))
}

// Put sets a name's content, or removes the name if that is empty.
func (l *TargetMap) Put(name, content string) error {
	l.waiting[name] = content
	if l.size += len(name) + len(content) + 64; l.size < flushBytes {
		return nil
	}
	return l.Flush()
}

// Flush stores the writes that wait in memory.
func (l *TargetMap) Flush() error {
	var puts []change.Row
	var drops []change.Value
	for _, name := range slices.Sorted(maps.Keys(l.waiting)) {
		if content := l.waiting[name]; content == "" {
			drops = append(drops, change.BlobOf(l.prefix+name))
		} else {
			puts = append(puts, change.Row{change.BlobOf(l.prefix + name), change.BlobOf(content)})
		}
	}
	clear(l.waiting)
	l.size = 0
	err := inBatches(drops, func(names []change.Value) error {
		return l.store.exec("DELETE FROM sysremotetargetrow WHERE name IN "+placeholders(len(names)), names...)
	})
	if err != nil {
		return err
	}
	return l.store.put(targetRowTable, puts...)
}

// bounds returns the arguments of inMap.
func (l *TargetMap) bounds() []change.Value {
	return []change.Value{change.BlobOf(l.end), change.BlobOf(l.prefix)}
}

// Empty reports whether nothing is stored.
func (l *TargetMap) Empty() (bool, error) {
	some, err := l.store.exists("SELECT 1"+inMap, l.bounds()...)
	return !some, err
}

// Clear removes every name.
func (l *TargetMap) Clear() error {
	clear(l.waiting)
	return l.store.exec("DELETE"+inMap, l.bounds()...)
}

// Each calls visit for every name, which may Put that one.
func (l *TargetMap) Each(visit func(name string) error) error {
	if err := l.Flush(); err != nil {
		return err
	}
	return l.store.scan("SELECT name"+inMap+" ORDER BY name", l.bounds(), func(r change.Row) (bool, error) {
		return true, visit(r[0].Bytes()[len(l.prefix):])
	})
}
