package sqlite

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/schemadump"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// CopyExtras copies shadow tables as they are, which needs no module and keeps whatever the application itself has written there.
func (s schemaManager) CopyExtras(to engine.DB, dump engine.SchemaDump) error {
	target, ok := to.(*database)
	if !ok {
		return nil
	}
	if target.building == nil {
		return target.errorf("virtual tables can be filled only while the database is being built")
	}
	ps, err := s.db.loadSchema()
	if err != nil {
		return err
	}
	for _, o := range dump.Objects {
		if o.Kind != dbschema.KindVirtual || schemadump.IsReplicated(o) || !target.building.made.Has(o.Name) {
			continue
		}
		// These hold nothing but what their tables give them, and an earlier release may have left gaps in them.
		if x := ps.Virtuals.Derived(o.Name); x != nil && x.Unfit == "" && (x.Content != nil || ps.IsGeoPackage()) {
			continue
		}
		for _, shadow := range ps.ShadowsOf(o.Name) {
			if err := s.copyShadow(target, ps, shadow.Name); err != nil {
				return err
			}
		}
		target.building.copied.Add(o.Name)
	}
	if len(target.building.copied) == 0 {
		return nil
	}
	// A module remembers what it last read from its tables.
	return target.ddl.reloadSchema()
}

func (s schemaManager) copyShadow(target *database, ps *dbschema.Schema, name string) error {
	schema, err := ps.Table(name)
	if err != nil {
		return err
	}
	columns := lists.Map(schema.Columns, func(c dbschema.Column) string { return syntax.Column(c.Name) })
	if schema.HiddenRowid() {
		columns = append(columns, schema.Rowid)
	}
	if err := target.conn.Run("DELETE FROM " + schema.SQL()); err != nil {
		return err
	}
	insert := syntax.InsertInto(schema.SQL(), columns)
	return s.db.conn.Query("SELECT "+syntax.Commas(columns)+" FROM "+schema.SQL(), nil, func(row change.Row) error {
		_, err := target.conn.Exec(insert, row...)
		return err
	})
}
