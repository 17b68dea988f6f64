package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// shadowSuffixes name the tables in which each module keeps a virtual table's content.
// SQLite can tell only for the modules that are compiled in.
var shadowSuffixes = map[string][]string{
	"fts3":      {"content", "segments", "segdir", "stat"},
	"fts4":      {"content", "segments", "segdir", "docsize", "stat"},
	"fts5":      {"content", "data", "idx", "docsize", "config"},
	"rtree":     {"node", "parent", "rowid"},
	"rtree_i32": {"node", "parent", "rowid"},
	"geopoly":   {"node", "parent", "rowid"},
	"spellfix1": {"vocab"},
	"vec0":      {"info", "chunks", "rowids", "auxiliary", "vector_chunks", "metadatachunks", "metadatatext"},
}

func (ps *parsedSchema) markShadows() {
	for _, v := range ps.ofKind(kindVirtual) {
		for _, o := range ps.objects {
			if o.kind != kindTable || !hasPrefix(o.name, v.name+"_") {
				continue
			}
			suffix := catalog.Fold(o.name[len(v.name)+1:])
			if v.virtual.Module == "vec0" {
				suffix = strings.TrimRight(suffix, "0123456789")
			}
			externalContent := suffix == "content" && !contentless(v.virtual)
			if slices.Contains(shadowSuffixes[v.virtual.Module], suffix) && !externalContent {
				o.kind, o.table = kindShadow, v.name
			}
		}
	}
}

func contentless(v syntax.Virtual) bool { return v.Options["content"] == "" }

func (ps *parsedSchema) shadowsOf(virtual string) []*schemaObject {
	return slices.DeleteFunc(ps.ofKind(kindShadow), func(o *schemaObject) bool { return !catalog.SameName(o.table, virtual) })
}

func hasModule(db *conn.Conn, name string) (bool, error) {
	row, err := db.First("SELECT 1 FROM pragma_module_list WHERE name = ? COLLATE NOCASE", change.String(name))
	return row != nil, err
}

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
		if o.Kind != kindVirtual || isReplicated(o) || !target.building.made.has(o.Name) {
			continue
		}
		// These hold nothing but what their tables give them, and an earlier release may have left gaps in them.
		if x := ps.virtuals.derived(o.Name); x != nil && x.unfit == "" && (x.content != nil || ps.isGeoPackage()) {
			continue
		}
		for _, shadow := range ps.shadowsOf(o.Name) {
			if err := s.copyShadow(target, ps, shadow.name); err != nil {
				return err
			}
		}
		target.building.copied.add(o.Name)
	}
	if len(target.building.copied) == 0 {
		return nil
	}
	// A module remembers what it last read from its tables.
	return target.ddl.reloadSchema()
}

func (s schemaManager) copyShadow(target *database, ps *parsedSchema, name string) error {
	schema, err := ps.table(name)
	if err != nil {
		return err
	}
	columns := mapped(schema.columns, func(c column) string { return syntax.Column(c.name) })
	if schema.hiddenRowid() {
		columns = append(columns, schema.rowid)
	}
	if err := target.conn.Run("DELETE FROM " + schema.sql()); err != nil {
		return err
	}
	insert := insertInto(schema.sql(), columns)
	return s.db.conn.Query("SELECT "+commas(columns)+" FROM "+schema.sql(), nil, func(row change.Row) error {
		_, err := target.conn.Exec(insert, row...)
		return err
	})
}
