package dbschema

import (
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A virtual table that holds its own rows is replicated as a table whose key is its rowid.
// No trigger fires on it, so all of its changes are found by the audit.

// IsListed reports whether the catalog lists a virtual table: it holds its own rows, or is an index that the agent cannot keep.
func (v Virtuals) IsListed(o *Object) bool {
	x := v.Derived(o.Name)
	return storesRows(o) && (x == nil || x.Unfit != "")
}

func (v Virtuals) whyVirtualIsUnfit(o *Object) (string, error) {
	if x := v.Derived(o.Name); x != nil {
		return x.Unfit, nil
	}
	if _, textless := o.Virtual.Options["content"]; textless {
		return "it does not store its text, and neither a trigger nor the names of its columns show where that comes from", nil
	}
	return v.whyUnusable(o)
}

// isRtree reports whether a virtual table's first column is its rowid.
func isRtree(o *Object) bool { return strings.HasPrefix(o.Virtual.Module, "rtree") }

// virtualTable gives one that the agent cannot read no column but its rowid.
func (v Virtuals) virtualTable(o *Object) (*Table, error) {
	if s := v.tables[o.Name]; s != nil {
		return s, nil
	}
	unusable, err := v.whyUnusable(o)
	if err != nil {
		return nil, err
	}
	s := &Table{Name: o.Name, Virtual: true, Uniques: []UniqueIndex{{Primary: true, Terms: []IndexTerm{{Column: 0}}}}}
	add := func(name, declared string) {
		s.Columns = append(s.Columns, Column{Name: name, Declared: declared, Comparison: Comparison{Affinity: AffinityOf(declared, false)}})
	}
	if !isRtree(o) || unusable != "" {
		add("rowid", "INTEGER")
	}
	if unusable == "" {
		rows, err := v.Conn.All("SELECT name, type FROM pragma_table_info(?, 'main')", change.String(o.Name))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			add(row[0].Bytes(), row[1].Bytes())
		}
	}
	s.Rowid, s.Columns[0].NotNull = syntax.Column(s.Columns[0].Name), true
	s.ordered = s.SQL()
	if isRtree(o) && unusable == "" {
		// An R-tree can find one id, but not a range of them. Its table of rowids can.
		others := lists.Map(s.Columns[1:], func(c Column) string { return "t." + syntax.Column(c.Name) + " AS " + syntax.Quote(c.Name) })
		s.ordered = "(SELECT r.rowid AS " + syntax.Quote(s.Columns[0].Name) + ", " + syntax.Commas(others) + " FROM main." +
			syntax.Quote(o.Name+"_rowid") + " r CROSS JOIN " + s.SQL() + " t ON t." + s.Rowid + " = r.rowid)"
	}
	v.tables[o.Name] = s
	return s, nil
}

// OrderedSQL is sql for a query that reads a range of keys in order.
func (s *Table) OrderedSQL() string {
	if s.Virtual {
		return s.ordered
	}
	return s.SQL()
}
