package postgres

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// prepareWrite comes before a statement that writes the table. tracked is as for [batch.beforeWrite].
func prepareWrite(r *rows, tracked bool) (*tableInfo, error) {
	s, err := r.describe()
	if err != nil {
		return nil, err
	}
	if err := r.db.tx.batch.beforeWrite(s, tracked); err != nil {
		return nil, err
	}
	return r.prepareTable()
}

// prepareTable prepares the transaction for writes to the table.
func (r *rows) prepareTable() (*tableInfo, error) {
	s, err := r.describe()
	if err != nil {
		return nil, err
	}
	if err := r.db.tx.excludeFromCapture(); err != nil {
		return nil, err
	}
	if err := r.db.tx.createConverters(s.writing); err != nil {
		return nil, err
	}
	addTo(&r.db.tx.written, r.table.Name)
	if r.table.AutoKey || len(r.table.Counters) > 0 {
		r.db.tx.counted[r.table.Name] = r.table
	}
	if !s.hasSideEffects() && !s.replicaTriggers {
		return s, nil
	}
	allowed, err := r.db.tx.becomeReplica()
	if err == nil && !allowed && s.hasSideEffects() {
		err = r.db.tx.needsReplica(r.table.Name)
	}
	if err != nil {
		return nil, err
	}
	return s, triggers{r.db}.keepQuiet(s)
}

// write runs the statement that compose returns, and returns the row that it has written or deleted, if any.
// An insert has no identity, and only an update has set.
func (r *rows) write(identity, set change.Row, compose func(*tableInfo, *params) (string, error)) (row change.Row, err error) {
	deletes := identity != nil && set == nil
	var s *tableInfo
	err = r.db.tx.inWrite(func() (err error) {
		if s, err = prepareWrite(r, true); err != nil {
			return err
		}
		d := params{layout: s.writing, inLocale: true}
		sql, err := compose(s, &d)
		if err != nil {
			return err
		}
		referring, err := referringPlaces(r, s, identity)
		if err != nil {
			return err
		}
		run := func() error {
			written, err := d.run(r.db.main, sql+" RETURNING "+d.selectRow("t.ctid", "t.tableoid"))
			if len(written) == 0 {
				return r.db.tx.noteCollision(s.name, err)
			}
			if row = d.decodeRow(written[0]); deletes {
				return judgeKeys(r, s, referring, nil, "", "")
			}
			place, part := written[0][len(row)], written[0][len(row)+1]
			if err := judgeKeys(r, s, referring, set, string(part), string(place)); err != nil {
				return err
			}
			if err := checkDeferred(r, s, row, set, string(part), string(place)); err != nil {
				return err
			}
			return r.db.tx.lookups.addRows(r.db.main, s, string(place))
		}
		if s.DeferrableUniques && !deletes || len(s.unjudged) > 0 {
			return despiteUnvalidated(r, s, r.db.main.withSavepoint(run), run)
		}
		return despiteUnvalidated(r, s, run(), run)
	})
	if err != nil {
		return nil, err
	}
	if t := r.db.tx.batch.table(s); row != nil && deletes {
		t.wrote(identity, nil)
	} else if row != nil {
		t.wrote(identity, row)
	}
	return row, nil
}

func (r *rows) Insert(row change.Row) (change.Row, error) {
	if stored, buffered, err := r.db.tx.batch.write(r, nil, row); buffered || err != nil {
		return stored, err
	}
	stored, err := r.write(nil, nil, func(s *tableInfo, d *params) (string, error) {
		columns := present(s.withoutComputed(row))
		if len(columns) == 0 {
			return "INSERT INTO " + s.name + " AS t DEFAULT VALUES", nil
		}
		return s.insert(columns) + "VALUES (" + commas(mapped(columns, func(i int) string { return d.written(i, row[i]) })) + ")", nil
	})
	if err == nil && stored == nil {
		return nil, &engine.ConstraintError{Reason: "a trigger of the table has skipped the row"}
	}
	return stored, retryIfUnseen(r, err, nil, row)
}

func (l layout) insert(columns []int) string {
	return "INSERT INTO " + l.name + " AS t (" + l.list("", columns) + ") OVERRIDING SYSTEM VALUE "
}

func (r *rows) Update(identity, set change.Row) (found bool, err error) {
	row, err := r.Rewrite(identity, set)
	return row != nil, err
}

func (r *rows) Rewrite(identity, set change.Row) (change.Row, error) {
	columns := present(r.withoutComputed(set))
	if len(columns) == 0 {
		return r.FindOne(identity)
	}
	if row, buffered, err := r.db.tx.batch.write(r, identity, set); buffered || err != nil {
		return row, err
	}
	row, err := r.write(identity, set, func(s *tableInfo, d *params) (string, error) {
		one, err := whereOne(r, s, d, identity)
		if !s.setsIdentity(set) {
			assignments := mapped(columns, func(i int) string { return s.names[i] + " = " + d.written(i, set[i]) })
			return "UPDATE " + s.only + " t SET " + commas(assignments) + one, err
		}
		// No UPDATE may give such a column a value.
		all := present(s.withoutComputed(slices.Repeat(change.Row{change.NullValue()}, len(set))))
		selected := mapped(all, func(i int) string {
			if set[i].Present() {
				return d.written(i, set[i])
			}
			return "gone." + s.names[i]
		})
		deleted := "WITH gone AS (DELETE FROM " + s.only + " t" + one + " RETURNING t.*) "
		return deleted + s.insert(all) + "SELECT " + commas(selected) + " FROM gone", err
	})
	if constraintErrorOf(err) == nil {
		return row, err
	}
	// It may be the identity that the table has no room for.
	stored, failed := r.FindOne(identity)
	if stored == nil {
		return nil, failed
	}
	return nil, retryIfUnseen(r, err, stored, stored.With(set))
}

// setsIdentity reports whether set has a column that is GENERATED ALWAYS AS IDENTITY.
func (s *tableInfo) setsIdentity(set change.Row) bool {
	return len(s.IdentityAlways) > 0 && slices.ContainsFunc(s.positions(s.IdentityAlways), func(i int) bool { return set[i].Present() })
}

func (r *rows) Delete(identity change.Row) (found bool, err error) {
	if row, buffered, err := r.db.tx.batch.write(r, identity, nil); buffered || err != nil {
		return row != nil, err
	}
	row, err := r.write(identity, nil, func(s *tableInfo, d *params) (string, error) {
		one, err := whereOne(r, s, d, identity)
		return "DELETE FROM " + s.only + " t" + one, err
	})
	if constraintErrorOf(err) != nil {
		if stored, failed := r.FindOne(identity); stored == nil {
			return false, failed
		}
	}
	return row != nil, err
}

// whereOne returns the WHERE that picks one row with an identity.
func whereOne(r *rows, s *tableInfo, d *params, identity change.Row) (string, error) {
	where, err := whereIdentity(r, s, d, identity, s.deferrableKey())
	if s.deferrableKey() {
		where += oldestFirst
	} else if s.byKey(identity) {
		return " WHERE " + where, err
	}
	return " WHERE (t.tableoid, t.ctid) = (SELECT t.tableoid, t.ctid FROM " + s.only + " t WHERE " + where + " LIMIT 1)", err
}

// retryIfUnseen turns a duplicate key into a reason to run again, if it is with a row that was committed
// after the snapshot. The rules can judge that row only once it is in the log.
func retryIfUnseen(r *rows, err error, self, row change.Row) error {
	tx := r.db.tx
	if refusal := constraintErrorOf(err); refusal == nil || !refusal.Duplicate || !tx.open || tx.locked[r.name] != 0 {
		return err
	}
	conflicts, failed := r.UniqueConflicts(row)
	if failed != nil {
		return failed
	}
	if slices.ContainsFunc(conflicts, func(other engine.UniqueConflict) bool { return !slices.Equal(other.Row, self) }) {
		return err
	}
	return r.db.tx.noteCollision(r.name, r.db.server.retry("the application is writing the same unique values of "+r.table.Name))
}
