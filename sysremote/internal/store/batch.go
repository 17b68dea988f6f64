package store

import (
	"slices"
	"strings"
	"unicode"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A keyedTable is a control table that is read and written by its key, or by the first columns of that, so that a [Batch] can cache it.
type keyedTable struct {
	engine.ControlTable
	// key holds the positions of the key's columns. selects and deletes take one more of them each.
	key              []int
	selects, deletes []string
}

func keyed(table engine.ControlTable) *keyedTable {
	t, where := &keyedTable{ControlTable: table}, " WHERE "
	for _, name := range table.Key {
		t.key = append(t.key, slices.IndexFunc(table.Columns, func(c engine.ControlColumn) bool { return c.Name == name }))
		where += name + " = ?"
		t.selects, t.deletes = append(t.selects, "SELECT * FROM "+table.Name+where), append(t.deletes, "DELETE FROM "+table.Name+where)
		where += " AND "
	}
	return t
}

func (t *keyedTable) keyOf(row change.Row) change.Row {
	key := make(change.Row, len(t.key))
	for i, at := range t.key {
		key[i] = row[at]
	}
	return key
}

func (t *keyedTable) startsWith(row, prefix change.Row) bool {
	for i, v := range prefix {
		if row[t.key[i]] != v {
			return false
		}
	}
	return true
}

// maxCachedRows is the most rows that are fetched for one prefix of a key. If there are more, they are read when they are needed.
const maxCachedRows = 64

// A Batch is to the control tables what an [engine.Batch] is to the application's. Only its reads are cached, as writes wait for no answer.
type Batch struct {
	store     conn
	gathering bool
	tables    map[*keyedTable]*cachedRows
}

type cachedRows struct {
	// byPrefix holds, for some encoded prefixes of the key, all the rows that have them.
	byPrefix map[string][]change.Row
	// wanted holds the prefixes to be fetched next, by their length. asked marks all that have been gathered.
	wanted map[int][][]change.Value
	asked  map[string]bool
}

// NewBatch starts one, which gathers until [Batch.Start].
func (s *Store) NewBatch() *Batch {
	*s.batch = Batch{store: s.conn, gathering: s.pipeline != nil}
	if s.pipeline != nil {
		s.batch.tables = map[*keyedTable]*cachedRows{}
	}
	return s.batch
}

// Fetch reads what has been gathered, and reports whether there was anything.
func (b *Batch) Fetch() (fetched bool, err error) {
	var queries []engine.Query
	var takers []func([]change.Row)
	for table, cached := range b.tables {
		for length, prefixes := range cached.wanted {
			for _, prefix := range prefixes {
				queries = append(queries, engine.Query{SQL: table.selects[length-1], Args: prefix})
				takers = append(takers, func(rows []change.Row) { cached.byPrefix[change.Row(prefix).Encode()] = rows })
			}
		}
		clear(cached.wanted)
	}
	if len(queries) == 0 {
		return false, nil
	}
	results, err := b.store.pipeline.QueryAll(queries, engine.Page{Limit: maxCachedRows + 1})
	for i, rows := range results {
		if len(rows) <= maxCachedRows {
			takers[i](rows)
		}
	}
	return true, err
}

// Start ends the gathering.
func (b *Batch) Start() { b.gathering = false }

// Close forgets all that is cached.
func (b *Batch) Close() { *b = Batch{} }

// find returns the rows whose key starts with prefix, or gathers them. Otherwise it reports false.
func (b *Batch) find(t *keyedTable, prefix change.Row) (rows []change.Row, done bool, err error) {
	cached := b.tables[t]
	if cached == nil && !b.gathering {
		return nil, false, nil
	} else if cached == nil {
		cached = &cachedRows{byPrefix: map[string][]change.Row{}, wanted: map[int][][]change.Value{}, asked: map[string]bool{}}
		b.tables[t] = cached
	}
	var name []byte
	for _, v := range prefix {
		name = v.Append(name)
		if all, known := cached.byPrefix[string(name)]; known {
			return slices.DeleteFunc(slices.Clone(all), func(row change.Row) bool { return !t.startsWith(row, prefix) }), true, nil
		}
	}
	if !b.gathering {
		return nil, false, nil
	}
	if !cached.asked[string(name)] {
		cached.asked[string(name)], cached.wanted[len(prefix)] = true, append(cached.wanted[len(prefix)], prefix)
	}
	return nil, true, engine.ErrNotFetched
}

// replace removes from the cache the rows whose key starts with prefix, and adds row, unless that is nil.
func (b *Batch) replace(t *keyedTable, prefix, row change.Row) {
	cached := b.tables[t]
	if cached == nil {
		return
	}
	var name []byte
	for _, v := range prefix {
		name = v.Append(name)
		rows, known := cached.byPrefix[string(name)]
		if !known {
			continue
		}
		if rows = slices.DeleteFunc(rows, func(other change.Row) bool { return t.startsWith(other, prefix) }); row != nil {
			rows = append(rows, row)
		}
		if cached.byPrefix[string(name)] = rows; len(rows) > 4*maxCachedRows {
			delete(cached.byPrefix, string(name))
		}
	}
}

// forget drops the tables that a statement names.
func (b *Batch) forget(sql string) {
	for t := range b.tables {
		// One table's name may be the start of another's.
		for _, rest := range strings.Split(sql, t.Name)[1:] {
			if rest == "" || !unicode.IsLetter(rune(rest[0])) {
				delete(b.tables, t)
			}
		}
	}
}

// find returns the rows whose key starts with some values, of which there must be few.
func (s conn) find(t *keyedTable, prefix ...change.Value) ([]change.Row, error) {
	if rows, done, err := s.batch.find(t, prefix); done {
		return rows, err
	}
	return list(s, slices.Clone[change.Row], t.selects[len(prefix)-1], prefix...)
}

// get returns the row with a key, or nil.
func (s conn) get(t *keyedTable, key ...change.Value) (change.Row, error) {
	rows, err := s.find(t, key...)
	if len(rows) == 0 {
		return nil, err
	}
	return slices.Clone(rows[0]), err
}

// set stores a whole row, in place of the one with the same key.
func (s conn) set(t *keyedTable, row change.Row) error {
	if s.batch.tables != nil {
		s.batch.replace(t, t.keyOf(row), row)
	}
	return s.writeRows(t.ControlTable, otherColumns(t.ControlTable), row)
}

// remove deletes the rows whose key starts with some values. A table must not be read by a longer prefix than it is removed by.
func (s conn) remove(t *keyedTable, prefix ...change.Value) error {
	s.batch.replace(t, prefix, nil)
	return s.write(t.deletes[len(prefix)-1], prefix...)
}
