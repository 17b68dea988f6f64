package sqlite

import (
	"hash/maphash"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A childIndex finds a table's rows by a foreign key. At first it leaves that to SQLite, which scans if the key has
// no index. Once that has cost several scans, it keeps hashes of the key's values in the scratch database.
// Unlike a [lookup], it compares as the parent does, and serves tables without a rowid.
type childIndex struct {
	*reference
	// work is the number of instructions spent on rows that did not match, and budget the number that justifies hashes.
	work, budget int64
	// name is that of the scratch table. If filled is set, it lists each row, and may list some that have changed or gone.
	name   string
	filled bool
	// readers counts the searches that are under way, since one may be called from another.
	readers int
}

func (t *boundTable) childIndex(ref *reference) *childIndex {
	s := &t.db.scratch
	for _, x := range s.children[t.schema.Name] {
		if x.findChildren == ref.findChildren && slices.Equal(x.key.Columns, ref.key.Columns) && slices.Equal(x.compared, ref.compared) {
			return x
		}
	}
	if s.children == nil {
		s.children = map[string][]*childIndex{}
	}
	x := &childIndex{reference: ref, budget: leastBudget}
	s.children[t.schema.Name] = append(s.children[t.schema.Name], x)
	return x
}

// canonical returns one encoding for all the values that the parent takes as equal to these.
func (x *childIndex) canonical(t *boundTable, values change.Row) string {
	var encoded []byte
	for i, v := range values {
		encoded = dbschema.Canonical(t.db.conn, x.compared[i], v).Append(encoded)
	}
	return string(encoded)
}

func (x *childIndex) valuesOf(row change.Row) change.Row {
	return lists.Map(x.key.Columns, func(i int) change.Value { return row[i] })
}

func hashOf(encoded string) change.Value { return change.Int(int64(maphash.String(hashSeed, encoded))) }

// place returns the SQL for the values that single out a row, and the WHERE that takes them.
func (t *boundTable) place() (terms []string, where string) {
	if t.schema.Rowid != "" {
		return []string{t.schema.Rowid}, t.schema.Rowid + " = ?"
	}
	return lists.Map(t.table.Key, func(i int) string { return t.names[i] }), t.byKey
}

func (x *childIndex) search(t *boundTable, values change.Row, each func(change.Row) error) error {
	// What triggers write would be missing from the hashes.
	if !x.filled && x.work > x.budget && x.readers == 0 && t.db.conn.InTransaction() && !t.db.tempTriggers.written.Has(t.table.Name) {
		if err := x.fillIfWorthwhile(t); err != nil {
			return err
		}
	}
	wanted, matches := x.canonical(t, values), 0
	visit := func(row change.Row) error {
		if x.canonical(t, x.valuesOf(row)) != wanted {
			return nil
		}
		matches++
		return each(row)
	}
	x.readers++
	defer func() { x.readers-- }()
	if x.filled && t.db.conn.InTransaction() {
		return x.searchHashes(t, hashOf(wanted), visit)
	}
	args := make(change.Row, len(values))
	for i, v := range values {
		args[i] = dbschema.Convert(t.db.conn, x.compared[i].Affinity, v)
	}
	work, err := x.searchTable(t, args, visit)
	x.work += max(work-cheapSearch-int64(matches)*int64(cheapSearch+len(t.names)), 0)
	return err
}

func (x *childIndex) searchTable(t *boundTable, values change.Row, visit func(change.Row) error) (work int64, err error) {
	stmt, err := t.db.conn.Start(x.findChildren, values)
	if err != nil {
		return 0, err
	}
	defer stmt.Release()
	for row := change.Row(nil); ; {
		if more, err := stmt.Step(); !more {
			return stmt.Instructions(), err
		}
		row = stmt.Append(row[:0])
		if err := visit(row); err != nil {
			return 0, err
		}
	}
}

func (x *childIndex) searchHashes(t *boundTable, hash change.Value, visit func(change.Row) error) error {
	terms, where := t.place()
	fetch := t.cachedSQL("with place", nil, func() string {
		return "SELECT " + t.placeAndRow() + " FROM " + t.schema.SQL() + " WHERE " + where
	})
	return t.db.scratch.conn.Query("SELECT * FROM "+x.name+" WHERE hash = ?", []change.Value{hash}, func(entry change.Row) error {
		row, err := t.db.conn.First(fetch, entry[1:]...)
		// A key that has changed only its letter case is listed under both.
		if row == nil || !slices.Equal(lists.Map(row[:len(terms)], dbschema.Integral), entry[1:]) {
			return err
		}
		return visit(row[len(terms):])
	})
}

func (t *boundTable) placeAndRow() string {
	terms, _ := t.place()
	return syntax.Commas(slices.Concat(terms, t.names))
}

func (x *childIndex) fillIfWorthwhile(t *boundTable) error {
	count, err := t.db.conn.Int("SELECT count(*) FROM " + t.schema.SQL())
	if x.budget = max(x.budget, count*stepsPerRow*scansBeforeIndex); err != nil || x.work <= x.budget {
		return err
	}
	scratch, err := t.db.scratch.open()
	if err != nil {
		return err
	}
	if x.name == "" {
		x.name = t.db.scratch.nextIndexName()
	}
	terms, _ := t.place()
	columns := "hash, " + syntax.Commas(capturesql.ValueColumns(len(terms)))
	err = scratch.Run("CREATE TABLE IF NOT EXISTS "+x.name+" ("+columns+", PRIMARY KEY ("+columns+")) WITHOUT ROWID", "DELETE FROM "+x.name)
	if err != nil {
		return err
	}
	read := slices.Concat(terms, lists.Map(x.key.Columns, func(i int) string { return t.names[i] }))
	err = t.db.conn.Query("SELECT "+syntax.Commas(read)+" FROM "+t.schema.SQL(), nil, func(row change.Row) error {
		return x.add(t, row[:len(terms)], row[len(terms):])
	})
	x.filled = err == nil
	return err
}

func (x *childIndex) add(t *boundTable, place, values change.Row) error {
	if slices.Contains(values, change.NullValue()) {
		return nil
	}
	sql := "INSERT OR IGNORE INTO " + x.name + " VALUES (?" + strings.Repeat(", ?", len(place)) + ")"
	_, err := t.db.scratch.conn.Exec(sql, append(change.Row{hashOf(x.canonical(t, values))}, lists.Map(place, dbschema.Integral)...)...)
	return err
}

// hashesChildren reports whether the agent's inserts and updates must be given to addChild.
func (t *boundTable) hashesChildren() bool {
	return len(t.db.scratch.children) > 0 &&
		slices.ContainsFunc(t.db.scratch.children[t.schema.Name], func(x *childIndex) bool { return x.filled })
}

// addChild takes a row that was written, as placeAndRow selects it.
func (t *boundTable) addChild(written change.Row) error {
	width := len(written) - len(t.names)
	for _, x := range t.db.scratch.children[t.schema.Name] {
		if !x.filled {
			continue
		}
		if err := x.add(t, written[:width], x.valuesOf(written[width:])); err != nil {
			x.filled = false
			return err
		}
	}
	return nil
}
