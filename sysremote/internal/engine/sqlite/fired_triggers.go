package sqlite

import (
	"cmp"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// firedTriggers is the database seen as [engine.Triggers].
//
// The usual TEMP copies run a trigger's statements on unreplicated tables. Here further copies run the rest, and
// capture's own triggers, so that the write is read back as the application's would be. They do nothing outside Run.
type firedTriggers struct{ db *database }

func (db *database) Triggers() engine.Triggers { return firedTriggers{db} }

// Finish has nothing to do, since SQLite defers no trigger.
func (firedTriggers) Finish(func(*change.Change) error) error { return nil }

var errSkipped = &engine.ConstraintError{Reason: "a trigger of the table has skipped the row"}

// firingTable is empty outside Run. Then it has an empty name, and those of the triggers that are not to fire.
const firingTable = dbschema.Prefix + "firing"

func (t firedTriggers) Run(table *catalog.Table, f engine.Firing, write func() error, each func(*change.Change) error) (bool, error) {
	db := t.db
	if err := db.tempTriggers.beforeWrite(table.Name); err != nil {
		return false, err
	}
	ps, err := db.loadSchema()
	if err != nil {
		return false, err
	}
	// Like a table's name, the key is in tempTriggers.on for as long as the copies last.
	key := dbschema.Prefix + "due " + table.Name + " " + syntax.Commas(f.Due)
	if !db.tempTriggers.on.Has(key) {
		if db.tempTriggers.idle.Has(key) {
			return false, write()
		}
		if acts, err := t.copyRest(ps, table.Name, f.Due); err != nil {
			return false, err
		} else if !acts {
			db.tempTriggers.idle.Add(key)
			return false, write()
		}
		db.tempTriggers.on.Add(key)
	}
	if err := t.firing(key, f.Done, write); err != nil {
		return false, err
	}
	count := 0
	_, _, err = db.capture.Read(0, func(c *change.Change) (bool, error) {
		if c.Op == change.Commit {
			return true, nil
		}
		if count++; count == 2 {
			db.scratch.markIndexesPartial()
		}
		return true, each(c)
	})
	return true, cmp.Or(err, db.capture.Clear())
}

// firing runs write with the copies switched on. The digest follows it through capture, so nothing else may track it.
func (t firedTriggers) firing(key string, done []string, write func() error) error {
	const savepoint = dbschema.Prefix + "triggers"
	db := t.db
	_, err := db.conn.Exec("SAVEPOINT " + savepoint)
	for _, name := range append([]string{""}, done...) {
		if err == nil {
			_, err = db.conn.Exec("INSERT INTO temp."+firingTable+" VALUES (?)", change.String(name))
		}
	}
	if err != nil {
		return err
	}
	db.tempTriggers.firing = true
	failure := write()
	if failure == nil && !db.tempTriggers.on.Has(key) {
		// The copies were replaced in the middle of the write, so that it was not captured.
		failure = &engine.ConstraintError{Reason: "an index that its triggers keep had to be filled anew; retry it"}
		defer func() { db.tempTriggers.ready = false }()
	}
	if db.tempTriggers.firing = false; !db.conn.InTransaction() {
		return failure
	}
	end := "DELETE FROM temp." + firingTable
	if failure != nil {
		end = "ROLLBACK TO " + savepoint
		db.scratch.markIndexesPartial()
	}
	for _, sql := range []string{end, "RELEASE " + savepoint} {
		if _, err := db.conn.Exec(sql); err != nil {
			return err
		}
	}
	if reason, rejected := conn.Rejected(failure); rejected {
		return &engine.ConstraintError{Reason: reason}
	}
	return failure
}

// rest returns the statements of a trigger that its usual copy leaves out, and whether any of them writes.
func (t firedTriggers) rest(ps *dbschema.Schema, o *dbschema.Object) (steps []syntax.Step, writes bool) {
	captured := dbschema.NamesOf(t.db.capture.tables)
	for _, step := range o.Trigger.Steps() {
		isView := ps.IsKind(step.Target, dbschema.KindView) && !t.db.tempTriggers.written.Has(step.Target)
		if step.Target == "" || isView || captured.Has(step.Target) || !dbschema.IsApplicationName(step.Target) {
			steps, writes = append(steps, step), writes || step.Target != ""
		}
	}
	return steps, writes
}

// copyRest makes the copies that a write to a table may fire, and reports whether the triggers that are due need any.
func (t firedTriggers) copyRest(ps *dbschema.Schema, table string, due []string) (acts bool, err error) {
	copies, reached := &t.db.tempTriggers, dbschema.NameSet{}
	for _, o := range ps.TriggersOn(table) {
		if slices.Contains(due, o.Name) {
			steps, _ := t.rest(ps, o)
			acts = acts || len(steps) > 0
			maps.Copy(reached, ps.Reachable(o.Trigger.Writes, nil))
		}
	}
	if acts = acts || slices.ContainsFunc(t.db.capture.tables, func(c *catalog.Table) bool { return reached.Has(c.Name) }); !acts {
		return false, nil
	}
	if err := t.db.conn.Run("CREATE TEMP TABLE IF NOT EXISTS " + firingTable + " (name TEXT)"); err != nil {
		return false, err
	}
	maps.Copy(copies.written, reached)
	reached.Add(table)
	// A trigger that writes to a view compiles only once the view has its own.
	for _, kind := range []string{dbschema.KindView, dbschema.KindTable} {
		for _, o := range slices.Backward(ps.Objects) {
			if o.Kind == dbschema.KindTrigger && ps.IsKind(o.Table, kind) && reached.Has(o.Table) {
				if err := t.copyOne(ps, o); err != nil {
					return false, err
				}
			}
		}
	}
	return true, nil
}

func (t firedTriggers) copyOne(ps *dbschema.Schema, o *dbschema.Object) error {
	copies, key := &t.db.tempTriggers, dbschema.Prefix+"rest "+o.Name
	o = &dbschema.Object{Name: o.Name, Table: o.Table, Trigger: syntax.ParseTrigger(o.SQL)} // Capture's own are not kept in parts.
	steps, writes := t.rest(ps, o)
	if len(steps) == 0 || copies.on.Has(key) {
		return nil
	}
	gate := "(SELECT max(name = " + syntax.Text(o.Name) + ") FROM " + firingTable + ") = 0"
	_, err := copies.copyTrigger(o, o.Trigger.With(steps).If(gate))
	if reason, rejected := conn.Rejected(err); rejected && writes {
		// To apply the row would lose what the trigger writes.
		refusal := syntax.NewStep("SELECT RAISE(ABORT, " + syntax.Text("the trigger "+o.Name+" cannot run here: "+reason) + ")")
		_, err = copies.copyTrigger(o, o.Trigger.Unconditional([]syntax.Step{refusal}).If(gate))
	} else if rejected {
		err = nil
	}
	if err == nil {
		copies.on.Add(key)
		copies.on.Add(o.Table)
	}
	return err
}
