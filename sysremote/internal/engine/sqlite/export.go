package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/schemadump"
)

func (s schemaManager) Export(tables []*catalog.Table) (engine.SchemaDump, error) {
	ps, err := s.db.loadSchema()
	if err != nil {
		return engine.SchemaDump{}, err
	}
	for _, table := range tables {
		if len(table.Columns) == 0 {
			continue
		}
		if err := s.db.rowsOf(table).bind(); err != nil {
			return engine.SchemaDump{}, err
		}
	}
	dump, err := schemadump.Export(ps, tables, s.db.ownCounts(ps))
	if err != nil {
		return dump, err
	}
	dump.Settings, err = readSettings(s.db.conn)
	return dump, err
}

func (s schemaManager) RefineTypes(dump engine.SchemaDump, tables []*catalog.Table) (engine.SchemaDump, error) {
	dump.Portable.Tables = slices.Clone(dump.Portable.Tables)
	for i, t := range dump.Portable.Tables {
		if !slices.ContainsFunc(tables, func(wanted *catalog.Table) bool { return catalog.SameName(wanted.Name, t.Name) }) {
			continue
		}
		held := make([]portable.Holdings, len(t.Columns))
		columns := lists.Map(t.Columns, func(c portable.Column) catalog.Column { return catalog.Column{Name: c.Name} })
		err := s.db.rowsOf(&catalog.Table{Name: t.Name, Columns: columns}).Scan(func(row change.Row) error {
			for at, v := range row {
				held[at] |= portable.Sort(v)
			}
			return nil
		})
		if err != nil {
			return dump, err
		}
		dump.Portable.Tables[i] = t.Holding(held)
	}
	return dump, nil
}
