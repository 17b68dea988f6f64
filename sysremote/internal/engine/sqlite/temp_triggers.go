package sqlite

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

const copyPrefix = dbschema.Prefix + "copy_"

// tempTriggers are TEMP copies of the application's triggers, cut down to the statements that write
// to unreplicated tables, and the triggers that derived indexes need besides. No other trigger fires on the agent's connection.
type tempTriggers struct {
	db *database
	// ready is set while the copies match the schema and the captured tables.
	ready bool
	// made counts all copies so far, so that each has a new name.
	made int
	// on holds the tables that have a copy, and written those that one may write.
	on, written dbschema.NameSet
	// firing is set during a write whose triggers all run, and idle names the writes for which the usual copies do all of that.
	firing bool
	idle   dbschema.NameSet
	// outdates holds, by a table's folded name, the indexes that any write to it makes stale.
	outdates map[string][]string
}

// beforeWrite must precede a write to one of the application's tables.
func (t *tempTriggers) beforeWrite(table string) error {
	if err := t.ensure(); err != nil || len(t.outdates) == 0 {
		return err
	}
	for _, index := range t.outdates[catalog.Fold(table)] {
		t.db.stale.add(index)
	}
	return t.ensure()
}

// ensure makes the copies.
func (t *tempTriggers) ensure() error {
	if t.ready {
		return nil
	}
	replicated := dbschema.NamesOf(t.db.capture.tables)
	if t.db.building != nil {
		maps.Copy(replicated, t.db.building.tables)
	}
	_, err := t.copyTriggers(replicated)
	t.ready = err == nil
	return err
}

// dropAll drops the copies. It asks the database which there are, since a rollback may have brought some back.
func (t *tempTriggers) dropAll() error {
	t.ready, t.on, t.written, t.idle = false, dbschema.NameSet{}, dbschema.NameSet{}, dbschema.NameSet{}
	if t.made == 0 {
		return nil
	}
	return t.dropWhere(func(string) bool { return true })
}

// dropWhere drops the copies on the tables that it picks.
func (t *tempTriggers) dropWhere(picks func(table string) bool) error {
	rows, err := t.db.conn.All("SELECT name, tbl_name FROM temp.sqlite_master WHERE type = 'trigger'")
	for _, row := range rows {
		if err == nil && picks(row[1].Bytes()) {
			t.db.altered = true
			err = t.db.conn.Run("DROP TRIGGER IF EXISTS temp." + syntax.Quote(row[0].Bytes()))
		}
	}
	return err
}

// nextName returns a name that no copy has had.
func (t *tempTriggers) nextName() string {
	t.made++
	t.db.altered = true
	return copyPrefix + strconv.Itoa(t.made)
}

// skipReasons says of each trigger why some of its writes to unreplicated tables cannot run on apply.
type skipReasons map[*dbschema.Object]string

// copyTriggers makes the copies, given which tables are replicated.
func (t *tempTriggers) copyTriggers(replicated dbschema.NameSet) (skipReasons, error) {
	ps, err := t.db.loadSchema()
	if err != nil {
		return nil, err
	}
	// SQLite promises no order among triggers. In practice a table's own fire newest first, and a few TEMP ones oldest first.
	triggers := ps.OfKind(dbschema.KindTrigger)
	slices.Reverse(triggers)
	t.outdates = map[string][]string{}
	for _, x := range ps.Virtuals.KeptIndexes() {
		supplied, err := ps.Virtuals.SuppliedTriggers(x)
		if err != nil {
			return nil, err
		}
		triggers = append(triggers, supplied...)
		tables, err := ps.Virtuals.OutdatedBy(x)
		if err != nil {
			return nil, err
		}
		for table := range tables {
			t.outdates[table] = append(t.outdates[table], x.Name)
		}
	}
	return t.copyOnly(ps, triggers, func(table string) bool {
		if x := ps.Virtuals.Derived(table); x != nil {
			return x.Unfit == "" && !t.db.stale.names.Has(table)
		}
		return !replicated.Has(table) && ps.Find(table) != nil && dbschema.IsApplicationName(table)
	})
}

// A triggerCopy is some of a trigger's statements.
type triggerCopy struct {
	of    *dbschema.Object
	steps []syntax.Step
}

// copyOnly replaces all copies with those of the triggers' statements that write to a writable table.
func (t *tempTriggers) copyOnly(ps *dbschema.Schema, triggers []*dbschema.Object, writable func(table string) bool) (skipReasons, error) {
	err := t.dropAll()
	reasons := skipReasons{}
	var pending []triggerCopy
	for _, o := range triggers {
		switch steps := stepsOnApply(ps.Virtuals, o, writable); {
		case len(steps) == 0:
		case o.Trigger.With(steps).Ignores() && isWrittenOnApply(ps.Virtuals, o.Table, writable):
			reasons[o] = "may ignore the write"
		default:
			pending = append(pending, triggerCopy{o, steps})
		}
	}
	// A trigger that writes to a view compiles only once the view has its own.
	for before := 0; len(pending) != before && err == nil; {
		before = len(pending)
		pending, err = t.copyEach(ps, pending, reasons)
	}
	for i := 0; i < len(pending) && err == nil; i++ {
		err = t.copyWorkingSteps(ps, pending[i])
	}
	return reasons, err
}

// copyWorkingSteps keeps a statement that needs a function of the application's from stopping the trigger's others.
// Those stay in one copy, since SQLite fires TEMP triggers in no fixed order.
func (t *tempTriggers) copyWorkingSteps(ps *dbschema.Schema, c triggerCopy) error {
	var working []syntax.Step
	for _, step := range c.steps {
		if step.Target == "" && !step.Ignores() {
			continue // The check may rest on a write that is left out.
		}
		name, obstacle, err := t.tryCopy(ps, c.of, c.of.Trigger.With([]syntax.Step{step}))
		if err != nil {
			return err
		} else if obstacle != "" {
			continue
		}
		if err := t.db.conn.Run("DROP TRIGGER temp." + name); err != nil {
			return err
		}
		working = append(working, step)
	}
	if !slices.ContainsFunc(working, func(step syntax.Step) bool { return step.Target != "" }) {
		return nil
	}
	_, err := t.copyEach(ps, []triggerCopy{{c.of, working}}, skipReasons{})
	return err
}

// isWrittenOnApply reports whether a table's writes come from other sites, rather than from the copies.
func isWrittenOnApply(v dbschema.Virtuals, table string, writable func(string) bool) bool {
	return !writable(table) && v.Find(table).Kind != dbschema.KindView
}

// stepsOnApply returns what is to run of a trigger, which is nothing unless it writes to a writable table.
func stepsOnApply(v dbschema.Virtuals, o *dbschema.Object, writable func(string) bool) (steps []syntax.Step) {
	all, writes := o.Trigger.Steps(), false
	partial := slices.ContainsFunc(all, func(s syntax.Step) bool { return s.Target != "" && !v.StepWrites(s, writable) })
	for _, step := range all {
		switch {
		case v.StepWrites(step, writable):
			// An entry that is left over in an index must not make it refuse the row.
			if writes = true; v.Derived(step.Target) != nil {
				step = step.Replacing()
			}
		case step.Target != "":
			continue
		case step.Ignores():
			// The write was not ignored where it was made. After the write, this only skips the statements that follow.
			if !o.Trigger.After && isWrittenOnApply(v, o.Table, writable) {
				continue
			}
		case partial:
			continue // The check may rest on a write that is left out.
		}
		steps = append(steps, step)
	}
	if !writes {
		return nil
	}
	return steps
}

func (t *tempTriggers) copyEach(ps *dbschema.Schema, copies []triggerCopy, reasons skipReasons) (failed []triggerCopy, err error) {
	for _, c := range copies {
		trigger := c.of.Trigger.With(c.steps)
		_, obstacle, err := t.tryCopy(ps, c.of, trigger)
		if err != nil {
			return nil, err
		} else if obstacle != "" {
			failed, reasons[c.of] = append(failed, c), obstacle
			continue
		}
		delete(reasons, c.of)
		t.on.Add(c.of.Table)
		maps.Copy(t.written, ps.Reachable(trigger.Writes, nil))
	}
	return failed, nil
}

// tryCopy is copyTrigger, but says in obstacle why the agent cannot run the trigger, and then makes no copy.
func (t *tempTriggers) tryCopy(ps *dbschema.Schema, o *dbschema.Object, trigger syntax.Trigger) (name, obstacle string, err error) {
	if obstacle, err = ps.WhyUnstableIn(trigger.Writes); obstacle != "" || err != nil {
		return "", obstacle, err
	}
	name, err = t.copyTrigger(o, trigger)
	if reason, rejected := conn.Rejected(err); rejected {
		return "", reason, nil
	}
	return name, "", err
}

// copyTrigger returns the copy's name. It also compiles a write that fires the copy, since SQLite checks a trigger's body only then.
func (t *tempTriggers) copyTrigger(o *dbschema.Object, trigger syntax.Trigger) (name string, err error) {
	name = t.nextName()
	fire, err := t.firingSQL(o)
	if err != nil {
		return "", err
	}
	if err := t.db.conn.Run(trigger.Temporary(name, "main."+syntax.Quote(o.Table))); err != nil {
		return "", err
	}
	failure := t.db.conn.Compiles(fire)
	if failure == nil {
		return name, nil
	}
	return "", cmp.Or(t.db.conn.Run("DROP TRIGGER temp."+name), failure)
}

// firingSQL returns a statement that fires a trigger.
func (t *tempTriggers) firingSQL(o *dbschema.Object) (string, error) {
	table := "main." + syntax.Quote(o.Table)
	names, err := dbschema.ColumnNames(t.db.conn, o.Table)
	columns := lists.Map(names, syntax.Quote)
	switch o.Trigger.Event {
	case "insert":
		return syntax.InsertInto(table, columns), err
	case "update":
		return "UPDATE " + table + " SET " + strings.Join(columns, " = ?, ") + " = ?", err
	default:
		return "DELETE FROM " + table, err
	}
}
