package sqlite

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (s schema) Describe() ([]*catalog.Table, error) {
	l, err := s.layout()
	if err != nil {
		return nil, err
	}
	var tables []*catalog.Table
	for _, o := range l.all(kindTable) {
		shape, err := l.shape(o.name)
		if err != nil {
			return nil, err
		}
		table, err := l.describe(shape)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	return tables, nil
}

func (l *layout) describe(s *shape) (table *catalog.Table, err error) {
	table = s.describe()
	table.ObjectID = l.identity(table.Name)
	if table.ForeignKeys, err = l.foreignKeys(table); err != nil {
		return nil, err
	}
	table.Unfit, err = l.unfit(s)
	return table, err
}

// describe gives the table's columns and keys.
func (s *shape) describe() *catalog.Table {
	table := &catalog.Table{Name: s.name, AutoKey: s.alias >= 0}
	for _, c := range s.columns {
		described := catalog.Column{Name: c.name, Type: c.declared, Collation: c.collation, NotNull: c.notNull, Default: c.fallback}
		if c.generated == nil {
			table.Columns = append(table.Columns, described)
		} else {
			described.Default = c.generated.String()
			table.Generated = append(table.Generated, described)
		}
	}
	if key := s.key(); key.terms != nil {
		table.Key = s.positions(s.depends(key), table)
	}
	for _, u := range s.uniques {
		table.Uniques = append(table.Uniques, catalog.Unique{Columns: s.positions(s.depends(u), table)})
	}
	return table
}

// unfit says why the agent cannot write the table, if it cannot.
func (l *layout) unfit(s *shape) (string, error) {
	var names []string
	for _, c := range s.columns {
		if !c.known() {
			return fmt.Sprintf("its column %s has the collation %s, which only the application knows", c.name, c.collation), nil
		}
		if c.generated == nil {
			names = append(names, syntax.Quote(c.name))
		}
	}
	if key := s.key(); s.rowid == "" && (key.terms == nil || s.nullable(key)) {
		return "it has no key, and its columns rowid, _rowid_ and oid leave no way to name one row", nil
	}
	err := l.conn.Compiles(fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", s.sql(), commas(names), repeated("?", len(names))))
	if reason, ok := conn.Rejected(err); ok {
		return "writing it needs something that only the application has (" + reason + ")", nil
	}
	return "", err
}

// A reference is a foreign key, by name.
type reference struct {
	child, parent string
	from, to      []string
	// onUpdate and onDelete are its actions, in SQL.
	onUpdate, onDelete string
}

// writes reports whether SQLite writes the child's rows for an action.
func writes(action string) bool { return action != "NO ACTION" && action != "RESTRICT" }

// references returns a table's foreign keys as declared, less those that refer to nothing.
func (l *layout) references(child string) ([]reference, error) {
	var declared []reference
	err := l.conn.Query("SELECT seq, `table`, `from`, `to`, on_update, on_delete "+
		"FROM pragma_foreign_key_list(?, 'main') ORDER BY id DESC, seq", []change.Value{change.String(child)}, func(row change.Row) error {
		if row[0].Int() == 0 {
			declared = append(declared, reference{child: child, parent: row[1].Bytes(), onUpdate: row[4].Bytes(), onDelete: row[5].Bytes()})
		}
		r := &declared[len(declared)-1]
		r.from = append(r.from, row[2].Bytes())
		if row[3].Kind() == change.Text {
			r.to = append(r.to, row[3].Bytes())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var sound []reference
	for _, r := range declared {
		parent, err := l.shape(r.parent)
		if err != nil {
			return nil, err
		}
		if parent == nil {
			continue
		}
		if r.parent, r.to = parent.name, parent.referred(r.to); len(r.to) == len(r.from) {
			sound = append(sound, r)
		}
	}
	return sound, nil
}

// referred spells out the columns that a foreign key names here. It returns nil if one is missing.
func (s *shape) referred(names []string) []string {
	columns := mapped(names, s.column)
	if key := s.key(); len(names) == 0 && key.primary {
		columns = s.depends(key)
	}
	if slices.Contains(columns, -1) {
		return nil
	}
	return mapped(columns, func(i int) string { return s.columns[i].name })
}

// foreignKeys leaves out a key on a generated column, which rows do not hold.
func (l *layout) foreignKeys(table *catalog.Table) ([]catalog.ForeignKey, error) {
	references, err := l.references(table.Name)
	if err != nil {
		return nil, err
	}
	var keys []catalog.ForeignKey
	for _, r := range references {
		parent, err := l.shape(r.parent)
		if err != nil {
			return nil, err
		}
		columns := mapped(r.from, table.Column)
		generated := func(name string) bool { return parent.columns[parent.column(name)].generated != nil }
		if !slices.Contains(columns, -1) && !slices.ContainsFunc(r.to, generated) {
			keys = append(keys, catalog.ForeignKey{Columns: columns, Table: r.parent, References: r.to})
		}
	}
	return keys, nil
}

// cascades returns, by the folded name of their parent, the foreign keys that have an action.
func (l *layout) cascades() (map[string][]reference, error) {
	if l.children != nil {
		return l.children, nil
	}
	children := map[string][]reference{}
	for _, o := range l.all(kindTable) {
		references, err := l.references(o.name)
		if err != nil {
			return nil, err
		}
		for _, r := range references {
			if writes(r.onUpdate) || writes(r.onDelete) {
				children[catalog.Fold(r.parent)] = append(children[catalog.Fold(r.parent)], r)
			}
		}
	}
	l.children = children
	return children, nil
}
