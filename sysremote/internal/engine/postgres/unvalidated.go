package postgres

import (
	"slices"
	"strings"
)

// A check that is NOT VALID spares the rows which were there before it. Those may still come from the consolidated
// site, in a first load or as they enter the share. So a remote lets them pass, and leaves the judging to that site.

// An unvalidatedCheck has the statements that drop it and make it again.
type unvalidatedCheck struct{ drop, add string }

const unvalidatedSQL = `SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
		format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
	FROM pg_constraint WHERE contype IN ('c', 'n') AND NOT convalidated AND coalesce((to_jsonb(pg_constraint)->'conenforced')::bool, true)
		AND conrelid IN (` + partsSQL + `)
		AND (coninhcount = 0 OR conrelid = $1::oid)`

// tiesSQL gives the statements that untie a table from those that it inherits from, and tie it again.
const tiesSQL = `SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass),
	format('ALTER TABLE %s INHERIT %s', inhrelid::regclass, inhparent::regclass) FROM pg_inherits WHERE inhrelid = $1::oid`

// despiteUnvalidated runs a write that has been refused once more, without the table's unvalidated checks.
func despiteUnvalidated(r *rows, s *tableInfo, refusal error, write func() error) error {
	if cause := constraintErrorOf(refusal); !r.table.Inherited || !s.Unvalidated || cause == nil || cause.Duplicate {
		return refusal
	}
	main, oid := r.db.main, oidText(s.OID)
	found, err := main.query(tiesSQL+" UNION ALL "+unvalidatedSQL, oid)
	if err != nil {
		return err
	}
	checks := mapped(found, func(row []string) unvalidatedCheck { return unvalidatedCheck{row[0], row[1]} })
	if err := r.db.locker.lockOrRetry(tableLocks{s.name: noReaders}); err != nil {
		return err
	}
	return main.withSavepoint(func() error {
		if err := main.exec(strings.Join(mapped(checks, func(c unvalidatedCheck) string { return c.drop }), "; ")); err != nil {
			return err
		}
		if err := write(); err != nil {
			return err
		}
		slices.Reverse(checks)
		return main.exec(strings.Join(mapped(checks, func(c unvalidatedCheck) string { return c.add }), "; "))
	})
}
