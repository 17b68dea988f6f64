package dbschema

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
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

func (ps *Schema) markShadows() {
	for _, v := range ps.OfKind(KindVirtual) {
		for _, o := range ps.Objects {
			if o.Kind != KindTable || !HasPrefix(o.Name, v.Name+"_") {
				continue
			}
			suffix := catalog.Fold(o.Name[len(v.Name)+1:])
			if v.Virtual.Module == "vec0" {
				suffix = strings.TrimRight(suffix, "0123456789")
			}
			externalContent := suffix == "content" && !contentless(v.Virtual)
			if slices.Contains(shadowSuffixes[v.Virtual.Module], suffix) && !externalContent {
				o.Kind, o.Table = KindShadow, v.Name
			}
		}
	}
}

func contentless(v syntax.Virtual) bool { return v.Options["content"] == "" }

// ShadowsOf returns the tables in which a virtual table's module keeps its content.
func (ps *Schema) ShadowsOf(virtual string) []*Object {
	return slices.DeleteFunc(ps.OfKind(KindShadow), func(o *Object) bool { return !catalog.SameName(o.Table, virtual) })
}

// HasModule reports whether the agent's SQLite has a module for virtual tables.
func HasModule(db *conn.Conn, name string) (bool, error) {
	row, err := db.First("SELECT 1 FROM pragma_module_list WHERE name = ? COLLATE NOCASE", change.String(name))
	return row != nil, err
}
