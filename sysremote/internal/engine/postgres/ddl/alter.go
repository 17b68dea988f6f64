package ddl

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// An alterer takes a remote from one schema dump to the next. It renames, drops and converts, and
// leaves it to its builder to create what is then missing.
type alterer struct {
	engine.Alteration
	db    session
	build *builder
	// previous holds the objects of the former dump under their new names, less those of tables and columns that go.
	previous []engine.Object
	// tablesToDrop holds oids, and columnsToDrop the names of columns by table.
	tablesToDrop  []uint32
	columnsToDrop map[string][]string
	// replacedTypes have given their names to new types, and dropTypesSQL drops them at the end.
	replacedTypes, dropTypesSQL []string
	// namesChanged is set once anything is renamed, since the same SQL may then mean something else.
	namesChanged bool
	// droppedViews, in the order of dropping, and the foreign keys and triggers in toRecreate were in the way of a step.
	droppedViews []droppedView
	toRecreate   []engine.Object
}

// ApplyAlteration implements that of [engine.Schema], except that a failure leaves its first steps in place.
func (s *Schema) ApplyAlteration(a engine.Alteration) (leftOut []string, err error) {
	if err := s.db.checkMoney(a.To); err != nil {
		return nil, err
	}
	a.Tables = slices.DeleteFunc(slices.Clone(a.Tables), func(t engine.AlteredTable) bool { return t.Here == nil || t.Was == nil })
	b := s.builder()
	alt := &alterer{Alteration: a, db: s.db, build: b, columnsToDrop: map[string][]string{}}
	b.alterer = alt
	with := func(step func(*alterer) error) func() error { return func() error { return step(alt) } }
	err = s.db.withUncheckedFunctions(
		b.reloadRelations, alt.prepare, alt.lockAltered, alt.disinherit, alt.rename, with(replaceTypes),
		b.reloadRelations, with(dropViews), alt.dropTableObjects, alt.dropPartitions, alt.dropTables,
		b.reloadRelations, alt.dropColumns,
		b.reloadRelations, alt.loadObjects, b.createPrerequisites, alt.replaceFunctions, alt.alterColumns,
		b.reloadRelations, alt.loadObjects, b.createTables, b.createAfterLoad, with(restoreViews), alt.dropPrerequisites,
	)
	slices.Sort(b.leftOut)
	return slices.Compact(b.leftOut), err
}

func (alt *alterer) fromOtherEngine() bool { return alt.To.Engine != engineName }

// loadObjects gives the builder those of the new dump. It is called again after changes, which a translation depends on.
func (alt *alterer) loadObjects() error {
	objects, leftOut, err := objectsOf(alt.To, alt.build.relationList)
	alt.build.objects = slices.Concat(objects, alt.toRecreate)
	alt.build.leftOut = append(alt.build.leftOut, leftOut...)
	return err
}

func (alt *alterer) prepare() error {
	if alt.fromOtherEngine() {
		keepNullableKeys(&alt.Alteration)
	}
	former, _, err := objectsOf(alt.From, alt.build.relationList)
	if err != nil {
		return err
	}
	for _, o := range former {
		if o, stays := alt.withNewNames(o, former); stays {
			alt.previous = append(alt.previous, o)
		}
	}
	return alt.loadObjects()
}

// withNewNames gives an object of the former dump its new names.
// It reports false if its table or column goes, or has left the share.
func (alt *alterer) withNewNames(o engine.Object, last []engine.Object) (engine.Object, bool) {
	table := &o.Table
	if o.Kind == kindTable {
		table = &o.Name
	} else if o.Table == "" || o.Kind == kindEnumValue {
		return o, true
	}
	root := partitionRoot(last, *table)
	t := find(alt.Tables, func(t engine.AlteredTable) bool { return t.Was.Name == root })
	if t.Now == nil {
		return o, false
	}
	if *table == root {
		*table = t.Now.Name
	}
	if o.Kind == kindColumn && t.Was.Column(o.Name) >= 0 {
		o.Name = newColumnName(t, o.Name)
		return o, o.Name != ""
	}
	return o, true
}

// newColumnName returns "" for a column that is gone.
func newColumnName(t engine.AlteredTable, was string) string {
	if i := t.Was.Column(was); i >= 0 && t.Now != nil {
		if at := t.Now.Position(t.Was.Columns[i].ID); at >= 0 {
			return t.Now.Columns[at].Name
		}
	}
	return ""
}

// partitionRoot returns the table that a dump's partition belongs to, or else the name itself.
func partitionRoot(objects []engine.Object, name string) string {
	if p := find(objects, func(o engine.Object) bool { return o.Kind == kindPartition && o.Name == name }); p.Kind != "" {
		return partitionRoot(objects, p.Table)
	}
	return name
}

// findObject returns the object of that kind, name and table, or a zero one.
func findObject(objects []engine.Object, o engine.Object) engine.Object {
	return find(objects, func(p engine.Object) bool { return p.Kind == o.Kind && p.Name == o.Name && p.Table == o.Table })
}

// alteredTable finds a table by its new name, or by that of one of its partitions. Its Now is nil if there is none.
func (alt *alterer) alteredTable(name string) engine.AlteredTable {
	name = partitionRoot(slices.Concat(alt.build.objects, alt.previous), name)
	return find(alt.Tables, func(t engine.AlteredTable) bool { return t.Now != nil && catalog.SameName(t.Now.Name, name) })
}

// lockAltered locks all tables that change their name or columns in one call, since each call may restart the transaction.
func (alt *alterer) lockAltered() error {
	var altered []*relation
	for _, t := range alt.Tables {
		r := alt.build.table(t.Here.Name)
		if r != nil && (t.Now == nil || t.Now.Name != t.Here.Name || !slices.Equal(t.Was.Columns, t.Now.Columns)) {
			altered = append(altered, r)
		}
	}
	return alt.build.lock(altered...)
}

// unfitRowsError returns an error if the rows of a table that existed before caused the rejection, and else nil.
func (alt *alterer) unfitRowsError(table string, why *rejection) error {
	if alt == nil || !why.causedByRows() || alt.alteredTable(table).Now == nil {
		return nil
	}
	return &engine.UnfitRowsError{Table: alt.alteredTable(table).Here, Reason: why.text}
}

// mustRun runs a statement that the alteration needs. If rows may be in its way, table is the new name of theirs.
func (alt *alterer) mustRun(table, sql string) error {
	why, err := alt.db.try(sql)
	if why == nil {
		return err
	}
	return cmp.Or(alt.unfitRowsError(table, why), why.asError(sql))
}

// mustRunAll runs statements that no row can be in the way of.
func (alt *alterer) mustRunAll(script ...string) error {
	for _, sql := range script {
		if err := alt.mustRun("", sql); err != nil {
			return err
		}
	}
	return nil
}

// dropTables drops those that have left the share. One that a view made at the remote needs is emptied instead.
func (alt *alterer) dropTables() error {
	for _, oid := range alt.tablesToDrop {
		r := alt.build.byOID(oid)
		why, err := alt.db.try("DROP TABLE " + r.sql())
		if why != nil {
			alt.build.leftOut = append(alt.build.leftOut, "The table "+r.catalogName()+" is only emptied: "+why.text+".")
			err = alt.mustRun("", "DELETE FROM "+r.sql())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
