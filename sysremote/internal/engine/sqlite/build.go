package sqlite

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/schemadump"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A schemaBuilder is one Build under way.
type schemaBuilder struct {
	db   *database
	dump engine.SchemaDump
	// tables holds the names of the dump's replicated tables, and made those of the tables and virtual tables that were created.
	tables, made dbschema.NameSet
	// madeTriggers holds the triggers that were created, and copied the indexes that have their content already.
	madeTriggers, copied dbschema.NameSet
	// hasCounts is set if the dump has a GeoPackage's feature counts, for this site to keep.
	hasCounts bool
	// failures are the virtual tables that could not be made, as for lack of a tokenizer, and the views that use them.
	failures []string
	leftOut  []string
	// altered holds the tables that a schemaUpdater has changed already.
	altered []engine.AlteredTable
}

func (s schemaManager) Build(dump engine.SchemaDump, load func() error) (leftOut []string, err error) {
	b := newBuilder(s.db, dump)
	err = b.build(load)
	return b.leftOut, err
}

func newBuilder(db *database, dump engine.SchemaDump) *schemaBuilder {
	b := &schemaBuilder{db: db, tables: dbschema.NameSet{}, made: dbschema.NameSet{}}
	b.madeTriggers, b.copied = dbschema.NameSet{}, dbschema.NameSet{}
	b.dump, b.leftOut = schemadump.Import(dump)
	for _, o := range b.dump.Objects {
		b.hasCounts = b.hasCounts || o.Column == schemadump.CountsColumn
		if schemadump.IsReplicated(o) {
			b.tables.Add(o.Name)
		}
	}
	return b
}

func (b *schemaBuilder) build(load func() error) error {
	s := b.db
	if err := s.ddl.applySettings(b.dump.Settings); err != nil {
		return err
	}
	if err := s.tempTriggers.dropAll(); err != nil {
		return err
	}
	s.building, s.sharedCounts = b, b.tables.Has(countsTable)
	defer func() { s.building, s.tempTriggers.ready = nil, false }()
	if err := b.each(b.makeTable, dbschema.KindTable); err != nil {
		return err
	}
	if err := b.each(b.makeVirtual, dbschema.KindVirtual, dbschema.KindShadow); err != nil {
		return err
	}
	if err := b.each(b.makeUniqueIndex, dbschema.KindIndex); err != nil {
		return err
	}
	if load != nil {
		if err := load(); err != nil {
			return err
		}
	}
	for _, kind := range []string{dbschema.KindIndex, dbschema.KindView, dbschema.KindTrigger} {
		if err := b.each(b.makeDependant, kind); err != nil {
			return err
		}
	}
	if err := b.fillIndexes(); err != nil {
		return err
	}
	return b.countFeatures()
}

// each calls do for the dump's objects of some kinds. All calls get the schema as it was before the first.
func (b *schemaBuilder) each(do func(*dbschema.Schema, engine.Object) error, kinds ...string) error {
	ps, err := b.db.loadSchema()
	for _, o := range b.dump.Objects {
		if err == nil && slices.Contains(kinds, o.Kind) {
			err = do(ps, o)
		}
	}
	return err
}

// create runs an object's SQL, and refuses any that does not create an object of the application's.
func (b *schemaBuilder) create(o engine.Object) error {
	if !dbschema.HasPrefix(o.SQL, "CREATE ") || !dbschema.IsApplicationName(o.Name) {
		return b.db.errorf("the description of %s %s is not one that dbremote makes; extract the site again", o.Kind, o.Name)
	}
	if o.Kind == dbschema.KindIndex {
		// An earlier release may send one. To stop at it would be for good, since its DROP INDEX could only come later.
		ps, err := b.db.loadSchema()
		if err != nil {
			return err
		}
		if part, err := ps.UnstablePartOfIndex(o.SQL); err != nil {
			return err
		} else if part != "" {
			b.leftOut = append(b.leftOut, fmt.Sprintf("The index %s is left out: versions of SQLite compute %s differently.", o.Name, part))
			return nil
		}
	}
	if o.Kind == dbschema.KindIndex || o.Kind == dbschema.KindVirtual {
		return b.db.ddl.try(o.SQL)
	}
	return b.db.ddl.run(o.SQL)
}

func (b *schemaBuilder) failed(o engine.Object, err error, remedy string) error {
	if reason, rejected := conn.Rejected(err); rejected {
		return b.db.errorf("the %s %s cannot be made (%s); %s", o.Kind, o.Name, reason, remedy)
	}
	return err
}

func (b *schemaBuilder) makeTable(ps *dbschema.Schema, o engine.Object) error {
	s, err := ps.Table(o.Name)
	if err != nil {
		return err
	}
	if s == nil {
		b.made.Add(o.Name)
		return b.failed(o, b.create(o), "rename or drop what is in its way")
	}
	wanted := syntax.ParseTable(o.SQL)
	for _, c := range wanted.Columns {
		if at := s.Column(c.Name.Name()); at >= 0 {
			has, theirs := s.Columns[at], dbschema.AffinityOf(c.Type.String(), wanted.Options.Has("STRICT"))
			if !b.wasInherited(o.Name, has.Name) && !has.Affinity.Keeps(theirs) {
				return b.db.errorf("the column %s.%s is declared %s, and would alter values of the type %q "+
					"that it has at the consolidated site; declare it alike", s.Name, has.Name, has.Declared, c.Type.String())
			}
			continue
		}
		if err := b.db.ddl.addColumn(s, c); err != nil {
			return b.failed(engine.Object{Kind: "column", Name: s.Name + "." + c.Name.Name()}, err, "add it by hand")
		}
	}
	return nil
}

// alteration returns how the table that now has this name was altered, or nil.
func (b *schemaBuilder) alteration(table string) *engine.AlteredTable {
	for i, a := range b.altered {
		if a.Now != nil && catalog.SameName(a.Now.Name, table) {
			return &b.altered[i]
		}
	}
	return nil
}

// wasInherited reports whether a column came from the consolidated site before, so that its type was accepted then.
func (b *schemaBuilder) wasInherited(table, column string) bool {
	a := b.alteration(table)
	return a != nil && a.Now.Column(column) >= 0 && a.Was.Position(a.Now.Columns[a.Now.Column(column)].ID) >= 0
}

func (b *schemaBuilder) makeVirtual(ps *dbschema.Schema, o engine.Object) error {
	if ps.Find(o.Name) != nil {
		return nil
	}
	virtual, ok := syntax.ParseVirtual(o.SQL)
	known, err := dbschema.HasModule(b.db.conn, virtual.Module)
	if err != nil {
		return err
	}
	if ok && !known {
		// Only the application has the module, so just the table's row in sqlite_master is written.
		name := change.String(o.Name)
		err = b.db.ddl.editMaster("INSERT INTO main.sqlite_master VALUES ('table', ?, ?, 0, ?)", name, name, change.String(o.SQL))
	} else {
		err = b.create(o)
	}
	switch {
	case err == nil:
		b.made.Add(o.Name)
		b.db.stale.add(o.Name)
	case schemadump.IsReplicated(o):
		return b.failed(o, err, "rename or drop what is in its way")
	default:
		b.failures = append(b.failures, o.Name)
	}
	return b.optional(o, err)
}

// makeUniqueIndex creates a new table's unique indexes before the load, which may find rows by one.
func (b *schemaBuilder) makeUniqueIndex(ps *dbschema.Schema, o engine.Object) error {
	if index := syntax.ParseIndex(o.SQL); !index.Unique || !b.made.Has(index.Table) {
		return nil
	}
	return b.makeDependant(ps, o)
}

func (b *schemaBuilder) makeDependant(ps *dbschema.Schema, o engine.Object) error {
	if ps.NameTaken(o.Kind, o.Name) {
		return nil
	}
	// SQLite would take such a trigger, and then refuse every write that fires it.
	if at := slices.IndexFunc(b.failures, (&dbschema.Object{SQL: o.SQL}).Mentions); at >= 0 && o.Kind != dbschema.KindIndex {
		b.leftOut = append(b.leftOut, fmt.Sprintf("The %s %s is left out: it needs %s.", o.Kind, o.Name, b.failures[at]))
		if o.Kind == dbschema.KindView {
			b.failures = append(b.failures, o.Name)
		}
		return nil
	}
	err := b.create(o)
	if err == nil && o.Kind == dbschema.KindTrigger {
		b.madeTriggers.Add(o.Name)
	}
	if index := syntax.ParseIndex(o.SQL); o.Kind == dbschema.KindIndex && index.Unique {
		if a, refusal := b.alteration(index.Table), conn.Refused(err); a != nil && refusal != nil {
			return &engine.UnfitRowsError{Table: a.Here, Reason: refusal.Reason}
		}
		return b.failed(o, err, "remove the rows that repeat a value, then run again")
	}
	return b.optional(o, err)
}

// fillIndexes fills the derived indexes that are new, or that a new trigger adds to.
func (b *schemaBuilder) fillIndexes() error {
	ps, err := b.db.loadSchema()
	if err != nil {
		return err
	}
	for _, x := range ps.Virtuals.KeptIndexes() {
		if b.copied.Has(x.Name) {
			delete(b.db.stale.names, catalog.Fold(x.Name))
		} else if slices.ContainsFunc(x.Feeders, func(o *dbschema.Object) bool { return b.madeTriggers.Has(o.Name) }) {
			b.db.stale.add(x.Name)
		}
	}
	return b.db.stale.refill(func(name string, err error) error {
		return b.optional(engine.Object{Kind: "content of", Name: name}, err)
	})
}

// optional notes and ignores the failure to create something that replication does not need.
func (b *schemaBuilder) optional(o engine.Object, err error) error {
	if reason, rejected := conn.Rejected(err); rejected {
		b.leftOut = append(b.leftOut, fmt.Sprintf("The %s %s is left out: %s.", o.Kind, o.Name, reason))
		return nil
	}
	return err
}
