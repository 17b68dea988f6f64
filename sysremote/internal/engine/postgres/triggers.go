package postgres

import (
	"cmp"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// triggers is the database seen as [engine.Triggers].
//
// The server fires all of a table's ordinary triggers or none. Where only some are wanted, the others are
// disabled until the transaction ends, which no other session sees, but which keeps writers out of the table.
type triggers struct{ db *database }

func (db *database) Triggers() engine.Triggers { return triggers{db} }

// A triggersTx is what triggers knows within one transaction.
type triggersTx struct {
	// running is set during Run, and asOrigin once a write has fired ordinary triggers and foreign keys.
	running, asOrigin bool
	// drained is the number of the last effect that was read.
	drained int64
	// tables holds the triggers of each table that has been written, by its name.
	tables map[string][]*trigger
	// layouts are those of the tables and partitions whose effects have been read, by their oids. It is nil until there may be effects.
	layouts map[string]*effectLayout
}

// A trigger is one of a table or of a partition.
type trigger struct {
	table, name string
	// declared and now say when it fires, as pg_trigger.tgenabled does.
	declared, now string
	// writes is set if it is seen to write what is replicated.
	writes bool
	// language and source are its function's, and definition is the statement that makes it.
	language, source, definition string
}

const (
	firesOrdinarily = "O"
	firesAlways     = "A"
	firesAsReplica  = "R"
	firesNever      = "D"
)

var enableClauses = map[string]string{
	firesOrdinarily: "ENABLE", firesAlways: "ENABLE ALWAYS", firesAsReplica: "ENABLE REPLICA", firesNever: "DISABLE",
}

func (t triggers) Run(table *catalog.Table, f engine.Firing, write func() error, each func(*change.Change) error) (ran bool, err error) {
	tx := &t.db.tx
	tx.triggers.running = true
	defer func() { tx.triggers.running = false }()
	s, err := prepareWrite(t.db.rows(table), false)
	if err != nil {
		return false, err
	}
	if err := t.choose(s, f); err != nil {
		return false, err
	}
	if err := t.prepareEffects(); err != nil {
		return false, err
	}
	asOrigin := len(f.Due) > 0
	tx.triggers.asOrigin = tx.triggers.asOrigin || asOrigin
	if err := t.recording(asOrigin, write); err != nil {
		return false, err
	}
	return true, t.drainEffects(each)
}

// recording runs write in a savepoint of its own, since a trigger may fail in any way, and so leave that of the statement open.
func (t triggers) recording(asOrigin bool, write func() error) error {
	const name = ourName + "_triggers"
	enter, leave := "SAVEPOINT "+name+"; SET LOCAL "+effectSetting+" = on", "SET LOCAL "+effectSetting+" = off; RELEASE "+name
	if asOrigin && t.db.tx.replica {
		enter, leave = enter+"; SET LOCAL session_replication_role = origin", leave+"; SET LOCAL session_replication_role = replica"
	}
	main := t.db.main
	if err := main.exec(enter); err != nil {
		return err
	}
	err := write()
	switch {
	case err == nil:
		return main.exec(leave)
	case main.isOpen():
		t.db.tx.lookups.forget()
		return cmp.Or(main.exec("ROLLBACK TO "+name+"; RELEASE "+name), anyAsConstraintError(err))
	}
	return err
}

// keepQuiet comes before any write outside Run. A trigger that fires always must not act on a row a second time.
func (t triggers) keepQuiet(s *tableInfo) error {
	if t.db.tx.triggers.running || !s.replicaTriggers || !s.table.Captured && !s.table.Inherited {
		return nil
	}
	return t.choose(s, engine.Firing{Done: catalog.TriggerNames(s.table)})
}

// choose enables and disables a table's triggers, so that the right ones fire.
func (t triggers) choose(s *tableInfo, f engine.Firing) error {
	all, err := t.of(s)
	if err != nil {
		return err
	}
	return t.set(all, func(g *trigger) string { return g.stateFor(f) })
}

// stateFor returns how a trigger must be enabled. A write fires ordinary triggers only if some are due.
func (g *trigger) stateFor(f engine.Firing) string {
	switch {
	case g.declared == firesOrdinarily && len(f.Due) > 0 && !slices.Contains(f.Due, g.name),
		g.declared == firesAlways && g.writes && slices.Contains(f.Done, g.name):
		return firesNever
	case g.declared == firesAsReplica && len(f.Due) > 0:
		return firesAlways
	}
	return g.declared
}

func (g *trigger) fires(f engine.Firing) bool {
	state := g.stateFor(f)
	return state != firesNever && (state != firesOrdinarily || len(f.Due) > 0)
}

func (t triggers) of(s *tableInfo) ([]*trigger, error) {
	state := &t.db.tx.triggers
	if all, known := state.tables[s.name]; known {
		return all, nil
	}
	const beforeRow = "tgtype & 3 = 3 AND tgtype & 20 <> 0"
	rows, err := t.db.main.query(`SELECT format('%I.%I', nspname, relname), tgname, tgenabled, `+beforeRow+`, lanname, prosrc,
			pg_get_triggerdef(g.oid)
		FROM pg_trigger g JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace
		JOIN pg_proc p ON p.oid = tgfoid JOIN pg_language l ON l.oid = prolang
		WHERE tgrelid IN (`+partsSQL+`)
			AND NOT starts_with(tgname, $2) AND (NOT tgisinternal OR tgparentid <> 0 AND tgconstraint = 0)`,
		oidText(s.OID), ourName)
	if err != nil {
		return nil, err
	}
	isReplicated := func(name string) bool {
		return slices.ContainsFunc(t.db.capture.tables, func(other *catalog.Table) bool {
			return catalog.SameName(other.Name[strings.LastIndex(other.Name, ".")+1:], name) && (other.Inherited || !s.table.Inherited)
		})
	}
	all := mapped(rows, func(row []string) *trigger {
		g := &trigger{table: row[0], name: row[1], declared: row[2], now: row[2], language: row[4], source: row[5], definition: row[6]}
		tables, setsRow := ddl.Writes(g.source)
		g.writes = slices.ContainsFunc(tables, isReplicated) || row[3] == sqlTrue && (setsRow || g.language != "plpgsql")
		return g
	})
	put(&state.tables, s.name, all)
	return all, nil
}

func (t triggers) set(all []*trigger, wanted func(*trigger) string) error {
	var script []string
	locks := tableLocks{}
	for _, g := range all {
		if when := wanted(g); when != g.now {
			script = append(script, "ALTER TABLE ONLY "+g.table+" "+enableClauses[when]+" TRIGGER "+quote(g.name))
			locks.raise(g.table, noWriters)
			g.now = when
		}
	}
	if script == nil {
		return nil
	}
	// The server alters no table that has triggers waiting.
	if err := t.runDeferred(); err != nil {
		return err
	}
	if err := t.db.locker.lockOrRetry(locks); err != nil {
		return err
	}
	return t.db.main.exec(strings.Join(script, "; "))
}

// runDeferred fires what waits for the commit. If that refuses a row, a later try checks each row as it is written.
func (t triggers) runDeferred() error {
	tx := &t.db.tx
	if tx.triggers.layouts == nil || tx.hints.refusedCommits > plainRetries {
		return nil
	}
	err := t.recording(tx.triggers.asOrigin, func() error {
		return t.db.main.inLocale(func() error { return t.db.main.exec("SET CONSTRAINTS ALL IMMEDIATE") })
	})
	if refusal := engine.AsConstraintError(err); refusal != nil {
		tx.hints.refusedCommits++
		return t.db.server.retry(refusal.Reason)
	} else if err != nil {
		return err
	}
	return t.db.main.exec("SET CONSTRAINTS ALL DEFERRED")
}

func (t triggers) Finish(each func(*change.Change) error) error {
	if t.db.tx.triggers.layouts == nil {
		return nil
	}
	if err := t.runDeferred(); err != nil {
		return err
	}
	return t.drainEffects(each)
}

// restore leaves every trigger as the application has declared it. It comes before the schema is read, and before the commit.
func (t triggers) restore() error {
	state := &t.db.tx.triggers
	var all []*trigger
	for _, ofTable := range state.tables {
		all = append(all, ofTable...)
	}
	state.tables = nil
	return t.set(all, func(g *trigger) string { return g.declared })
}
