package sqlite

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A schemaEditor runs the statements that change the schema, and keeps the database's caches in step.
type schemaEditor struct{ db *database }

// run runs statements that change the schema.
func (e schemaEditor) run(statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	e.invalidate()
	for _, sql := range statements {
		var err error
		if ts := syntax.Scan(sql); ts.At(0).Is("CREATE", "ALTER") && ts.At(1).Is("TABLE") {
			err = conn.DefineTable(e.db.conn, sql)
		} else {
			err = e.db.conn.Run(sql)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e schemaEditor) invalidate() {
	// If this is rolled back, another connection may reach the same schema_version by other changes.
	e.db.altered, e.db.schemaVersion = true, -1
	e.db.forgetSchema()
}

// try is run for a statement that may fail without ending the transaction. It undoes
// one that fails half-way, such as ADD COLUMN with a CHECK that a row breaks.
func (e schemaEditor) try(sql string) error {
	before, err := e.db.Schema().Fingerprint()
	if err != nil {
		return err
	}
	// Rolling back ends every query that is under way, so it is done only if need be.
	return e.withSavepoint(func() error { return e.run(sql) }, func() bool {
		after, _ := e.db.Schema().Fingerprint()
		return after != before
	})
}

// withSavepoint rolls back work that fails. If needsUndo is given, it does so only if that returns true.
func (e schemaEditor) withSavepoint(work func() error, needsUndo func() bool) error {
	const savepoint = dbschema.Prefix + "attempt"
	if err := e.db.digests.flush(); err != nil {
		return err
	}
	err := e.db.conn.Run("SAVEPOINT " + savepoint)
	if err != nil {
		return err
	}
	failure := work()
	if !e.db.conn.InTransaction() {
		return failure
	}
	if failure != nil && (needsUndo == nil || needsUndo()) {
		e.db.scratch.markIndexesPartial()
		e.db.digests.discard()
		err = e.run("ROLLBACK TO " + savepoint)
	}
	return cmp.Or(err, e.db.conn.Run("RELEASE "+savepoint), failure)
}

// runWithPragma runs statements that change the schema while a pragma is on.
func (e schemaEditor) runWithPragma(pragma string, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	err := e.run(slices.Concat([]string{"PRAGMA " + pragma + " = ON"}, statements)...)
	return cmp.Or(err, e.db.conn.Run("PRAGMA "+pragma+" = OFF"))
}

// addColumn leaves out only the constraints that ADD COLUMN refuses. It adds no key and no
// stored generated column, nor, to a table with rows, NOT NULL without a constant default.
func (e schemaEditor) addColumn(s *dbschema.Table, c syntax.ColumnDefinition) error {
	c = c.Without(func(k syntax.Constraint) bool { return k.Is("PRIMARY", "UNIQUE") }).Virtual()
	var err error
	for _, relaxed := range [][]string{nil, {"NOT"}, {"NOT", "CHECK"}, {"NOT", "CHECK", "DEFAULT"}} {
		definition := c.Without(func(k syntax.Constraint) bool { return k.Is(relaxed...) })
		err = e.try("ALTER TABLE " + s.SQL() + " ADD COLUMN " + definition.String())
		if _, rejected := conn.Rejected(err); !rejected {
			break
		}
	}
	return err
}

// emptyColumn sets a column to NULL in all rows. It first removes the constraints
// that would refuse NULL, since new rows will arrive without the column too.
func (e schemaEditor) emptyColumn(s *dbschema.Table, column string) error {
	at := s.Column(column)
	if key := s.Key(); key.Primary && slices.Contains(s.UniqueColumns(key), at) {
		return e.db.errorf("the column %s of %s is part of its primary key, and cannot be removed; extract the site again",
			column, s.Name)
	}
	checks := func(k syntax.Constraint) bool {
		return k.Is("CHECK") && slices.Contains(s.AddReferenced(nil, k.Inside()), at)
	}
	relaxed := syntax.Table{Options: s.Definition.Options}
	relaxed.Constraints = slices.DeleteFunc(slices.Clone(s.Definition.Constraints), checks)
	for i, c := range s.Definition.Columns {
		emptied := slices.Contains(s.AddWithSources(nil, i), at)
		refusesNull := func(k syntax.Constraint) bool { return checks(k) || emptied && k.Is("NOT") }
		relaxed.Columns = append(relaxed.Columns, c.Without(refusesNull))
	}
	if len(relaxed.All()) != len(s.Definition.All()) {
		if err := e.redefine(s.Name, relaxed.SQL(s.Name)); err != nil {
			return err
		}
	}
	if s.Columns[at].Generated != nil {
		return nil
	}
	// A full-text index should forget the values too.
	if err := e.db.tempTriggers.ensure(); err != nil {
		return err
	}
	return e.db.conn.Run(fmt.Sprintf("UPDATE %[1]s SET %[2]s = NULL WHERE %[2]s IS NOT NULL", s.SQL(), syntax.Column(column)))
}

// redefine replaces a table's CREATE statement with one under which its rows are stored in the same way.
func (e schemaEditor) redefine(table, sql string) error {
	// A text that SQLite cannot read back would make the whole file unusable.
	scratch, err := e.db.scratch.open()
	if err != nil {
		return err
	}
	if err := conn.CompilesTable(scratch, sql); err != nil {
		return err
	}
	return e.editMaster("UPDATE main.sqlite_master SET sql = ? WHERE type = 'table' AND name = ?",
		change.String(sql), change.String(table))
}

// editMaster is the only function that writes sqlite_master. It follows the steps in
// SQLite's manual for ALTER TABLE, so that every connection reads the schema again.
func (e schemaEditor) editMaster(sql string, args ...change.Value) error {
	version, err := e.db.conn.Int("PRAGMA schema_version")
	if err != nil {
		return err
	}
	if err := e.run("PRAGMA writable_schema = ON"); err != nil {
		return err
	}
	if _, err = e.db.conn.Exec(sql, args...); err == nil {
		err = e.db.conn.Run("PRAGMA schema_version = " + strconv.FormatInt(version+1, 10))
	}
	return cmp.Or(err, e.reloadSchema())
}

// reloadSchema makes SQLite read the schema again, and its modules their tables. It also ends writable_schema.
func (e schemaEditor) reloadSchema() error { return e.run("PRAGMA writable_schema = RESET") }
