package postgres

import (
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A deferrable unique constraint may be broken until the commit, and the server does not check
// it at all while triggers are off. So we check before the commit. If two rows still share a value,
// the transaction is run again, and then refuses the writes that duplicate that value.

// maxDuplicates is how many such values are learnt from one try. After a few tries, every duplicate is refused.
const maxDuplicates = "1000"

// deferredChecks are made just before the commit.
type deferredChecks struct{ db *database }

// A deferredCheck is a constraint that must be checked before the commit.
type deferredCheck struct {
	rows   *rows
	unique uniqueIndex
}

func (r *rows) uniqueValue(u uniqueIndex, row change.Row) string {
	name := []byte(u.Name + " ")
	for _, i := range r.positions(u.Uses) {
		name = r.Canonical(i, row[i]).Append(name)
	}
	return string(name)
}

// duplicatesSQL returns a query for one row of each set that shares a value.
func (s *tableInfo) duplicatesSQL(u uniqueIndex, among string) string {
	terms := commas(u.Terms)
	if !u.Nulls {
		among += " AND ROW(" + terms + ") IS NOT NULL"
	}
	const rank = ourName + "rank"
	ranked := "SELECT t.*, row_number() OVER (PARTITION BY " + terms + ") AS " + rank + " FROM " + s.only + " t WHERE " + among
	return "SELECT " + s.all() + " FROM (" + ranked + ") t WHERE " + rank + " = 2 LIMIT " + maxDuplicates
}

// checkDeferred looks for duplicates of a row that was just written.
func (r *rows) checkDeferred(s *tableInfo, row change.Row) error {
	for _, u := range s.uniques {
		if !u.Deferrable {
			continue
		}
		d := params{layout: s.layout}
		same := mapped(s.dependencies(u.Uses), func(i int) string {
			if row[i].Kind() == change.Null {
				return "t." + s.names[i] + " IS NULL"
			}
			return "t." + s.names[i] + " = " + d.value(i, row[i])
		})
		duplicates, err := d.run(r.db.main, s.duplicatesSQL(u, strings.Join(append(same, "true"), " AND ")))
		if err != nil {
			return err
		} else if len(duplicates) == 0 {
			continue
		}
		if l := r.db.tx.hints; l.deferredFailures > plainRetries || l.duplicates[r.uniqueValue(u, row)] {
			reason := "duplicate key value violates the deferrable unique constraint on (" + commas(u.Uses) + ")"
			return &engine.ConstraintError{Duplicate: true, Reason: reason}
		}
		r.db.tx.unchecked[u.Name] = deferredCheck{rows: r, unique: u}
	}
	return nil
}

// check asks for a retry if any duplicates are left.
func (dc deferredChecks) check() error {
	broken := ""
	for _, d := range dc.db.tx.unchecked {
		s, err := d.rows.info()
		if err != nil {
			return err
		}
		duplicates, err := dc.db.main.unprepared(s.duplicatesSQL(d.unique, "true"))
		if err != nil {
			return err
		}
		for _, texts := range duplicates {
			broken = s.table.Name
			addTo(&dc.db.tx.hints.duplicates, d.rows.uniqueValue(d.unique, s.decode(texts)))
		}
	}
	if broken == "" {
		return nil
	}
	dc.db.tx.hints.deferredFailures++
	return dc.db.server.retry("two rows of " + broken + " share a unique value")
}

// checkEarly checks now what was left for the commit. The server alters no table while a check of it is pending.
func (dc deferredChecks) checkEarly() error {
	if len(dc.db.tx.unchecked) == 0 {
		return nil
	}
	if err := dc.check(); err != nil {
		return err
	}
	clear(dc.db.tx.unchecked)
	return dc.db.main.exec("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
}
