package sqlite

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

const copyPrefix = prefix + "copy_"

// tempTriggers are TEMP copies of the application's triggers that should
// run on apply. No other trigger fires on the agent's connection.
type tempTriggers struct {
	db *database
	// ready is set while the copies match the schema and the captured tables.
	ready bool
	// made counts all copies so far, so that each has a new name.
	made int
	// on holds the tables that have a copy, and written those that one may write.
	on, written nameSet
}

// ensure makes the copies. It must precede any write to one of the application's tables.
func (t *tempTriggers) ensure() error {
	if t.ready {
		return nil
	}
	replicated := namesOf(t.db.capture.tables)
	if t.db.building != nil {
		maps.Copy(replicated, t.db.building.tables)
	}
	_, err := t.copyTriggers(replicated)
	t.ready = err == nil
	return err
}

// dropAll drops the copies. It asks the database which there are, since a rollback may have brought some back.
func (t *tempTriggers) dropAll() error {
	t.ready, t.on, t.written = false, nameSet{}, nameSet{}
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

// skipReasons says of each trigger why it cannot run on apply.
type skipReasons map[*schemaObject]string

// copyTriggers copies the triggers that write only to tables that are not replicated.
// It returns why each of the others that writes to such a table cannot run.
func (t *tempTriggers) copyTriggers(replicated nameSet) (skipReasons, error) {
	ps, err := t.db.loadSchema()
	if err != nil {
		return nil, err
	}
	if err := t.dropAll(); err != nil {
		return nil, err
	}
	reasons := skipReasons{}
	var pending []*schemaObject
	// TEMP triggers tend to fire oldest first, the others newest first.
	for _, o := range slices.Backward(ps.ofKind(kindTrigger)) {
		switch local, shared := ps.writeTargets(o, replicated); {
		case !local:
		case shared:
			reasons[o] = "also writes to a replicated table"
		case o.trigger.Ignores() && replicated.has(o.table):
			reasons[o] = "may ignore the write"
		default:
			pending = append(pending, o)
		}
	}
	// A trigger that writes to a view compiles only once the view has its own.
	for before := 0; len(pending) != before; {
		before = len(pending)
		if pending, err = t.copyEach(ps, pending, reasons); err != nil {
			return nil, err
		}
	}
	return reasons, nil
}

// writeTargets reports whether a trigger writes, directly or not, to
// tables that are local to the site, and to replicated ones.
func (ps *parsedSchema) writeTargets(trigger *schemaObject, replicated nameSet) (local, shared bool) {
	for name := range ps.reachable(trigger.trigger.Writes, nil) {
		if o := ps.find(name); replicated[name] {
			shared = true
		} else if o != nil && o.kind != kindView && isApplicationName(name) {
			local = true
		}
	}
	return local, shared
}

func (t *tempTriggers) copyEach(ps *parsedSchema, triggers []*schemaObject, reasons skipReasons) (failed []*schemaObject, err error) {
	for _, o := range triggers {
		err := t.copyTrigger(o)
		if reason, rejected := conn.Rejected(err); rejected {
			failed, reasons[o] = append(failed, o), reason
			continue
		}
		if err != nil {
			return nil, err
		}
		delete(reasons, o)
		t.on.add(o.table)
		maps.Copy(t.written, ps.reachable(o.trigger.Writes, nil))
	}
	return failed, nil
}

// copyTrigger also compiles a write that fires the copy, since SQLite checks a trigger's body only then.
func (t *tempTriggers) copyTrigger(o *schemaObject) error {
	name := t.nextName()
	fire, err := t.firingSQL(o)
	if err != nil {
		return err
	}
	if err := t.db.conn.Run(o.trigger.Temporary(name, o.table)); err != nil {
		return err
	}
	failure := t.db.conn.Compiles(fire)
	if failure == nil {
		return nil
	}
	return cmp.Or(t.db.conn.Run("DROP TRIGGER temp."+name), failure)
}

// firingSQL returns a statement that fires a trigger.
func (t *tempTriggers) firingSQL(o *schemaObject) (string, error) {
	table := "main." + syntax.Quote(o.table)
	names, err := columnNames(t.db.conn, o.table)
	columns := mapped(names, syntax.Quote)
	switch o.trigger.Event {
	case "insert":
		return insertInto(table, columns), err
	case "update":
		return "UPDATE " + table + " SET " + strings.Join(columns, " = ?, ") + " = ?", err
	default:
		return "DELETE FROM " + table, err
	}
}
