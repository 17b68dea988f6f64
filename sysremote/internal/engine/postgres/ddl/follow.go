package ddl

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// A follower is one Follow under way. It clears the way, and leaves it to its builder to make what is then missing.
type follower struct {
	*builder
	engine.Alteration
	// former holds what the last blueprint had of the tables that stay, under their new names, and of no table.
	former []engine.Object
	// doomed holds the oids of the tables to drop.
	doomed []uint32
	// removed holds the names of the columns to drop, by table.
	removed map[string][]string
	// replaced names the types that have made way for others of the same name.
	replaced []string
	// obsolete holds the statements that drop those.
	obsolete []string
	// moved is set if the same SQL may mean something else than it did.
	moved bool
	// aside holds the views that were in the way, in the order of dropping.
	aside []view
	// lifted holds the foreign keys and triggers that were.
	lifted []engine.Object
}

// Follow implements that of [engine.Schema], except that a failure leaves its first steps in place.
func (s *Schema) Follow(a engine.Alteration) (leftOut []string, err error) {
	f := &follower{builder: s.builder(a.To), Alteration: a, removed: map[string][]string{}}
	f.Tables = slices.DeleteFunc(slices.Clone(a.Tables), func(t engine.Altered) bool { return t.Here == nil || t.Was == nil })
	f.following = f
	err = s.with("check_function_bodies", "off", func() error {
		return inTurn(
			f.look, f.prepare, f.lockAltered, f.rename, f.replaceTypes,
			f.look, f.dropViews, f.dropDependants, f.dropPartitions, f.dropTables, f.look, f.dropColumns,
			f.look, f.plan, f.makeParts, f.replaceFunctions, f.alterColumns,
			f.look, f.plan, f.makeTables, f.makeDependants, f.restoreViews, f.dropParts,
		)
	})
	slices.Sort(f.leftOut)
	return slices.Compact(f.leftOut), err
}

// foreign reports whether the blueprints are another engine's.
func (f *follower) foreign() bool { return f.To.Engine != engineName }

// plan gives the builder its objects. Another engine's are translated to fit the schema as it is by now.
func (f *follower) plan() error {
	f.objects = slices.Clone(f.To.Objects)
	if f.foreign() {
		if err := f.translate(f.To.Portable); err != nil {
			return err
		}
	}
	f.objects = append(f.objects, f.lifted...)
	return nil
}

func (f *follower) prepare() error {
	last := f.s.builder(f.From)
	if last.layout = f.layout; f.foreign() {
		f.keepLooseKeys()
		if err := last.translate(f.From.Portable); err != nil {
			return err
		}
	}
	for _, o := range last.objects {
		if o, stays := f.carry(o, last.objects); stays {
			f.former = append(f.former, o)
		}
	}
	return f.plan()
}

// carry gives an object of the last blueprint its new names. It reports false if its table or column goes, or has left the share.
func (f *follower) carry(o engine.Object, last []engine.Object) (engine.Object, bool) {
	table := &o.Table
	if o.Kind == kindTable {
		table = &o.Name
	} else if o.Table == "" || o.Kind == kindLabel {
		return o, true
	}
	root := rootOf(last, *table)
	at := slices.IndexFunc(f.Tables, func(t engine.Altered) bool { return t.Was.Name == root })
	if at < 0 || f.Tables[at].Now == nil {
		return o, false
	}
	t := f.Tables[at]
	if *table == root {
		*table = t.Now.Name
	}
	if o.Kind == kindColumn && t.Was.Column(o.Name) >= 0 {
		o.Name = nameNow(t, o.Name)
		return o, o.Name != ""
	}
	return o, true
}

// nameNow returns "" for a column that is gone.
func nameNow(t engine.Altered, was string) string {
	if i := t.Was.Column(was); i >= 0 && t.Now != nil {
		if at := t.Now.Position(t.Was.Columns[i].ID); at >= 0 {
			return t.Now.Columns[at].Name
		}
	}
	return ""
}

// rootOf returns the table that a blueprint's partition belongs to, or else the name itself.
func rootOf(objects []engine.Object, name string) string {
	if at := slices.IndexFunc(objects, func(o engine.Object) bool { return o.Kind == kindPartition && o.Name == name }); at >= 0 {
		return rootOf(objects, objects[at].Table)
	}
	return name
}

// like returns the object of that kind, name and table, or a zero one.
func like(objects []engine.Object, o engine.Object) engine.Object {
	if at := slices.IndexFunc(objects, func(p engine.Object) bool { return p.Kind == o.Kind && p.Name == o.Name && p.Table == o.Table }); at >= 0 {
		return objects[at]
	}
	return engine.Object{}
}

// altered returns the table that is to have a name, or its partition that has. Its Now is nil if there is none.
func (f *follower) altered(name string) engine.Altered {
	name = rootOf(slices.Concat(f.objects, f.former), name)
	for _, t := range f.Tables {
		if t.Now != nil && catalog.SameName(t.Now.Name, name) {
			return t
		}
	}
	return engine.Altered{}
}

// lockAltered asks at once for the tables whose rows are about to change their shape. Each asking may start the transaction again.
func (f *follower) lockAltered() error {
	var altered []*relation
	for _, t := range f.Tables {
		r := f.table(t.Here.Name)
		if r != nil && (t.Now == nil || t.Now.Name != t.Here.Name || !slices.Equal(t.Was.Columns, t.Now.Columns)) {
			altered = append(altered, r)
		}
	}
	return f.s.lock(altered...)
}

// misfit blames a table's rows for a refusal, if they are its cause and the table was there before. Else it returns nil.
func (f *follower) misfit(table string, why refusal) error {
	if f == nil || !why.byRows() || f.altered(table).Now == nil {
		return nil
	}
	return &engine.Misfit{Table: f.altered(table).Here, Reason: why.text}
}

// do takes a step that the alteration cannot go on without. The table is named as it is to be.
func (f *follower) do(table, sql string) error {
	why, err := f.s.try(sql)
	if why.text == "" {
		return err
	}
	return cmp.Or(f.misfit(table, why), why.of(sql))
}

// doAll is do for several steps, which no row can be in the way of.
func (f *follower) doAll(script ...string) error {
	for _, sql := range script {
		if err := f.do("", sql); err != nil {
			return err
		}
	}
	return nil
}

// dropTables only empties one that a view of the remote's own needs.
func (f *follower) dropTables() error {
	for _, oid := range f.doomed {
		r := f.byOID(oid)
		refusal, err := f.s.attempt("DROP TABLE " + r.sql())
		if refusal != "" {
			f.leftOut = append(f.leftOut, "The table "+r.catalogName()+" is only emptied: "+refusal+".")
			err = f.do("", "DELETE FROM "+r.sql())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
