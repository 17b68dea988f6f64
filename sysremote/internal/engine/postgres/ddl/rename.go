package ddl

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// rename renames tables and columns by way of temporary names, since two may swap theirs.
// One that is to be dropped is renamed too if another is to have its name.
func (alt *alterer) rename() error {
	var first, last []string
	for _, t := range alt.Tables {
		r := alt.build.table(t.Here.Name)
		if r == nil {
			continue
		}
		if t.Now == nil {
			alt.tablesToDrop = append(alt.tablesToDrop, r.OID)
			if slices.ContainsFunc(alt.build.objects, func(o engine.Object) bool {
				return (o.Kind == kindTable || o.Kind == kindPartition) && catalog.SameName(o.Name, t.Here.Name)
			}) {
				first = append(first, "ALTER TABLE "+r.sql()+" RENAME TO "+quotedRetiredName(r.Name, int(r.OID)))
			}
			continue
		}
		first = append(first, renameColumns(alt, t, r)...)
		if t.Now.Name == t.Here.Name || t.Now.Name == t.Was.Name && catalog.SameName(t.Now.Name, t.Here.Name) {
			continue
		}
		schema, name := splitName(t.Now.Name)
		temporary := temporaryName(int(r.OID))
		first = append(first, "ALTER TABLE "+r.sql()+" RENAME TO "+temporary)
		if schema != r.Schema {
			if err := alt.build.createPrerequisite(schemaObject(schema)); err != nil {
				return err
			}
			first = append(first, "ALTER TABLE "+quoteQualified(r.Schema, temporary)+" SET SCHEMA "+portable.Quote(schema))
		}
		last = append(last, "ALTER TABLE "+quoteQualified(schema, temporary)+" RENAME TO "+portable.Quote(name))
	}
	alt.namesChanged = len(first) > 0
	return alt.mustRunAll(append(first, last...)...)
}

func renameColumns(alt *alterer, t engine.AlteredTable, r *relation) []string {
	var first, last []string
	rename := func(from, to string) string { return "ALTER TABLE " + r.sql() + " RENAME COLUMN " + from + " TO " + to }
	for _, name := range t.Removed() {
		if a, there := r.column(name); there && t.Now.Column(name) >= 0 {
			name = retiredName(name, a.Number)
			first = append(first, rename(portable.Quote(a.Name), portable.Quote(name)))
		}
		alt.columnsToDrop[t.Now.Name] = append(alt.columnsToDrop[t.Now.Name], name)
	}
	renamed := t.Renamed()
	for _, name := range slices.Sorted(maps.Keys(renamed)) {
		// A table that the remote made itself may have its own letter case.
		at := t.Was.Column(name)
		unchanged := at >= 0 && t.Was.Columns[at].Name == renamed[name] && newColumnName(t, name) == renamed[name]
		if a, there := r.column(name); there && !unchanged {
			first = append(first, rename(portable.Quote(a.Name), temporaryName(a.Number)))
			last = append(last, rename(temporaryName(a.Number), portable.Quote(renamed[name])))
		}
	}
	return append(first, last...)
}

func temporaryName(number int) string { return fmt.Sprintf("dbremote_renaming_%d", number) }

// retiredName is for an object that is to be dropped, and stays only if something made at the remote needs it.
func retiredName(name string, number int) string { return fmt.Sprintf("%.10s_former_%d", name, number) }

func quotedRetiredName(name string, number int) string {
	return portable.Quote(retiredName(name, number))
}

func schemaObject(schema string) engine.Object {
	return engine.Object{Kind: kindSchema, Name: portable.Quote(schema), SQL: "CREATE SCHEMA " + portable.Quote(schema)}
}
