package ddl

import (
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

const public = "public"

// QuotedName returns how SQL names a table, with its schema. The catalog calls it
// "t" in the schema public, and "schema.t" elsewhere or if its own name has a dot.
func QuotedName(table *catalog.Table) string { return quoteQualified(splitName(table.Name)) }

func quoteQualified(schema, name string) string {
	return portable.Quote(schema) + "." + portable.Quote(name)
}

func splitName(catalogName string) (schema, name string) {
	if schema, name, _ = strings.Cut(catalogName, "."); schema == "" || name == "" {
		return public, catalogName
	}
	return schema, name
}

func joinName(schema, name string) string {
	if _, alone := splitName(name); schema == public && alone == name {
		return name
	}
	return schema + "." + name
}
