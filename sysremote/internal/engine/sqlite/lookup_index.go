package sqlite

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

var hashSeed = maphash.MakeSeed()

func (f rowFinder) hash(row change.Row) int64 {
	f.mask = f.mask[:0]
	for i := range row {
		if row[i].Present() {
			f.mask = row[i].Append(f.mask)
		}
	}
	return int64(maphash.Bytes(hashSeed, f.mask))
}

func (f rowFinder) searchIndex(k *lookup, identity change.Row, each rowVisitor) error {
	scratch, hash := f.db.scratch.conn, change.Int(f.hash(identity))
	stmt, err := scratch.Start(k.list, []change.Value{hash})
	if err != nil {
		return err
	}
	stale, err := f.filterRowids(stmt, identity, each)
	stmt.Release()
	for i := 0; i < len(stale) && err == nil; i++ {
		_, err = scratch.Exec(k.remove, hash, change.Int(stale[i]))
	}
	return err
}

func (f rowFinder) indexIfWorthwhile(k *lookup) error {
	count, err := f.db.conn.Int("SELECT count(*) FROM " + f.schema.SQL())
	if k.budget = max(k.budget, count*stepsPerRow*scansBeforeIndex); err != nil || k.work <= k.budget {
		return err
	}
	if err := f.emptyIndex(k); err != nil {
		return err
	}
	if err = f.fillIndex(k); err != nil {
		f.db.scratch.forgetLookups()
	}
	return err
}

// emptyIndex gives a lookup an index that is yet to be filled.
func (f rowFinder) emptyIndex(k *lookup) error {
	scratch, err := f.db.scratch.open()
	if err != nil {
		return err
	}
	name := k.index
	if name == "" {
		name = f.db.scratch.nextIndexName()
	}
	err = scratch.Run("CREATE TABLE IF NOT EXISTS "+name+" (hash INTEGER, id INTEGER, PRIMARY KEY (hash, id)) WITHOUT ROWID",
		"DELETE FROM "+name)
	if err != nil {
		return err
	}
	k.index, k.partial = name, false
	k.scan = "SELECT " + syntax.Commas(append([]string{f.schema.Rowid}, k.columns...)) + " FROM " + f.schema.SQL()
	k.fetch = "SELECT " + cmp.Or(syntax.Commas(k.columns), "NULL") + " FROM " + f.schema.SQL() + " WHERE " + f.schema.Rowid + " = ?"
	k.list = "SELECT id FROM " + name + " WHERE hash = ?"
	k.add = "INSERT OR IGNORE INTO " + name + " VALUES (?, ?)"
	k.remove = "DELETE FROM " + name + " WHERE hash = ? AND id = ?"
	return nil
}

func (f rowFinder) fillIndex(k *lookup) error {
	var run [][2]int64
	flush := func() error {
		slices.SortFunc(run, func(a, b [2]int64) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
		var args []change.Value
		for part := range slices.Chunk(run, insertRows) {
			args = args[:0]
			for _, pair := range part {
				args = append(args, change.Int(pair[0]), change.Int(pair[1]))
			}
			if _, err := f.db.scratch.conn.Exec(k.add+strings.Repeat(", (?, ?)", len(part)-1), args...); err != nil {
				return err
			}
		}
		run = run[:0]
		return nil
	}
	err := f.db.conn.Query(k.scan, nil, func(row change.Row) error {
		if run = append(run, [2]int64{f.hash(row[1:]), row[0].Int()}); len(run) < sortedRun {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// indexed reports whether the table has a hash index, which the agent's writes must be added to.
func (f rowFinder) indexed() bool {
	return slices.ContainsFunc(f.db.scratch.lookups[f.schema.Name], func(k *lookup) bool { return k.index != "" })
}

// addToIndexes adds a row that the agent inserted or updated to the table's hash indexes.
func (f rowFinder) addToIndexes(rowid int64) error {
	for _, k := range f.db.scratch.lookups[f.schema.Name] {
		if k.index == "" {
			continue
		}
		values, err := f.db.conn.First(k.fetch, change.Int(rowid))
		if err == nil && values == nil {
			k.markPartial() // The write changed the rowid.
			continue
		}
		if err == nil {
			_, err = f.db.scratch.conn.Exec(k.add, change.Int(f.hash(values[:len(k.columns)])), change.Int(rowid))
		}
		if err != nil {
			f.db.scratch.forgetLookups()
			return err
		}
	}
	return nil
}

func (k *lookup) markPartial() {
	if k.prefetched = nil; k.complete() {
		k.partial, k.work = true, 0
	}
}

// maxPrefilter is the most parameters in a prefilter, well within SQLite's limit.
const maxPrefilter = 16_000

func (r *rows) Prime(identities []change.Row) error {
	if err := r.bind(); err != nil || len(identities) == 0 || r.schema.Rowid == "" {
		return err
	}
	// What triggers write would be missing from the index.
	if err := r.db.tempTriggers.ensure(); err != nil || r.db.tempTriggers.written.Has(r.table.Name) {
		return err
	}
	k := r.finder.lookup(identities[0])
	if k.complete() {
		return nil
	}
	if k.index == "" {
		if err := r.finder.emptyIndex(k); err != nil {
			return err
		}
		k.partial = true
	}
	wanted := map[int64]bool{}
	for _, identity := range identities {
		wanted[r.finder.hash(identity)] = true
	}
	where, args := r.finder.prefilter(identities)
	err := r.db.conn.Query(k.scan+where, args, func(row change.Row) (err error) {
		if hash := r.finder.hash(row[1:]); wanted[hash] {
			_, err = r.db.scratch.conn.Exec(k.add, change.Int(hash), row[0])
		}
		return err
	})
	if err == nil {
		k.prefetched = wanted
	}
	return err
}

// prefilter returns a WHERE that lets through the rows with these values, and few others.
func (f rowFinder) prefilter(identities []change.Row) (where string, args []change.Value) {
	where = " WHERE 1"
	for i, first := range identities[0] {
		if !first.Present() || i >= maxCompared || len(args)+len(identities) > maxPrefilter {
			continue
		}
		values := map[change.Value]bool{}
		for _, identity := range identities {
			values[identity[i]] = true
		}
		where += " AND (" + f.names[i] + " COLLATE BINARY IN (" + syntax.Repeated("?", len(values)) + ")"
		if values[change.NullValue()] {
			where += " OR " + f.names[i] + " IS NULL"
		}
		where, args = where+")", slices.AppendSeq(args, maps.Keys(values))
	}
	return where, args
}
