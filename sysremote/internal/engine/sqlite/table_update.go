package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A tableUpdater gives one table, which has its new names already, the columns and constraints of the new dump.
type tableUpdater struct {
	*schemaBuilder
	update *schemaUpdater
	engine.AlteredTable
	live *dbschema.Table
	// was and now are the table in the old and the new dump.
	was, now syntax.Table
	// dropped holds the columns to drop, by their present names.
	dropped dbschema.NameSet
}

func (f *schemaUpdater) updateTable(a engine.AlteredTable) error {
	was, now := f.from.sql(dbschema.KindTable, a.Was.Name), f.to.sql(dbschema.KindTable, a.Now.Name)
	if now == "" || a.Here.Virtual || syntax.Same(was, now) && len(a.Removed())+len(a.Renamed())+len(a.Now.Beyond(a.Was)) == 0 {
		return nil
	}
	r := &tableUpdater{schemaBuilder: f.schemaBuilder, update: f, AlteredTable: a,
		was: syntax.ParseTable(was), now: syntax.ParseTable(now), dropped: dbschema.NameSet{}}
	for _, name := range a.Removed() {
		if err := r.removeColumn(removedName(a, name)); err != nil {
			return err
		}
	}
	if err := r.reload(); err != nil || r.live == nil {
		return err
	}
	wanted, err := r.wanted()
	if err != nil {
		return err
	}
	if done, err := r.tryAddColumns(wanted); done || err != nil {
		return err
	}
	if text := wanted.SQL(a.Now.Name); !syntax.Same(text, r.now.SQL(a.Now.Name)) {
		now = text
	}
	return r.rebuild(now, wanted)
}

func (r *tableUpdater) reload() error {
	ps, err := r.db.loadSchema()
	if err == nil {
		r.live, err = ps.Table(r.Now.Name)
	}
	return err
}

// removeColumn drops the indexes on a column, and lists it to be dropped.
// If an object of the remote's own needs it, it is only emptied.
func (r *tableUpdater) removeColumn(column string) error {
	if err := r.reload(); err != nil || r.live == nil || r.live.Column(column) < 0 {
		return err
	}
	ps, at := r.db.parsed, r.live.Column(column)
	isColumn := func(name string) bool { return r.live.Column(name) == at }
	for _, o := range ps.OfKind(dbschema.KindIndex) {
		if catalog.SameName(o.Table, r.live.Name) && slices.ContainsFunc(syntax.ParseIndex(o.SQL).Names(), isColumn) {
			if err := r.db.ddl.run(o.DropSQL()); err != nil {
				return err
			}
		}
	}
	dependants := slices.Concat(ps.OfKind(dbschema.KindTrigger), ps.OfKind(dbschema.KindView), ps.OfKind(dbschema.KindVirtual))
	needed := slices.ContainsFunc(dependants, func(o *dbschema.Object) bool {
		return r.update.to.sql(o.Kind, o.Name) == "" && o.Mentions(r.live.Name) && o.Mentions(column)
	})
	for _, c := range r.live.Columns {
		remotesOwn := r.was.Column(c.Name) < 0 && r.now.Column(c.Name) < 0
		needed = needed || remotesOwn && slices.Contains(r.live.AddReferenced(nil, c.Generated), at)
	}
	if key := r.live.Key(); !needed || key.Primary && slices.Contains(r.live.UniqueColumns(key), at) {
		r.dropped.Add(column)
		return nil
	}
	if err := r.db.ddl.emptyColumn(r.live, column); err != nil {
		return err
	}
	return r.db.tempTriggers.dropAll()
}

// wanted returns the table as it is here, changed as the consolidated site has changed its own.
func (r *tableUpdater) wanted() (syntax.Table, error) {
	here := r.live.Definition
	table := syntax.Table{Options: here.Options, Constraints: here.Constraints}
	if !syntax.Same(r.was.Options.String(), r.now.Options.String()) {
		table.Options = r.now.Options
	}
	filled, err := r.db.conn.First("SELECT 1 FROM " + r.live.SQL() + " LIMIT 1")
	for _, c := range r.now.Columns {
		table.Columns = append(table.Columns, r.wantedColumn(c, filled != nil))
	}
	own := dbschema.NameSet{}
	for _, c := range here.Columns {
		name := c.Name.Name()
		outdated := r.dropped.Has(name) || c.Generated() != nil && r.was.Column(name) >= 0
		if r.now.Column(name) < 0 && !outdated {
			own.Add(name)
			table.Columns = append(table.Columns, c)
		}
	}
	if !slices.EqualFunc(r.was.Constraints, r.now.Constraints, syntax.SameText) {
		onOwnColumn := func(c syntax.Constraint) bool { return slices.ContainsFunc(c.Names(), own.Has) }
		table.Constraints = slices.Concat(r.now.Constraints, lists.Filter(here.Constraints, onOwnColumn))
	}
	table.Constraints = slices.DeleteFunc(slices.Clone(table.Constraints), func(c syntax.Constraint) bool {
		return slices.ContainsFunc(c.Names(), r.dropped.Has)
	})
	return table, err
}

func (r *tableUpdater) wantedColumn(c syntax.ColumnDefinition, hasRows bool) syntax.ColumnDefinition {
	here, was, now := r.live.Definition.Column(c.Name.Name()), r.was.Column(c.Name.Name()), catalog.Column{}
	if at := r.Now.Column(c.Name.Name()); at >= 0 {
		now, was = r.Now.Columns[at], -1
	}
	if at := r.Was.Position(now.ID); at >= 0 {
		was = r.was.Column(r.Was.Columns[at].Name)
		// The other engine's types are translated by what the rows held at the time.
		keepsType := r.Was.Columns[at].Type == now.Type && !slices.Contains(r.Now.Key, r.Now.Position(now.ID))
		if r.update.translated && keepsType && was >= 0 && here >= 0 {
			c.Type = r.live.Definition.Columns[here].Type
			r.was.Columns[was].Type = c.Type
		}
	}
	if was >= 0 && here >= 0 {
		former := r.was.Columns[was]
		if former.Name = c.Name; syntax.SameText(former, c) {
			return r.live.Definition.Columns[here]
		}
		return c
	}
	_, required := c.Find("NOT")
	_, defaulted := c.Find("DEFAULT", "GENERATED", "AS")
	filling, filled := now.Filling()
	switch inKey := slices.Contains(r.Now.Key, r.Now.Position(now.ID)); {
	case !required || defaulted || inKey && (filled || !hasRows):
		return c
	case filled:
		// This site's application may not know the column yet, and must still be able to insert.
		return syntax.ParseTable("CREATE TABLE t(" + c.String() + " DEFAULT " + defaultOf(filling) + ")").Columns[0]
	}
	return c.Without(func(k syntax.Constraint) bool { return k.Is("NOT") })
}

// defaultOf returns a value as it may follow DEFAULT.
func defaultOf(v change.Value) string {
	if len(syntax.Scan(strings.TrimPrefix(v.String(), "-"))) == 1 {
		return v.String()
	}
	return "(" + v.String() + ")"
}

// tryAddColumns reports whether ADD COLUMN was enough to make the table as wanted.
func (r *tableUpdater) tryAddColumns(wanted syntax.Table) (done bool, err error) {
	here := r.live.Definition
	sameRules := syntax.SameText(here.Options, wanted.Options) && slices.EqualFunc(here.Constraints, wanted.Constraints, syntax.SameText)
	if len(r.dropped) > 0 || !sameRules {
		return false, nil
	}
	var added []string
	last := -1
	for i, c := range wanted.Columns {
		at, inherited := here.Column(c.Name.Name()), i < len(r.now.Columns)
		_, notNull := c.Find("NOT")
		_, defaulted := c.Find("DEFAULT")
		switch {
		case at < 0 && (defaulted || !notNull):
			added = append(added, "ALTER TABLE "+r.live.SQL()+" ADD COLUMN "+c.String())
		case at < 0 || !syntax.SameText(c, here.Columns[at]) || inherited && (at < last || added != nil):
			return false, nil
		}
		last = at
	}
	if len(wanted.Columns) != len(here.Columns)+len(added) {
		return false, nil
	}
	err = r.db.ddl.withSavepoint(func() error { return r.db.ddl.run(added...) }, nil)
	if _, rejected := conn.Rejected(err); rejected {
		return false, nil
	}
	return true, err
}

// rebuild creates the table anew with its rows, rowids, counter, indexes and triggers.
func (r *tableUpdater) rebuild(sql string, wanted syntax.Table) error {
	ps, err := r.db.loadSchema()
	if err != nil {
		return err
	}
	var dependants []engine.Object
	for _, o := range ps.Objects {
		goesWithTable := o.Kind == dbschema.KindIndex || o.Kind == dbschema.KindTrigger
		if goesWithTable && catalog.SameName(o.Table, r.live.Name) && dbschema.IsApplicationName(o.Name) {
			dependants = append(dependants, engine.Object{Kind: o.Kind, Name: o.Name, SQL: o.SQL})
		}
	}
	old, temporary := r.live, syntax.Quote(temporaryName(0))
	highest := int64(0)
	if old.Autoincrements {
		if highest, err = highestID(r.db.conn, old); err != nil {
			return err
		}
	}
	// Under this pragma, what refers to the table goes on naming it as before.
	if err := r.db.ddl.runWithPragma("legacy_alter_table", "ALTER TABLE "+old.SQL()+" RENAME TO "+temporary); err != nil {
		return err
	}
	table := engine.Object{Kind: dbschema.KindTable, Name: r.Now.Name, SQL: sql}
	if err := r.create(table); err != nil {
		return r.failed(table, err, "rename or drop what this site has added to it")
	}
	if err := r.reload(); err != nil {
		return err
	}
	if err := r.unfitRows(r.copyRows(old, "main."+temporary, wanted)); err != nil {
		return err
	}
	if err := r.db.ddl.run("DROP TABLE main." + temporary); err != nil {
		return err
	}
	for _, o := range dependants {
		if err := r.unfitRows(r.db.ddl.run(o.SQL)); err != nil {
			return r.failed(o, err, "drop it")
		}
	}
	if !r.live.Autoincrements || highest == 0 {
		return nil
	}
	return counters{r.db}.raise(r.live, highest)
}

func (r *tableUpdater) copyRows(old *dbschema.Table, from string, wanted syntax.Table) error {
	var into, values []string
	var fillings []change.Value
	for _, c := range wanted.Columns {
		name, value := c.Name.Name(), ""
		if old.Column(name) >= 0 {
			value = syntax.Column(name)
		}
		if at := r.Now.Column(name); at >= 0 && r.Was.Position(r.Now.Columns[at].ID) < 0 {
			if v, ok := r.Now.Columns[at].Filling(); ok && value == "" {
				value, fillings = "?", append(fillings, v)
			} else if ok {
				value, fillings = "coalesce("+value+", ?)", append(fillings, v)
			}
		}
		if value != "" && c.Generated() == nil {
			into, values = append(into, syntax.Column(name)), append(values, value)
		}
	}
	// A full-text index may know the rows by their rowids.
	if old.Rowid != "" && r.live.HiddenRowid() {
		into, values = append(into, r.live.Rowid), append(values, old.Rowid)
	}
	if len(into) == 0 {
		return nil
	}
	_, err := r.db.conn.Exec(fmt.Sprintf("INSERT OR ABORT INTO %s (%s) SELECT %s FROM %s",
		r.live.SQL(), syntax.Commas(into), syntax.Commas(values), from), fillings...)
	return err
}

// unfitRows tells the caller that a constraint of the new table refuses rows that are there.
func (r *tableUpdater) unfitRows(err error) error {
	if refusal := conn.Refused(err); refusal != nil {
		return &engine.UnfitRowsError{Table: r.Here, Reason: refusal.Reason}
	}
	return err
}
