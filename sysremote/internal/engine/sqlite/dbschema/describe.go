package dbschema

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// Describe returns a table as [engine.Schema.Describe] does.
func (ps *Schema) Describe(s *Table) (table *catalog.Table, err error) {
	table = s.Describe()
	table.ObjectID, table.Triggers = ps.MarkerOf(table.Name), ps.describeTriggers(table.Name)
	if table.ForeignKeys, err = ps.foreignKeys(table); err != nil {
		return nil, err
	}
	table.Unfit, err = ps.UnfitReason(s)
	table.MustBeExcluded = table.Unfit != ""
	return table, err
}

// Describe gives the table's columns and keys.
func (s *Table) Describe() *catalog.Table {
	table := &catalog.Table{Name: s.Name, AutoKey: s.RowidAlias >= 0 && !s.Virtual}
	table.Virtual = s.Virtual
	table.OwnCollation = slices.ContainsFunc(s.Columns, func(c Column) bool { return !c.BuiltIn() })
	for _, c := range s.Columns {
		described := catalog.Column{Name: c.Name, Type: c.Declared, Collation: c.Collation, NotNull: c.NotNull}
		if c.Generated == nil {
			described.Default = c.DeclaredDefault
			table.Columns = append(table.Columns, described)
		} else {
			described.Default = c.Generated.String()
			table.Generated = append(table.Generated, described)
		}
	}
	if key := s.Key(); key.Terms != nil {
		table.Key = s.Positions(s.UniqueColumns(key), table)
	}
	for _, u := range s.Uniques {
		table.Uniques = append(table.Uniques, catalog.Unique{Columns: s.Positions(s.UniqueColumns(u), table)})
	}
	return table
}

// UnfitReason says why the agent cannot write the table, or returns "".
func (ps *Schema) UnfitReason(s *Table) (string, error) {
	if s.Virtual {
		return ps.Virtuals.whyVirtualIsUnfit(ps.Find(s.Name))
	}
	var names []string
	for _, c := range s.Columns {
		if c.Generated == nil {
			names = append(names, syntax.Quote(c.Name))
		}
	}
	if key := s.Key(); s.Rowid == "" && (key.Terms == nil || s.Nullable(key)) {
		return "it has no key, and its columns rowid, _rowid_ and oid leave no way to name one row", nil
	}
	err := ps.Conn.Compiles(syntax.InsertInto(s.SQL(), names))
	if reason, ok := conn.Rejected(err); ok {
		return "writing it needs something that only the application has (" + reason + ")", nil
	} else if err != nil {
		return "", err
	}
	return ps.whyMiscomputed(s)
}

// A ForeignKey names its tables and columns.
type ForeignKey struct {
	Child, Parent string
	From, To      []string
	// OnUpdate and OnDelete are its actions, in SQL.
	OnUpdate, OnDelete string
}

// ActionWrites reports whether a foreign key action writes the child's rows.
func ActionWrites(action string) bool { return catalog.ActionOf(action) != catalog.NoAction }

// DeclaredKeys returns a table's foreign keys, except those whose parent table or columns do not exist.
func (ps *Schema) DeclaredKeys(child string) ([]ForeignKey, error) {
	rows, err := ps.Conn.All("SELECT seq, `table`, `from`, `to`, on_update, on_delete "+
		"FROM pragma_foreign_key_list(?, 'main') ORDER BY id DESC, seq", change.String(child))
	var declared []ForeignKey
	for _, row := range rows {
		if row[0].Int() == 0 {
			declared = append(declared, ForeignKey{Child: child, Parent: row[1].Bytes(),
				OnUpdate: row[4].Bytes(), OnDelete: row[5].Bytes()})
		}
		r := &declared[len(declared)-1]
		r.From = append(r.From, row[2].Bytes())
		if row[3].Kind() == change.Text {
			r.To = append(r.To, row[3].Bytes())
		}
	}
	var sound []ForeignKey
	for _, r := range declared {
		parent, err := ps.Table(r.Parent)
		if err != nil {
			return nil, err
		}
		if parent == nil {
			continue
		}
		if r.Parent, r.To = parent.Name, parent.ParentColumns(r.To); len(r.To) == len(r.From) {
			sound = append(sound, r)
		}
	}
	return sound, err
}

// ParentColumns returns the columns of this table that a foreign key refers to, or nil if one is missing.
func (s *Table) ParentColumns(names []string) []string {
	columns := lists.Map(names, s.Column)
	if key := s.Key(); len(names) == 0 && key.Primary {
		columns = s.UniqueColumns(key)
	}
	if slices.Contains(columns, -1) {
		return nil
	}
	return lists.Map(columns, func(i int) string { return s.Columns[i].Name })
}

// foreignKeys leaves out a key on a generated column, which rows do not hold.
func (ps *Schema) foreignKeys(table *catalog.Table) ([]catalog.ForeignKey, error) {
	references, err := ps.DeclaredKeys(table.Name)
	if err != nil {
		return nil, err
	}
	var keys []catalog.ForeignKey
	for _, r := range references {
		parent, err := ps.Table(r.Parent)
		if err != nil {
			return nil, err
		}
		columns := lists.Map(r.From, table.Column)
		generated := func(name string) bool { return parent.Columns[parent.Column(name)].Generated != nil }
		if !slices.Contains(columns, -1) && !slices.ContainsFunc(r.To, generated) {
			keys = append(keys, catalog.ForeignKey{Columns: columns, Table: r.Parent, References: r.To,
				OnDelete: catalog.ActionOf(r.OnDelete), OnUpdate: catalog.ActionOf(r.OnUpdate)})
		}
	}
	return keys, nil
}

// CascadingKeys returns the foreign keys that have an action, by the folded name of their parent.
func (ps *Schema) CascadingKeys() (map[string][]ForeignKey, error) {
	if ps.cascading != nil {
		return ps.cascading, nil
	}
	children := map[string][]ForeignKey{}
	for _, o := range ps.OfKind(KindTable) {
		references, err := ps.DeclaredKeys(o.Name)
		if err != nil {
			return nil, err
		}
		for _, r := range references {
			if ActionWrites(r.OnUpdate) || ActionWrites(r.OnDelete) {
				children[catalog.Fold(r.Parent)] = append(children[catalog.Fold(r.Parent)], r)
			}
		}
	}
	ps.cascading = children
	return children, nil
}

func (ps *Schema) describeTriggers(table string) (found []catalog.Trigger) {
	for _, o := range ps.TriggersOn(table) {
		if IsApplicationName(o.Name) {
			found = append(found, catalog.Trigger{Name: o.Name, Action: o.Trigger.Digest()})
		}
	}
	slices.SortFunc(found, func(a, b catalog.Trigger) int { return cmp.Compare(a.Name, b.Name) })
	return found
}
