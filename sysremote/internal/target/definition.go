package target

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/route"
)

// An Exporter is [engine.Schema.Export].
type Exporter func([]*catalog.Table) (engine.SchemaDump, error)

// Define returns the definition that the consolidated site sends for a view that has a target.
func Define(db engine.Targets, v *route.View, export Exporter) (*catalog.TargetDefinition, error) {
	for i, column := range v.Table.Columns {
		listed := len(v.Target.Columns) > 0 && v.Target.Uses(column.ID)
		operand := slices.ContainsFunc(v.Target.Expressions, func(e catalog.TargetExpression) bool { return e.Uses(column.ID) })
		if (listed || operand) && !v.Visible(i) {
			return nil, fmt.Errorf("the target for %s at %s uses the column %s, which no subscription gives it: "+
				"publish the column, or leave it out with ALTER TARGET", v.Table.Name, v.Target.Remote, column.Name)
		}
	}
	source := v.Table.Narrowed(v.Visible)
	source.Uniques, source.AutoKey, source.GlobalKeys, source.Counters = nil, false, false, nil
	schema, err := export([]*catalog.Table{source})
	if err != nil {
		return nil, err
	}
	def := &catalog.TargetDefinition{Target: withoutDropped(v.Target, source), Source: source, Engine: schema.Engine, Filter: v.Filter()}
	for _, column := range source.Columns {
		exported := portableColumn(schema, column.Name)
		described := catalog.Form{Type: string(exported.Type)}
		if v, filled := column.Filling(); filled {
			described.Default = v.Append(nil)
		} else if v, constant := exported.Default.Value(); constant {
			described.Default = v.Append(nil)
		}
		def.Forms = append(def.Forms, described)
	}
	def.Encoding, err = db.Encoding()
	return def, err
}

// RefineTypes adds to a definition the types that the source's values need. In SQLite those may not be the declared ones.
func RefineTypes(db engine.Schema, def *catalog.TargetDefinition) error {
	tables := []*catalog.Table{def.Source}
	schema, err := db.Export(tables)
	if err == nil {
		schema, err = db.RefineTypes(schema, tables)
	}
	for i, column := range def.Source.Columns {
		def.Forms[i].Held = string(portableColumn(schema, column.Name).Type)
	}
	return err
}

func portableColumn(schema engine.SchemaDump, name string) portable.Column {
	for _, t := range schema.Portable.Tables {
		if i := slices.IndexFunc(t.Columns, func(c portable.Column) bool { return c.Name == name }); i >= 0 {
			return t.Columns[i]
		}
	}
	return portable.Column{Type: portable.Any}
}

// withoutDropped returns a target's clauses, less those that name a column which the source has dropped.
func withoutDropped(declared *catalog.Target, source *catalog.Table) *catalog.Target {
	dropped := func(id change.ColumnID) bool { return id != 0 && source.Position(id) < 0 }
	t := *declared
	t.Remote = ""
	t.Expressions = slices.DeleteFunc(slices.Clone(t.Expressions), func(e catalog.TargetExpression) bool {
		return slices.ContainsFunc(e.Parts, func(p catalog.ExpressionPart) bool { return dropped(p.Column) })
	})
	left := slices.DeleteFunc(slices.Clone(t.Columns), func(c catalog.TargetColumn) bool { return dropped(c.Source) })
	if len(left) > 0 { // An empty list would mean all columns.
		t.Columns = left
	}
	return &t
}

// sameClauses reports whether two definitions come from the same CREATE or ALTER TARGET. Their sources may differ.
func sameClauses(a, b *catalog.TargetDefinition) bool {
	return a.Target.Signature() == b.Target.Signature()
}

// sameDefinition ignores the portable types, which depend on whether the source's values were surveyed.
func sameDefinition(a, b catalog.TargetDefinition) bool {
	a.Forms, b.Forms = nil, nil
	first, _ := json.Marshal(a) // Plain values always encode.
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// codePageOf names the code page of a source column, or returns "".
func codePageOf(def *catalog.TargetDefinition, id change.ColumnID) string {
	for _, page := range def.Target.CodePages {
		if slices.Contains(page.Columns, id) {
			return page.Name
		}
	}
	return ""
}

// sourceType returns a source column's type. A column with a code page is text, whatever it is declared as.
func sourceType(def *catalog.TargetDefinition, column int, portableType string) engine.SourceType {
	c := def.Source.Columns[column]
	if codePageOf(def, c.ID) != "" {
		return engine.SourceType{Portable: portable.Text}
	}
	return engine.SourceType{Engine: def.Engine, Declared: c.Type, Portable: portable.Type(portableType)}
}
