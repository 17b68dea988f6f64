package postgres

import (
	"fmt"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// rows reads and writes one table. Its statements call the table t.
type rows struct {
	db *database
	layout
	canonical memo[change.Value]
	// resolvers holds those that have been prepared, by their SQL.
	resolvers map[string]*resolver
	// typesChecked is set by replaceLostTypes.
	typesChecked bool
}

func (db *database) Rows(table *catalog.Table) engine.Rows { return db.rows(table) }

func (db *database) rows(table *catalog.Table) *rows {
	return &rows{db: db, layout: layoutOf(table)}
}

// info is describe, for a statement that is to read the table.
func (r *rows) info() (*tableInfo, error) {
	s, err := r.describe()
	if err != nil {
		return nil, err
	}
	return s, r.db.tx.batch.beforeRead(s)
}

// describe describes the table as it now is, and locks it if the site is being made.
func (r *rows) describe() (*tableInfo, error) {
	s, err := r.db.tableInfo(r.table)
	if err != nil {
		return nil, err
	}
	r.layout = s.layout
	if tx := &r.db.tx; tx.initializing && tx.locked[s.name] == 0 {
		// All at once, and as Install will need them: to ask for more later could deadlock with the application.
		wanted := tableLocks{s.name: noReaders}
		for _, t := range r.db.capture.tables {
			wanted[ddl.QuotedName(t)] = noReaders
		}
		return s, r.db.locker.lockOrRetry(wanted)
	}
	return s, nil
}

// ignoreConstraintError is for searches: a value that the column cannot hold simply matches no row.
func ignoreConstraintError(err error) error {
	if _, refused := err.(*engine.ConstraintError); refused { //nolint:errorlint // A wrapped one is a failure.
		return nil
	}
	return err
}

// whereIdentity returns the condition that is true of the rows with an identity. Unless all are wanted, it may leave out all but one.
// It must be the first to add to d.
func whereIdentity(r *rows, s *tableInfo, d *params, identity change.Row, all bool) (string, error) {
	if s.byKey(identity) {
		return s.hasValues(s.table.Key, mapped(s.table.Key, func(i int) string { return d.value(i, identity[i]) })), nil
	}
	// Whole values are compared as text, which is exact, and works for json and others that have no =.
	columns := present(s.withoutComputed(identity))
	given := d.rowText(commas(mapped(columns, func(i int) string { return d.stored(i, identity[i]) })))
	stored := d.rowText(s.list("t.", columns))
	equal := stored + " = " + given
	if !r.db.tx.writing {
		return equal, nil
	}
	l, err := r.db.tx.lookups.on(r.db.main, s, []string{hashSQL(stored)})
	if l == nil {
		return equal, err
	}
	if all {
		return l.narrow(comparison{"="}, []string{hashSQL(given)}) + equal, nil
	}
	narrowed, err := l.narrowToOne(r.db.main, d, identity, hashSQL(given), equal)
	return narrowed + equal, err
}

func rowText(list string) string { return `(ROW(` + list + `)::text COLLATE "C")` }

func hashSQL(text string) string { return "hashtextextended(" + text + ", 0)" }

// oldestFirst picks, of two rows that share a deferrable key, the one that had it first.
const oldestFirst = " ORDER BY age(t.xmin) DESC, t.ctid"

func (r *rows) Find(identity change.Row) (change.Row, int64, error) { return r.find(identity, true) }

func (r *rows) FindOne(identity change.Row) (change.Row, error) {
	row, _, err := r.find(identity, false)
	return row, err
}

func (r *rows) find(identity change.Row, counts bool) (row change.Row, count int64, err error) {
	s, err := r.describe()
	if err != nil {
		return nil, 0, err
	}
	if s.byKey(identity) {
		if found, done, err := r.db.tx.batch.table(s).find(s.table.Key, identity); len(found) > 0 {
			return slices.Clone(found[0]), 1, nil
		} else if done {
			return nil, 0, err
		}
	}
	if err := r.db.tx.batch.beforeRead(s); err != nil {
		return nil, 0, err
	}
	d := params{layout: s.layout}
	where, err := whereIdentity(r, s, &d, identity, counts || s.deferrableKey())
	if err != nil {
		return nil, 0, err
	}
	counted := "count(*) OVER ()"
	if s.deferrableKey() {
		where += oldestFirst
	} else if s.byKey(identity) || !counts {
		counted = "1"
	}
	found, err := d.read(r.db.tx.reader(), "SELECT "+d.selectRow(counted)+" FROM "+s.only+" t WHERE "+where+" LIMIT 1")
	if len(found) == 0 {
		return nil, 0, ignoreConstraintError(err)
	}
	count, err = strconv.ParseInt(string(found[0][len(s.names)]), 10, 64)
	return d.decodeRow(found[0]), count, err
}

// A scan fetches more rows at a time while they are small.
const (
	firstFetch = 8
	maxFetch   = 4096
	fetchBytes = 1 << 20
)

func (r *rows) Scan(each func(change.Row) error) error { return r.scan("", nil, each) }

func (r *rows) scan(where string, args [][]byte, each func(change.Row) error) error {
	s, err := r.info()
	if err != nil {
		return err
	}
	session := r.db.tx.reader()
	session.serial++
	cursor, hold := ourName+strconv.Itoa(session.serial), ""
	if !session.inTransaction() {
		hold = "WITH HOLD "
	}
	query := "SELECT " + s.all() + " FROM " + s.only + " t" + where
	if _, err := session.unprepared("DECLARE "+cursor+" NO SCROLL CURSOR "+hold+"FOR "+query, args...); err != nil {
		return err
	}
	defer func() { _ = session.exec("CLOSE " + cursor) }() // If this fails, so has the transaction.
	for limit := firstFetch; ; {
		fetched, err := session.unprepared(fmt.Sprintf("FETCH %d FROM %s", limit, cursor))
		if err != nil {
			return err
		}
		size := 1
		for _, texts := range fetched {
			for _, text := range texts {
				size += 32 + len(text)
			}
			if err := each(s.decode(texts)); err != nil {
				return err
			}
		}
		if len(fetched) < limit {
			return nil
		}
		limit = max(min(4*limit, maxFetch, int(int64(limit)*fetchBytes/int64(size))), 1)
	}
}

func (r *rows) Orphans(key catalog.ForeignKey, among []change.Row) (int64, error) {
	s, ref, err := r.reference(key)
	if err != nil {
		return 0, err
	}
	if err := r.db.tx.batch.flushAll(); err != nil {
		return 0, err
	}
	st := statement{sql: "SELECT count(*) FROM " + s.only + " t WHERE ROW(" + s.list("t.", key.Columns) + ") IS NOT NULL"}
	if p := ref.parent; p != nil {
		st.sql += " AND NOT EXISTS (SELECT FROM " + p.only + " p WHERE " + ref.comparison.equal(p.terms("p.", ref.targets), ref.terms) + ")"
	}
	if among != nil {
		wanted := s.newArrays(key.Columns)
		for _, values := range among {
			_ = wanted.add(values) // No row has a value that does not fit.
		}
		st.sql += " AND EXISTS (SELECT FROM " + wanted.from() + " WHERE " + s.hasValues(key.Columns, wanted.values()) + ")"
		st.args, st.formats = wanted.args(), allBinary
	}
	result, err := r.db.tx.reader().runInSavepoint(st)
	if err != nil {
		return 0, ignoreConstraintError(err)
	}
	return strconv.ParseInt(string(result.Rows[0][0]), 10, 64)
}
