package ddl

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// A alterer is one Follow under way. It clears the way, and leaves it to its builder to make what is then missing.
type alterer struct {
	*builder
	engine.Alteration
	// previous holds what the last blueprint had of the tables that stay, under their new names, and of no table.
	previous []engine.Object
	// tablesToDrop holds the oids of the tables to drop.
	tablesToDrop []uint32
	// columnsToDrop holds the names of the columns to drop, by table.
	columnsToDrop map[string][]string
	// replaced names the types that have made way for others of the same name.
	replaced []string
	// obsolete holds the statements that drop those.
	obsolete []string
	// namesChanged is set if the same SQL may mean something else than it did.
	namesChanged bool
	// aside holds the views that were in the way, in the order of dropping.
	aside []droppedView
	// toRecreate holds the foreign keys and triggers that were.
	toRecreate []engine.Object
}

// Follow implements that of [engine.Schema], except that a failure leaves its first steps in place.
func (s *Schema) Follow(a engine.Alteration) (leftOut []string, err error) {
	f := &alterer{builder: s.builder(a.To), Alteration: a, columnsToDrop: map[string][]string{}}
	f.Tables = slices.DeleteFunc(slices.Clone(a.Tables), func(t engine.Altered) bool { return t.Here == nil || t.Was == nil })
	f.alterer = f
	err = s.withSetting("check_function_bodies", "off", func() error {
		return inOrder(
			f.reloadRelations, f.prepare, f.lockAltered, f.rename, f.replaceTypes,
			f.reloadRelations, f.dropViews, f.dropTableObjects, f.dropPartitions, f.dropTables, f.reloadRelations, f.dropColumns,
			f.reloadRelations, f.loadObjects, f.createPrerequisites, f.replaceFunctions, f.alterColumns,
			f.reloadRelations, f.loadObjects, f.createTables, f.createAfterLoad, f.restoreViews, f.dropPrerequisites,
		)
	})
	slices.Sort(f.leftOut)
	return slices.Compact(f.leftOut), err
}

// fromOtherEngine reports whether the blueprints are another engine's.
func (f *alterer) fromOtherEngine() bool { return f.To.Engine != engineName }

// loadObjects gives the builder its objects. Another engine's are translated to fit the schema as it is by now.
func (f *alterer) loadObjects() error {
	f.objects = slices.Clone(f.To.Objects)
	if f.fromOtherEngine() {
		if err := f.translate(f.To.Portable); err != nil {
			return err
		}
	}
	f.objects = append(f.objects, f.toRecreate...)
	return nil
}

func (f *alterer) prepare() error {
	last := f.schema.builder(f.From)
	if last.relationList = f.relationList; f.fromOtherEngine() {
		f.keepNullableKeys()
		if err := last.translate(f.From.Portable); err != nil {
			return err
		}
	}
	for _, o := range last.objects {
		if o, stays := f.withNewNames(o, last.objects); stays {
			f.previous = append(f.previous, o)
		}
	}
	return f.loadObjects()
}

// withNewNames gives an object of the last blueprint its new names. It reports false if its table or column goes, or has left the share.
func (f *alterer) withNewNames(o engine.Object, last []engine.Object) (engine.Object, bool) {
	table := &o.Table
	if o.Kind == kindTable {
		table = &o.Name
	} else if o.Table == "" || o.Kind == kindEnumValue {
		return o, true
	}
	root := partitionRoot(last, *table)
	at := slices.IndexFunc(f.Tables, func(t engine.Altered) bool { return t.Was.Name == root })
	if at < 0 || f.Tables[at].Now == nil {
		return o, false
	}
	t := f.Tables[at]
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
func newColumnName(t engine.Altered, was string) string {
	if i := t.Was.Column(was); i >= 0 && t.Now != nil {
		if at := t.Now.Position(t.Was.Columns[i].ID); at >= 0 {
			return t.Now.Columns[at].Name
		}
	}
	return ""
}

// partitionRoot returns the table that a blueprint's partition belongs to, or else the name itself.
func partitionRoot(objects []engine.Object, name string) string {
	if at := slices.IndexFunc(objects, func(o engine.Object) bool { return o.Kind == kindPartition && o.Name == name }); at >= 0 {
		return partitionRoot(objects, objects[at].Table)
	}
	return name
}

// findObject returns the object of that kind, name and table, or a zero one.
func findObject(objects []engine.Object, o engine.Object) engine.Object {
	if at := slices.IndexFunc(objects, func(p engine.Object) bool { return p.Kind == o.Kind && p.Name == o.Name && p.Table == o.Table }); at >= 0 {
		return objects[at]
	}
	return engine.Object{}
}

// alteredTable returns the table that is to have a name, or its partition that has. Its Now is nil if there is none.
func (f *alterer) alteredTable(name string) engine.Altered {
	name = partitionRoot(slices.Concat(f.objects, f.previous), name)
	for _, t := range f.Tables {
		if t.Now != nil && catalog.SameName(t.Now.Name, name) {
			return t
		}
	}
	return engine.Altered{}
}

// lockAltered asks at once for the tables whose rows are about to change their shape. Each asking may start the transaction again.
func (f *alterer) lockAltered() error {
	var altered []*relation
	for _, t := range f.Tables {
		r := f.table(t.Here.Name)
		if r != nil && (t.Now == nil || t.Now.Name != t.Here.Name || !slices.Equal(t.Was.Columns, t.Now.Columns)) {
			altered = append(altered, r)
		}
	}
	return f.schema.lock(altered...)
}

// unfitRowsError blames a table's rows for a refusal, if they are its cause and the table was there before. Else it returns nil.
func (f *alterer) unfitRowsError(table string, why rejection) error {
	if f == nil || !why.causedByRows() || f.alteredTable(table).Now == nil {
		return nil
	}
	return &engine.Misfit{Table: f.alteredTable(table).Here, Reason: why.text}
}

// mustRun takes a step that the alteration cannot go on without. The table is named as it is to be.
func (f *alterer) mustRun(table, sql string) error {
	why, err := f.schema.try(sql)
	if why.text == "" {
		return err
	}
	return cmp.Or(f.unfitRowsError(table, why), why.asError(sql))
}

// mustRunAll is do for several steps, which no row can be in the way of.
func (f *alterer) mustRunAll(script ...string) error {
	for _, sql := range script {
		if err := f.mustRun("", sql); err != nil {
			return err
		}
	}
	return nil
}

// dropTables only empties one that a view of the remote's own needs.
func (f *alterer) dropTables() error {
	for _, oid := range f.tablesToDrop {
		r := f.byOID(oid)
		refusal, err := f.schema.attempt("DROP TABLE " + r.sql())
		if refusal != "" {
			f.leftOut = append(f.leftOut, "The table "+r.catalogName()+" is only emptied: "+refusal+".")
			err = f.mustRun("", "DELETE FROM "+r.sql())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
