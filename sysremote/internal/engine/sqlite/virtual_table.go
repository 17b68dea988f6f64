package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A virtual table that holds its own rows is replicated as a table whose key is its rowid.
// No trigger fires on it, so all of its changes are found by the audit.

// isListed reports whether the catalog lists a virtual table: it holds its own rows, or is an index that the agent cannot keep.
func (v virtualSchema) isListed(o *schemaObject) bool {
	x := v.derived(o.name)
	return storesRows(o) && (x == nil || x.unfit != "")
}

// listed returns what the catalog lists as tables, oldest first.
func (db *database) listed(ps *parsedSchema) []*schemaObject {
	counts := db.ownCounts(ps)
	return filtered(slices.Concat(ps.ofKind(kindTable), ps.ofKind(kindVirtual)), func(o *schemaObject) bool {
		if o.kind == kindTable {
			return o != counts
		}
		// An index that is being built has no triggers yet, and so looks as if it held its own rows.
		b := db.building
		return ps.virtuals.isListed(o) && (b == nil || !b.made.has(o.name) || b.tables.has(o.name))
	})
}

func (v virtualSchema) whyVirtualIsUnfit(o *schemaObject) (string, error) {
	if x := v.derived(o.name); x != nil {
		return x.unfit, nil
	}
	if _, textless := o.virtual.Options["content"]; textless {
		return "it does not store its text, and neither a trigger nor the names of its columns show where that comes from", nil
	}
	return v.whyUnusable(o)
}

// isRtree reports whether a virtual table's first column is its rowid.
func isRtree(o *schemaObject) bool { return strings.HasPrefix(o.virtual.Module, "rtree") }

// virtualTable gives one that the agent cannot read no column but its rowid.
func (v virtualSchema) virtualTable(o *schemaObject) (*tableSchema, error) {
	if s := v.tables[o.name]; s != nil {
		return s, nil
	}
	unusable, err := v.whyUnusable(o)
	if err != nil {
		return nil, err
	}
	s := &tableSchema{name: o.name, virtual: true, uniques: []uniqueIndex{{primary: true, terms: []indexTerm{{column: 0}}}}}
	add := func(name, declared string) {
		s.columns = append(s.columns, column{name: name, declared: declared, comparison: comparison{affinity: affinityOf(declared, false)}})
	}
	if !isRtree(o) || unusable != "" {
		add("rowid", "INTEGER")
	}
	if unusable == "" {
		rows, err := v.conn.All("SELECT name, type FROM pragma_table_info(?, 'main')", change.String(o.name))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			add(row[0].Bytes(), row[1].Bytes())
		}
	}
	s.rowid, s.columns[0].notNull = syntax.Column(s.columns[0].name), true
	s.ordered = s.sql()
	if isRtree(o) && unusable == "" {
		// An R-tree can find one id, but not a range of them. Its table of rowids can.
		others := mapped(s.columns[1:], func(c column) string { return "t." + syntax.Column(c.name) + " AS " + syntax.Quote(c.name) })
		s.ordered = "(SELECT r.rowid AS " + syntax.Quote(s.columns[0].name) + ", " + commas(others) + " FROM main." +
			syntax.Quote(o.name+"_rowid") + " r CROSS JOIN " + s.sql() + " t ON t." + s.rowid + " = r.rowid)"
	}
	v.tables[o.name] = s
	return s, nil
}

// orderedSQL is sql for a query that reads a range of keys in order.
func (s *tableSchema) orderedSQL() string {
	if s.virtual {
		return s.ordered
	}
	return s.sql()
}

// virtualSQL returns the statement that makes a replicated virtual table, without the columns outside the share.
func (e *schemaExporter) virtualSQL(o *schemaObject) string {
	hidden := e.hidden[catalog.Fold(o.name)]
	if len(hidden) == 0 {
		return o.sql
	}
	inside, _ := syntax.Scan(o.sql).Group()
	shared := filtered(inside.Split(","), func(argument syntax.Tokens) bool {
		if argument[0].Is("+") {
			argument = argument[1:]
		}
		return argument.At(1).Is("=") || !hidden.has(argument.At(0).Name())
	})
	arguments := commas(mapped(shared, syntax.Tokens.String))
	return "CREATE VIRTUAL TABLE " + syntax.Quote(o.name) + " USING " + o.virtual.Module + "(" + arguments + ")"
}

// remakeVirtual follows a change to a replicated table that is virtual, or was. SQLite
// cannot alter one, so it is made anew with the values of the columns that stay.
func (f *schemaUpdater) remakeVirtual(a engine.AlteredTable) error {
	ps, err := f.db.loadSchema()
	if err != nil {
		return err
	}
	here, name := ps.find(a.Now.Name), a.Now.Name
	was := f.from.sql(kindVirtual, a.Was.Name) + f.from.sql(kindTable, a.Was.Name)
	now := engine.Object{Kind: kindVirtual, Name: name, SQL: f.to.sql(kindVirtual, name) + f.to.sql(kindTable, name)}
	if here == nil || here.kind != kindVirtual && f.to.sql(kindVirtual, name) == "" {
		return nil
	}
	if syntax.Same(was, now.SQL) || syntax.Same(here.sql, now.SQL) {
		return nil
	}
	staying := filtered(a.Now.Columns, func(c catalog.Column) bool { return a.Here.Column(c.Name) >= 0 })
	if len(staying) == 0 {
		return f.db.ddl.run(here.dropSQL())
	}
	columns := commas(mapped(staying, func(c catalog.Column) string { return syntax.Column(c.Name) }))
	table, rows := "main."+syntax.Quote(name), "temp."+temporaryName(0)
	err = f.db.ddl.run("CREATE TABLE "+rows+" ("+columns+")", "INSERT INTO "+rows+" SELECT "+columns+" FROM "+table, here.dropSQL())
	if err != nil {
		return err
	}
	if err := f.create(now); err != nil {
		return f.failed(now, err, "rename or drop what is in its way")
	}
	err = f.db.ddl.run("INSERT INTO "+table+" ("+columns+") SELECT * FROM "+rows, "DROP TABLE "+rows)
	return (&tableUpdater{AlteredTable: a}).unfitRows(err)
}
