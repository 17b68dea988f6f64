package sqlite

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/schemadump"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A schemaUpdater brings a remote's schema from one of the consolidated site's dumps to the next, which its builder has.
type schemaUpdater struct {
	*schemaBuilder
	// from and to are the objects of both dumps, in SQLite's SQL.
	from, to objectSQL
	// translated is set if another engine exported them.
	translated bool
}

// objectSQL holds the SQL of objects by their kind and folded name.
type objectSQL map[[2]string]string

func indexObjects(objects []engine.Object) objectSQL {
	all := objectSQL{}
	for _, o := range objects {
		all[[2]string{o.Kind, catalog.Fold(o.Name)}] = o.SQL
	}
	return all
}

// sql is empty if there is no such object.
func (b objectSQL) sql(kind, name string) string { return b[[2]string{kind, catalog.Fold(name)}] }

// anyTable is sql for a table that may be virtual.
func (b objectSQL) anyTable(name string) string {
	return cmp.Or(b.sql(dbschema.KindVirtual, name), b.sql(dbschema.KindTable, name))
}

func (s schemaManager) ApplyAlteration(a engine.Alteration) (leftOut []string, err error) {
	f := &schemaUpdater{schemaBuilder: newBuilder(s.db, a.To), translated: a.To.Engine != schemadump.Engine}
	from, _ := schemadump.Import(a.From)
	f.from, f.to, f.altered = indexObjects(from.Objects), indexObjects(f.dump.Objects), storedFillings(a.Tables)
	for _, t := range a.Tables {
		if err := s.retireDigest(t); err != nil {
			return nil, err
		}
	}
	if err = s.db.ddl.withSavepoint(f.run, nil); err == nil && !a.KeepVersion {
		err = followUserVersion(s.db.conn, a)
	}
	return f.leftOut, err
}

// retireDigest drops the digest of a table whose rows are about to be rewritten, once that is known to have all writes.
func (s schemaManager) retireDigest(t engine.AlteredTable) error {
	sameValues := func(a, b catalog.Column) bool { return a.ID == b.ID && a.Type == b.Type && a.Collation == b.Collation }
	if t.Now != nil && slices.Equal(t.Was.Key, t.Now.Key) && slices.EqualFunc(t.Was.Columns, t.Now.Columns, sameValues) {
		return nil
	}
	if err := s.db.auditor.verify(t.Here.ID); err != nil {
		return err
	}
	return s.db.digests.drop(t.Here.ID)
}

func (f *schemaUpdater) run() error {
	steps := []func() error{
		f.db.tempTriggers.dropAll,
		// A trigger that names what is about to go would make SQLite refuse a rename.
		func() error { return f.dropOutdated(dbschema.KindTrigger, dbschema.KindView, dbschema.KindVirtual) },
		f.dropTables, f.renameTables,
		func() error { return f.eachTable(f.remakeVirtual) },
		func() error { return f.eachTable(f.renameColumns) },
		// An index that has followed a rename need not be built again.
		func() error { return f.dropOutdated(dbschema.KindIndex) },
		func() error { return f.eachTable(f.updateTable) },
		func() error { return f.build(nil) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// eachTable skips the tables that are dropped.
func (f *schemaUpdater) eachTable(do func(engine.AlteredTable) error) error {
	for _, a := range f.altered {
		if a.Now == nil {
			continue
		}
		if err := do(a); err != nil {
			return err
		}
	}
	return nil
}

// dropOutdated drops the objects that came from the consolidated site, and that it has dropped or changed.
// A virtual table that is no derived index stays, since nothing could fill it again.
// So do the triggers of an index that only the application can keep.
func (f *schemaUpdater) dropOutdated(kinds ...string) error {
	ps, err := f.db.loadSchema()
	if err != nil {
		return err
	}
	var statements []string
	for _, kind := range kinds {
		for _, o := range ps.OfKind(kind) {
			was, now := f.from.sql(kind, o.Name), f.to.sql(kind, o.Name)
			outdated := was != "" && !syntax.Same(was, now) && !syntax.Same(o.SQL, now)
			if outdated && canBeRemade(ps.Virtuals, o) {
				statements = append(statements, o.DropSQL())
			}
		}
	}
	return f.db.ddl.run(statements...)
}

func canBeRemade(v dbschema.Virtuals, o *dbschema.Object) bool {
	if o.Kind == dbschema.KindVirtual {
		return !v.IsListed(o)
	}
	return !slices.ContainsFunc(o.Trigger.Writes, func(name string) bool { return v.Derived(name) != nil && v.Derived(name).Unfit != "" })
}

func (f *schemaUpdater) dropTables() error {
	var statements []string
	for _, a := range f.altered {
		if a.Now == nil {
			statements = append(statements, "DROP TABLE IF EXISTS main."+syntax.Quote(a.Here.Name))
		}
	}
	return f.db.ddl.run(statements...)
}

// temporaryName is for a table or column while another takes its name.
func temporaryName(n int) string { return dbschema.Prefix + "spare" + strconv.Itoa(n) }

func (f *schemaUpdater) renameTables() error {
	names := map[string]string{}
	for _, a := range f.altered {
		if a.Now != nil && a.Now.Name != a.Here.Name {
			names[a.Here.Name] = a.Now.Name
		}
	}
	return f.rename("", names)
}

func (f *schemaUpdater) renameColumns(a engine.AlteredTable) error {
	if a.Here.Virtual || f.to.sql(dbschema.KindVirtual, a.Now.Name) != "" {
		return nil
	}
	names := a.Renamed()
	for _, name := range a.Removed() {
		if temporary := removedName(a, name); temporary != name {
			names[name] = temporary
		}
	}
	// SQLite omits this check under writable_schema, which renameOne sets.
	for old, name := range names {
		if at := a.Here.Column(name); at >= 0 && names[a.Here.Columns[at].Name] == "" {
			return f.db.errorf("the column %s of %s is to be called %s, as one of this site's own is; rename that one",
				old, a.Now.Name, name)
		}
	}
	return f.rename(a.Now.Name, names)
}

// removedName returns what a removed column is called until it is gone: its name, unless another column takes that.
func removedName(a engine.AlteredTable, name string) string {
	if a.Now.Column(name) < 0 {
		return name
	}
	return name + "_" + strconv.Itoa(int(a.Here.Columns[a.Here.Column(name)].ID))
}

// rename renames a table's columns, or tables if none is given. It goes by way of
// temporary names, so that names may be swapped or differ only in letter case.
func (f *schemaUpdater) rename(table string, names map[string]string) error {
	olds := slices.Sorted(maps.Keys(names))
	for _, last := range []bool{false, true} {
		for i, old := range olds {
			from, to := old, temporaryName(i)
			if last {
				from, to = to, names[old]
			}
			err := f.db.ddl.renameOne(table, from, to)
			if reason, rejected := conn.Rejected(err); rejected {
				what := "table " + old
				if table != "" {
					what = "column " + old + " of " + table
				}
				return f.db.errorf("the %s cannot be renamed to %s (%s); rename or drop what is in its way", what, names[old], reason)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// renameOne renames a column of the table, or a table if none is given, to or from a temporary name.
func (e schemaEditor) renameOne(table, from, to string) error {
	sql := "ALTER TABLE main." + syntax.Quote(from) + " RENAME TO " + syntax.Quote(to)
	if table != "" {
		// This version of SQLite refuses to rename a column to these. The temporary name occurs nowhere else in the schema.
		if slices.Contains(dbschema.RowidNames, catalog.Fold(to)) {
			return e.editMaster("UPDATE main.sqlite_master SET sql = replace(sql, ?, ?)",
				change.String(syntax.Quote(from)), change.String(syntax.Quote(to)))
		}
		sql = "ALTER TABLE main." + syntax.Quote(table) + " RENAME COLUMN " + syntax.Quote(from) + " TO " + syntax.Quote(to)
	}
	// Under this pragma, a view of the remote's own that is broken anyway does not stand in the way.
	return e.runWithPragma("writable_schema", sql)
}

// remakeVirtual follows a change to a replicated table that is virtual, or was. SQLite
// cannot alter one, so it is made anew with the values of the columns that stay.
func (f *schemaUpdater) remakeVirtual(a engine.AlteredTable) error {
	ps, err := f.db.loadSchema()
	if err != nil {
		return err
	}
	here, name := ps.Find(a.Now.Name), a.Now.Name
	was := f.from.anyTable(a.Was.Name)
	now := engine.Object{Kind: dbschema.KindVirtual, Name: name, SQL: f.to.anyTable(name)}
	if here == nil || here.Kind != dbschema.KindVirtual && f.to.sql(dbschema.KindVirtual, name) == "" {
		return nil
	}
	if syntax.Same(was, now.SQL) || syntax.Same(here.SQL, now.SQL) {
		return nil
	}
	staying := lists.Filter(a.Now.Columns, func(c catalog.Column) bool { return a.Here.Column(c.Name) >= 0 })
	if len(staying) == 0 {
		return f.db.ddl.run(here.DropSQL())
	}
	columns := syntax.Commas(lists.Map(staying, func(c catalog.Column) string { return syntax.Column(c.Name) }))
	table, rows := "main."+syntax.Quote(name), "temp."+temporaryName(0)
	err = f.db.ddl.run("CREATE TABLE "+rows+" ("+columns+")", "INSERT INTO "+rows+" SELECT "+columns+" FROM "+table, here.DropSQL())
	if err != nil {
		return err
	}
	if err := f.create(now); err != nil {
		return f.failed(now, err, "rename or drop what is in its way")
	}
	err = f.db.ddl.run("INSERT INTO "+table+" ("+columns+") SELECT * FROM "+rows, "DROP TABLE "+rows)
	return (&tableUpdater{AlteredTable: a}).unfitRows(err)
}
