package postgres

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// One query fetches at most maxFetchedRows, and the values of about maxFetchedBytes. The others are read when they are needed.
const (
	maxFetchedRows  = 1 << 14
	maxFetchedBytes = 8 << 20
)

// A cachedTable is some of a table's rows, as they are once the buffered writes have been made.
type cachedTable struct {
	batch *batch
	info  *tableInfo
	// rows gives the canonical values by which rows are named.
	rows *rows
	// sharesKeys is set if two rows may have one key for a while, so that nothing is cached.
	sharesKeys bool
	indexes    []*cachedIndex
	// writes are those that are buffered, and lastWrite has the position there of each row's last.
	writes    []bufferedWrite
	lastWrite map[string]int
}

// A cachedIndex holds, for some values of some columns, all the rows that have them.
type cachedIndex struct {
	columns []int
	entries map[string][]change.Row
	// wanted holds the values to be fetched next, and names theirs. asked marks all that have been gathered.
	wanted *columnArrays
	names  []string
	asked  map[string]bool
}

// name returns the same for the values that some columns take as equal, and "" if one is NULL.
func (t *cachedTable) name(columns []int, row change.Row) string {
	name := make([]byte, 0, 64)
	for _, i := range columns {
		if row == nil || row[i].Kind() <= change.Null {
			return ""
		}
		name = t.rows.Canonical(i, row[i]).Append(name)
	}
	return string(name)
}

func (t *cachedTable) index(columns []int) *cachedIndex {
	if at := slices.IndexFunc(t.indexes, func(x *cachedIndex) bool { return slices.Equal(x.columns, columns) }); at >= 0 {
		return t.indexes[at]
	}
	return nil
}

// find returns the rows that have the values of like in some columns, or gathers them. Otherwise it reports false. t may be nil.
// The rows are the cache's own.
func (t *cachedTable) find(columns []int, like change.Row) (found []change.Row, done bool, err error) {
	if t == nil {
		return nil, false, nil
	}
	b := t.batch
	x, misses := t.index(columns), b.misses
	if x == nil && !b.gathering {
		return nil, false, nil
	} else if x == nil {
		x = &cachedIndex{columns: columns, entries: map[string][]change.Row{}, asked: map[string]bool{}}
		t.indexes = append(t.indexes, x)
	}
	name := t.name(columns, like)
	if found, known := x.entries[name]; b.misses == misses && (known || name == "" || !b.gathering) {
		return found, known || name == "", nil
	}
	if b.misses == misses && !x.asked[name] {
		if x.asked[name] = true; x.wanted == nil {
			x.wanted = t.info.newArrays(columns)
		}
		if x.wanted.add(mapped(columns, func(i int) change.Value { return like[i] })) == nil {
			x.names = append(x.names, name)
		}
	}
	return nil, true, b.miss()
}

// findOne is find for any one row, which the caller may keep.
func (t *cachedTable) findOne(columns []int, like change.Row) (row change.Row, done bool, err error) {
	found, done, err := t.find(columns, like)
	if len(found) > 0 {
		row = slices.Clone(found[0])
	}
	return row, done, err
}

// questions returns those that fetch what has been gathered.
func (t *cachedTable) questions() (all []question) {
	for _, x := range t.indexes {
		if names := x.names; len(names) > 0 {
			st := statement{sql: t.fetchSQL(x), args: x.wanted.args(), formats: allBinary}
			all = append(all, question{[]statement{st}, func(found [][][]byte) { t.take(x, names, found) }})
		}
		x.wanted, x.names = nil, nil
	}
	return all
}

// fetchSQL gives each row that is wanted, then the number of the values that it has, and whether it is within maxFetchedBytes.
func (t *cachedTable) fetchSQL(x *cachedIndex) string {
	s := t.info
	var inner, outer []string
	sizes := []string{"0::bigint"}
	for i, name := range s.names {
		inner, outer = append(inner, fmt.Sprintf("t.%s AS c%d", name, i)), append(outer, fmt.Sprintf("CASE WHEN fits THEN c%d END", i))
		if cast := s.codecs[i].Cast(); cast == "bytea" || slices.Contains(stringTypes, cast) {
			sizes = append(sizes, "coalesce(octet_length(t."+name+"), 0)")
		} else if !slices.Contains(plainTypes, cast) {
			sizes = append(sizes, "coalesce(pg_column_size(t."+name+"), 0)")
		}
	}
	return fmt.Sprintf(`SELECT %s, n, fits FROM (SELECT %s, u.n, sum(%s) OVER (ROWS UNBOUNDED PRECEDING) <= %d AS fits
		FROM %s JOIN %s t ON %s LIMIT %d) found`, commas(outer), commas(inner), strings.Join(sizes, " + "), maxFetchedBytes,
		x.wanted.from(), s.only, s.hasValues(x.columns, x.wanted.values()), maxFetchedRows)
}

func (t *cachedTable) take(x *cachedIndex, names []string, found [][][]byte) {
	if len(found) == maxFetchedRows {
		return
	}
	width := len(t.info.names)
	for _, name := range names {
		x.entries[name] = nil
	}
	for _, texts := range found {
		name := names[number(texts[width])-1]
		if rows, complete := x.entries[name]; complete && string(texts[width+1]) == sqlTrue {
			x.entries[name] = append(rows, t.info.decode(texts))
		} else {
			delete(x.entries, name)
		}
	}
}

// replace puts one row in the place of another. Either may be nil.
func (t *cachedTable) replace(before, after change.Row) {
	for _, x := range t.indexes {
		from, to := t.name(x.columns, before), t.name(x.columns, after)
		if rows, known := x.entries[from]; known {
			switch at := slices.IndexFunc(rows, func(row change.Row) bool { return slices.Equal(row, before) }); {
			case at >= 0 && from == to:
				rows[at] = after
				continue
			case at >= 0:
				x.entries[from] = slices.Delete(rows, at, at+1)
			default:
				delete(x.entries, from)
			}
		}
		if rows, known := x.entries[to]; known {
			x.entries[to] = append(rows, after)
		}
	}
}

// wrote takes a write that was not buffered. identity is nil for an insert, and after for a delete. t may be nil.
func (t *cachedTable) wrote(identity, after change.Row) {
	if t == nil {
		return
	}
	var before change.Row
	if identity != nil && t.info.byKey(identity) {
		before, _, _ = t.findOne(t.info.table.Key, identity) // It fails only while gathering.
	}
	if identity != nil && before == nil {
		// The row may be among those of any other index.
		t.indexes = slices.DeleteFunc(t.indexes, func(x *cachedIndex) bool { return !slices.Equal(x.columns, t.info.table.Key) })
	}
	t.replace(before, slices.Clone(after))
}
