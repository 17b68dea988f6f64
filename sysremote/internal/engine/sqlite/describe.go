package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (s schemaManager) Describe() ([]*catalog.Table, error) {
	ps, err := s.db.loadSchema()
	if err != nil {
		return nil, err
	}
	var tables []*catalog.Table
	for _, o := range s.db.listed(ps) {
		schema, err := ps.table(o.name)
		if err != nil {
			return nil, err
		}
		table, err := ps.describe(schema)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	return tables, nil
}

func (ps *parsedSchema) describe(s *tableSchema) (table *catalog.Table, err error) {
	table = s.describe()
	table.ObjectID = ps.markerOf(table.Name)
	if table.ForeignKeys, err = ps.foreignKeys(table); err != nil {
		return nil, err
	}
	table.Unfit, err = ps.unfitReason(s)
	table.MustBeExcluded = table.Unfit != ""
	return table, err
}

// describe gives the table's columns and keys.
func (s *tableSchema) describe() *catalog.Table {
	table := &catalog.Table{Name: s.name, AutoKey: s.rowidAlias >= 0 && !s.virtual}
	table.Virtual = s.virtual
	table.OwnCollation = slices.ContainsFunc(s.columns, func(c column) bool { return !c.builtIn() })
	for _, c := range s.columns {
		described := catalog.Column{Name: c.name, Type: c.declared, Collation: c.collation, NotNull: c.notNull}
		if c.generated == nil {
			described.Default = c.declaredDefault
			table.Columns = append(table.Columns, described)
		} else {
			described.Default = c.generated.String()
			table.Generated = append(table.Generated, described)
		}
	}
	if key := s.key(); key.terms != nil {
		table.Key = s.positions(s.uniqueColumns(key), table)
	}
	for _, u := range s.uniques {
		table.Uniques = append(table.Uniques, catalog.Unique{Columns: s.positions(s.uniqueColumns(u), table)})
	}
	return table
}

// unfitReason says why the agent cannot write the table, or returns "".
func (ps *parsedSchema) unfitReason(s *tableSchema) (string, error) {
	if s.virtual {
		return ps.virtuals.whyVirtualIsUnfit(ps.find(s.name))
	}
	var names []string
	for _, c := range s.columns {
		if c.generated == nil {
			names = append(names, syntax.Quote(c.name))
		}
	}
	if key := s.key(); s.rowid == "" && (key.terms == nil || s.nullable(key)) {
		return "it has no key, and its columns rowid, _rowid_ and oid leave no way to name one row", nil
	}
	err := ps.conn.Compiles(insertInto(s.sql(), names))
	if reason, ok := conn.Rejected(err); ok {
		return "writing it needs something that only the application has (" + reason + ")", nil
	} else if err != nil {
		return "", err
	}
	return ps.whyMiscomputed(s)
}

// A foreignKey names its tables and columns.
type foreignKey struct {
	child, parent string
	from, to      []string
	// onUpdate and onDelete are its actions, in SQL.
	onUpdate, onDelete string
}

// actionWrites reports whether a foreign key action writes the child's rows.
func actionWrites(action string) bool { return catalog.ActionOf(action) != catalog.NoAction }

// declaredKeys returns a table's foreign keys, except those whose parent table or columns do not exist.
func (ps *parsedSchema) declaredKeys(child string) ([]foreignKey, error) {
	rows, err := ps.conn.All("SELECT seq, `table`, `from`, `to`, on_update, on_delete "+
		"FROM pragma_foreign_key_list(?, 'main') ORDER BY id DESC, seq", change.String(child))
	var declared []foreignKey
	for _, row := range rows {
		if row[0].Int() == 0 {
			declared = append(declared, foreignKey{child: child, parent: row[1].Bytes(),
				onUpdate: row[4].Bytes(), onDelete: row[5].Bytes()})
		}
		r := &declared[len(declared)-1]
		r.from = append(r.from, row[2].Bytes())
		if row[3].Kind() == change.Text {
			r.to = append(r.to, row[3].Bytes())
		}
	}
	var sound []foreignKey
	for _, r := range declared {
		parent, err := ps.table(r.parent)
		if err != nil {
			return nil, err
		}
		if parent == nil {
			continue
		}
		if r.parent, r.to = parent.name, parent.parentColumns(r.to); len(r.to) == len(r.from) {
			sound = append(sound, r)
		}
	}
	return sound, err
}

// parentColumns returns the columns of this table that a foreign key refers to, or nil if one is missing.
func (s *tableSchema) parentColumns(names []string) []string {
	columns := mapped(names, s.column)
	if key := s.key(); len(names) == 0 && key.primary {
		columns = s.uniqueColumns(key)
	}
	if slices.Contains(columns, -1) {
		return nil
	}
	return mapped(columns, func(i int) string { return s.columns[i].name })
}

// foreignKeys leaves out a key on a generated column, which rows do not hold.
func (ps *parsedSchema) foreignKeys(table *catalog.Table) ([]catalog.ForeignKey, error) {
	references, err := ps.declaredKeys(table.Name)
	if err != nil {
		return nil, err
	}
	var keys []catalog.ForeignKey
	for _, r := range references {
		parent, err := ps.table(r.parent)
		if err != nil {
			return nil, err
		}
		columns := mapped(r.from, table.Column)
		generated := func(name string) bool { return parent.columns[parent.column(name)].generated != nil }
		if !slices.Contains(columns, -1) && !slices.ContainsFunc(r.to, generated) {
			keys = append(keys, catalog.ForeignKey{Columns: columns, Table: r.parent, References: r.to,
				OnDelete: catalog.ActionOf(r.onDelete), OnUpdate: catalog.ActionOf(r.onUpdate)})
		}
	}
	return keys, nil
}

// cascadingKeys returns the foreign keys that have an action, by the folded name of their parent.
func (ps *parsedSchema) cascadingKeys() (map[string][]foreignKey, error) {
	if ps.cascading != nil {
		return ps.cascading, nil
	}
	children := map[string][]foreignKey{}
	for _, o := range ps.ofKind(kindTable) {
		references, err := ps.declaredKeys(o.name)
		if err != nil {
			return nil, err
		}
		for _, r := range references {
			if actionWrites(r.onUpdate) || actionWrites(r.onDelete) {
				children[catalog.Fold(r.parent)] = append(children[catalog.Fold(r.parent)], r)
			}
		}
	}
	ps.cascading = children
	return children, nil
}
