package postgres

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A deferrable unique or exclusion constraint may be broken until the commit, and the server does not check it at all
// while triggers are off. So we check before the commit. If two rows still clash, the transaction is run again, and
// then refuses the write that would bring just those two together. Clashes that pass, as in a swap, stay allowed.

const (
	// A constraint with maxClashes at once, or with new ones after maxRounds tries, refuses every write that breaks it.
	maxClashes = 10_000
	maxRounds  = 8
	// maxProbes is how many written rows are looked up one by one, before a scan of the table is taken instead.
	maxProbes = 256
)

// deferredChecks are made just before the commit.
type deferredChecks struct{ db *database }

// A deferredCheck is what the transaction has written under one deferrable constraint.
type deferredCheck struct {
	rows   *rows
	unique uniqueIndex
	// suspect is set if the constraint may have been broken among the rows that the transaction sees.
	suspect bool
	// written holds the rows, unless there were many.
	written []change.Row
	many    bool
}

// knownClashes are those that one constraint was left with in earlier tries.
type knownClashes struct {
	pairs  map[string]bool
	rounds int
}

func (k knownClashes) refuses(pair string) bool { return k.rounds >= maxRounds || k.pairs[pair] }

func (r *rows) deferredCheck(u uniqueIndex) *deferredCheck {
	unchecked := r.db.tx.unchecked
	if unchecked[u.OID] == nil {
		unchecked[u.OID] = &deferredCheck{rows: r, unique: u}
	}
	return unchecked[u.OID]
}

// clashesSQL returns a query that names each pair of rows that clash, and of which one meets a condition.
// A name goes by the rows' keys and their values in the index, so it is the same in the next try.
func (s *tableInfo) clashesSQL(u uniqueIndex, among string) string {
	list := "t.tableoid AS part, t.ctid AS place, " + rowText(s.list("t.", slices.Concat(s.table.Key, s.dependencies(u.Uses)))) + " AS name"
	for i, term := range u.Terms {
		list += fmt.Sprintf(", %s AS v%d", term, i)
	}
	indexed := "SELECT " + list + " FROM " + u.From + " t WHERE " + cmp.Or(u.Where, "true")
	clash := u.clashSQL(func(i int) string { return "b.v" + strconv.Itoa(i) }, func(i int) string { return "a.v" + strconv.Itoa(i) })
	const query = `SELECT %s FROM (%s AND %s) a JOIN (%[2]s) b ON %[4]s AND (a.part, a.place) <> (b.part, b.place) LIMIT %[5]d`
	return fmt.Sprintf(query, hashSQL("least(a.name, b.name) || greatest(a.name, b.name)"), indexed, among, clash, maxClashes)
}

// checkDeferred looks for rows that clash with one which was just written at a place of a table or partition.
// set holds the columns that an update has written, or is nil.
func checkDeferred(r *rows, s *tableInfo, row, set change.Row, part, place string) error {
	for _, u := range s.uniques {
		isSet := func(i int) bool { return set == nil || set[i].Present() }
		if !u.Deferrable || u.Leaves != nil && !slices.Contains(u.Leaves, part) ||
			!slices.ContainsFunc(slices.Concat(s.table.Key, s.dependencies(u.Uses)), isSet) && !s.Partitioned {
			continue
		}
		clashes, err := r.db.main.query(s.clashesSQL(u, "t.tableoid = $1 AND t.ctid = $2"), part, place)
		if err != nil {
			return err
		}
		known := r.db.tx.hints.clashes[u.OID]
		if len(clashes) == maxClashes || slices.ContainsFunc(clashes, func(c []string) bool { return known.refuses(c[0]) }) {
			return u.refusal()
		}
		d := r.deferredCheck(u)
		d.suspect = d.suspect || len(clashes) > 0
		if d.many = d.many || len(d.written) == maxProbes; !d.many {
			d.written = append(d.written, slices.Clone(row))
		}
	}
	return nil
}

func (u uniqueIndex) refusal() error {
	what := "duplicate key value violates the deferrable unique"
	if u.Exclusion {
		what = "conflicting key value violates the deferrable exclusion"
	}
	return &engine.ConstraintError{Duplicate: true, Reason: fmt.Sprintf("%s constraint %s on (%s)", what, u.Name, commas(u.Uses))}
}

// check asks for a retry if any clashes are left.
func (dc deferredChecks) check() error {
	tx, broken := &dc.db.tx, ""
	all := mapped(slices.Sorted(maps.Keys(tx.unchecked)), func(oid string) *deferredCheck { return tx.unchecked[oid] })
	for _, d := range all {
		if found, err := dc.learnClashes(d); err != nil {
			return err
		} else if found {
			broken = d.rows.table.Name
		}
	}
	if broken != "" {
		return dc.db.server.retry("two rows of " + broken + " break a deferrable constraint")
	}
	for _, d := range all {
		if err := dc.checkConcurrent(d); err != nil {
			return err
		}
	}
	return nil
}

// learnClashes reports whether it found new ones. One that is known and was not refused is none of the agent's making.
func (dc deferredChecks) learnClashes(d *deferredCheck) (found bool, err error) {
	if !d.suspect {
		return false, nil
	}
	s, err := d.rows.info()
	if err != nil {
		return false, err
	}
	// Only the transaction's own rows are as young as it is.
	clashes, err := dc.db.main.unprepared(s.clashesSQL(d.unique, "age(t.xmin) <= 0"))
	hints := &dc.db.tx.hints
	known := hints.clashes[d.unique.OID]
	for _, clash := range clashes {
		found = found || !known.pairs[string(clash[0])]
		addTo(&known.pairs, string(clash[0]))
	}
	if known.rounds++; len(clashes) == maxClashes {
		found, known.rounds = true, maxRounds
	}
	if found {
		put(&hints.clashes, d.unique.OID, known)
	}
	return found, err
}

// checkConcurrent looks for clashes with rows that the snapshot does not see. The application's own check finds the
// agent's rows, but only if those were written first. So its open transactions must end, and their rows be looked at.
func (dc deferredChecks) checkConcurrent(d *deferredCheck) error {
	db := dc.db
	s, err := d.rows.info()
	if err != nil || !db.tx.replica || db.tx.initializing || db.tx.locked[s.name] != 0 {
		return err
	}
	state, err := db.main.query(`SELECT pg_snapshot_xmin(pg_current_snapshot())::xid, EXISTS (SELECT FROM pg_locks
		WHERE pid = pg_backend_pid() AND relation = $1 AND mode = 'AccessExclusiveLock')`, oidText(s.OID))
	if err != nil {
		return err
	} else if state[0][1] == sqlTrue {
		return db.locker.requireEarlyLock(s.name) // No other connection can read it.
	}
	if err := db.locker.lockOrRetry(tableLocks{s.name: noWriters}); err != nil {
		return err
	}
	var found [][][]byte
	recent := "age(t.xmin) <= age('" + state[0][0] + "'::xid)"
	db.capture.closeStream()
	err = db.side.runReconnecting(func() (err error) {
		if d.many {
			found, err = db.side.unprepared("SELECT 1 FROM " + d.unique.From + " t WHERE " + recent + " LIMIT 1")
			return err
		}
		for i := 0; i < len(d.written) && len(found) == 0 && err == nil; i++ {
			found, err = s.clashingRows(db.side, d.unique, d.written[i], " AND "+recent)
		}
		return err
	})
	if len(found) == 0 {
		return err
	}
	db.tx.hints.lock.raise(s.name, noWriters)
	return db.server.retry("the application is writing rows of " + s.table.Name + " that may break a deferrable constraint")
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
