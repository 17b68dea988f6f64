package ddl

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// rename goes by way of passing names, since names may be swapped. What is to be dropped gives up a name that is wanted.
func (f *alterer) rename() error {
	var first, last []string
	for _, t := range f.Tables {
		r := f.table(t.Here.Name)
		if r == nil {
			continue
		}
		if t.Now == nil {
			f.tablesToDrop = append(f.tablesToDrop, r.OID)
			if slices.ContainsFunc(f.objects, func(o engine.Object) bool {
				return (o.Kind == kindTable || o.Kind == kindPartition) && catalog.SameName(o.Name, t.Here.Name)
			}) {
				first = append(first, "ALTER TABLE "+r.sql()+" RENAME TO "+quotedRetiredName(r.Name, int(r.OID)))
			}
			continue
		}
		first = append(first, f.renameColumns(t, r)...)
		if t.Now.Name == t.Here.Name || t.Now.Name == t.Was.Name && catalog.SameName(t.Now.Name, t.Here.Name) {
			continue
		}
		schema, name := splitName(t.Now.Name)
		passing := temporaryName(int(r.OID))
		first = append(first, "ALTER TABLE "+r.sql()+" RENAME TO "+passing)
		if schema != r.Schema {
			if err := f.createPrerequisite(schemaObject(schema)); err != nil {
				return err
			}
			first = append(first, "ALTER TABLE "+quoteQualified(r.Schema, passing)+" SET SCHEMA "+portable.Quote(schema))
		}
		last = append(last, "ALTER TABLE "+quoteQualified(schema, passing)+" RENAME TO "+portable.Quote(name))
	}
	f.namesChanged = len(first) > 0
	return f.mustRunAll(append(first, last...)...)
}

func (f *alterer) renameColumns(t engine.Altered, r *relation) []string {
	var first, last []string
	rename := func(from, to string) string { return "ALTER TABLE " + r.sql() + " RENAME COLUMN " + from + " TO " + to }
	for _, name := range t.Removed() {
		if a, there := r.column(name); there && t.Now.Column(name) >= 0 {
			name = retiredName(name, a.Number)
			first = append(first, rename(portable.Quote(a.Name), portable.Quote(name)))
		}
		f.columnsToDrop[t.Now.Name] = append(f.columnsToDrop[t.Now.Name], name)
	}
	renamed := t.Renamed()
	for _, name := range slices.Sorted(maps.Keys(renamed)) {
		// A table that the remote made itself may have its own letter case.
		unchanged := t.Was.Column(name) >= 0 && t.Was.Columns[t.Was.Column(name)].Name == renamed[name] && newColumnName(t, name) == renamed[name]
		if a, there := r.column(name); there && !unchanged {
			first = append(first, rename(portable.Quote(a.Name), temporaryName(a.Number)))
			last = append(last, rename(temporaryName(a.Number), portable.Quote(renamed[name])))
		}
	}
	return append(first, last...)
}

func temporaryName(number int) string { return fmt.Sprintf("dbremote_renaming_%d", number) }

// retiredName names something that has given up its name, and stays only if the remote's own objects need it.
func retiredName(name string, number int) string { return fmt.Sprintf("%.10s_former_%d", name, number) }

func quotedRetiredName(name string, number int) string {
	return portable.Quote(retiredName(name, number))
}

func schemaObject(schema string) engine.Object {
	return engine.Object{Kind: kindSchema, Name: portable.Quote(schema), SQL: "CREATE SCHEMA " + portable.Quote(schema)}
}
