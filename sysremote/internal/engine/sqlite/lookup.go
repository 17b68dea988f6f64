package sqlite

import (
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
)

// A rowFinder finds rows by key, by whole value and by unique index.
type rowFinder struct{ *boundTable }

// A lookup finds a table's rows by their values in some columns that need not have an index. At first it leaves that to
// SQLite, which may scan. Once that has cost several scans, it keeps a hash index in the scratch database.
type lookup struct {
	columns []string
	// work is the number of instructions that SQLite has spent on
	// searches so far, and budget the number that justifies an index.
	work, budget int64
	// index names the scratch table, once there is one. It lists each row, and may
	// list some that have since changed or gone.
	index string
	// partial is set once the index may lack rows, as after another connection's write.
	partial bool
	// prefetched holds the hashes for which a partial index is known to list every row.
	prefetched map[int64]bool
	// last is the rowid that searchOne last found, and sequential is set if that was shortly after the one before.
	last       int64
	sequential bool
	// SQL: scan reads all rows in these columns and fetch reads one. list, add and remove work on the index.
	scan, fetch, list, add, remove string
}

const (
	// cheapSearch is the instructions of a search that an index serves, and
	// stepsPerRow those that a scan spends on each row.
	cheapSearch = 64
	stepsPerRow = 3
	// Building the index takes about as long as this many scans.
	scansBeforeIndex = 8
	leastBudget      = 20_000
	// nearby is how many rowids after the last one are tried first.
	nearby = 64
	// maxCompared keeps the WHERE of a wide table within SQLite's limits. Go compares the rest.
	maxCompared = 64
	// sortedRun is how many entries are sorted at a time, so that they reach the index's pages in order.
	sortedRun = 1 << 17
)

// A rowVisitor is given rows with their rowids, for as long as it returns true.
type rowVisitor func(rowid int64, row change.Row) bool

// search calls each for the rows that hold exactly the values present in identity.
func (f rowFinder) search(identity change.Row, each rowVisitor) error {
	if f.schema.Rowid == "" {
		return nil // Such a table's key is never NULL.
	}
	k := f.lookup(identity)
	if k.prefetched != nil && k.prefetched[f.hash(identity)] {
		return f.searchIndex(k, identity, each)
	}
	// What triggers write would be missing from an index.
	if !k.complete() && k.work > k.budget && f.db.conn.InTransaction() && !f.db.tempTriggers.written.Has(f.table.Name) {
		if err := f.indexIfWorthwhile(k); err != nil {
			return err
		}
	}
	if k.complete() {
		return f.searchIndex(k, identity, each)
	}
	work, err := f.searchTable(k, identity, each)
	k.work += max(work-cheapSearch, 0)
	return err
}

func (k *lookup) complete() bool { return k.index != "" && !k.partial }

// searchOne finds any one matching row. A partial index is enough for that, so a long
// backlog does not rebuild the index after each of the application's writes.
func (f rowFinder) searchOne(identity change.Row) (rowid int64, found bool, err error) {
	take := func(at int64, _ change.Row) bool {
		rowid, found = at, true
		return false
	}
	k := f.lookup(identity)
	// A statement's changes arrive in the order of the sender's table, which is mostly this table's order too.
	if k.sequential {
		_, err = f.searchTable(k, identity, take, change.Int(k.last), change.Int(k.last+nearby))
	}
	if !found && err == nil && k.partial {
		err = f.searchIndex(k, identity, take)
	}
	if !found && err == nil {
		err = f.search(identity, take)
	}
	k.last, k.sequential = rowid, found && uint64(rowid-k.last) <= nearby
	return rowid, found, err
}

func (f rowFinder) lookup(identity change.Row) *lookup {
	columns := f.present(identity)
	for _, k := range f.db.scratch.lookups[f.schema.Name] {
		if slices.Equal(k.columns, columns) {
			return k
		}
	}
	if f.db.scratch.lookups == nil {
		f.db.scratch.lookups = map[string][]*lookup{}
	}
	k := &lookup{columns: columns, budget: leastBudget}
	f.db.scratch.lookups[f.schema.Name] = append(f.db.scratch.lookups[f.schema.Name], k)
	return k
}

// searchTable leaves the search to SQLite, between two rowids if they are given, and returns the work that it took.
func (f rowFinder) searchTable(k *lookup, identity change.Row, each rowVisitor, between ...change.Value) (int64, error) {
	n := min(len(k.columns), maxCompared)
	sql := f.cachedSQL("search"+strconv.Itoa(len(between)), identity, func() string {
		from := f.schema.SQL() + " WHERE 1"
		if between != nil {
			from = f.schema.SQL() + " NOT INDEXED WHERE " + f.schema.Rowid + " BETWEEN ? AND ?"
		}
		conditions := lists.Map(k.columns[:n], func(name string) string { return " AND " + f.schema.Comparable(name) + " IS ?" })
		return "SELECT " + f.schema.Rowid + " FROM " + from + strings.Join(conditions, "")
	})
	stmt, err := f.db.conn.Start(sql, appendPresent(between, identity)[:len(between)+n])
	if err != nil {
		return 0, err
	}
	defer stmt.Release()
	_, err = f.filterRowids(stmt, identity, each)
	return stmt.Instructions(), err
}

// filterRowids calls each for those of a statement's rowids whose rows match. It returns those whose index entries are stale.
func (f rowFinder) filterRowids(stmt *conn.Stmt, identity change.Row, each rowVisitor) (others []int64, err error) {
	for {
		if more, err := stmt.Step(); !more {
			return others, err
		}
		rowid := stmt.Column(0).Int()
		row, err := f.byRowid(rowid)
		switch {
		case err != nil:
			return nil, err
		case row != nil && row.Matches(identity):
			if !each(rowid, row) {
				return others, nil
			}
		case len(others) < sortedRun && (row == nil || f.hash(project(row, identity)) != f.hash(identity)):
			others = append(others, rowid)
		}
	}
}

// project returns the values of row in the columns that are present in like.
func project(row, like change.Row) change.Row {
	var values change.Row
	for i, v := range like {
		if v.Present() {
			values = append(values, row[i])
		}
	}
	return values
}
