package target

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/internal/suggest"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// A binding is a mapping that has been checked against the database, with positions in place of names.
type binding struct {
	def       *catalog.TargetDefinition
	mapping   *catalog.Mapping
	db        engine.Targets
	title     string
	converter *textConverter
	// fields are the table's columns or the procedure's parameters, and filled names those that get a value.
	fields []engine.Parameter
	filled []string
	// metadata holds the fields for the four ccdColumns or procedureParameters, which describe a change.
	metadata    [4]int
	columns     []boundColumn
	expressions []boundExpression
	// used holds the positions of the source columns that the target depends on.
	used []int
	// omitted names the columns that the source has gained, and that a procedure has no parameter for.
	omitted []string

	// One of these is set.
	table     *boundTable
	procedure engine.Procedure
}

// A boundColumn sends a source column to a field, and its value before the change to beforeField, unless that is -1.
type boundColumn struct{ source, field, beforeField int }

type boundExpression struct {
	formula engine.Formula
	field   int
}

// bind returns a [*Problem] if the mapping does not fit the database.
func bind(db engine.Targets, def *catalog.TargetDefinition, m *catalog.Mapping) (b *binding, err error) {
	b = &binding{def: def, mapping: m, db: db, title: title(def, m.Name)}
	if err := b.checkKey(); err != nil {
		return nil, err
	}
	if b.converter, err = newTextConverter(b.db, def); err != nil {
		return nil, refusalToProblem(b.title, "upgrade dbremote here", err)
	}
	if m.Kind == catalog.TargetProcedure {
		return b.bindProcedure()
	}
	if err := b.bindTable(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *binding) checkKey() error {
	m := b.mapping
	if len(m.Key) == 0 && (m.Condensed || m.Kind == catalog.TargetProcedure) {
		return cannotWork(b.title, "give the source a primary key", "the source has no key")
	}
	for _, i := range b.def.Source.Key {
		if c := b.def.Source.Columns[i]; m.Column(c.ID) == nil && !appendOnly(m) {
			return cannotWork(b.title, "give the source its former key", "it does not store %s, which is in the source's key", c.Name)
		}
	}
	return nil
}

func (b *binding) bindTable() error {
	t, err := b.db.Table(b.mapping.Name)
	if err != nil {
		return refusalToProblem(b.title, "make it a table that can be written", err)
	} else if t == nil {
		return cannotWork(b.title, "create it again and run SYNCHRONIZE SUBSCRIPTION at the consolidated site", "its table is gone")
	}
	for i, c := range t.Columns {
		b.fields = append(b.fields, engine.Parameter{Name: c.Name, Declared: c.Type, Type: t.Types[i]})
	}
	var metadata []string
	if b.mapping.Kind == catalog.TargetCCD {
		metadata = ccdColumns
	}
	if err := b.assignFields(metadata); err != nil {
		return err
	}
	if name := unfilledColumn(t.Table, b.filled); name != "" {
		return cannotWork(b.title, "give the column a default, or let it be NULL",
			"its column %s is NOT NULL, and has neither a source nor a default", name)
	}
	b.table = newBoundTable(t, b)
	return nil
}

// unfilledColumn names a column that must be given a value and is not among filled, or returns "".
func unfilledColumn(t *catalog.Table, filled []string) string {
	for i, c := range t.Columns {
		autoIncrement := t.AutoKey && slices.Contains(t.Key, i)
		if c.NotNull && c.Default == "" && !autoIncrement && !hasName(filled, c.Name) {
			return c.Name
		}
	}
	return ""
}

// bindProcedure tries each overload of the procedure. If none fits, it returns the problem of the first.
func (b *binding) bindProcedure() (_ *binding, first error) {
	overloads, err := b.db.Procedures(b.mapping.Name)
	if err != nil {
		return nil, refusalToProblem(b.title, b.procedureRemedy(), err)
	}
	for _, p := range overloads {
		candidate := *b
		err := candidate.bindOverload(p)
		if err == nil {
			return &candidate, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func (b *binding) bindOverload(p engine.Procedure) error {
	b.procedure, b.fields = p, p.Parameters()
	if err := b.assignFields(procedureParameters); err != nil {
		return err
	}
	for _, field := range b.fields {
		if !hasName(b.filled, field.Name) && !hasName(b.mapping.Retired, field.Name) {
			return cannotWork(b.title, b.procedureRemedy(), "its parameter %s has no source", field.Name)
		}
	}
	return refusalToProblem(b.title, "change the procedure", p.Vet())
}

// procedureRemedy lists the parameters that the procedure needs, in the usual order.
func (b *binding) procedureRemedy() string {
	var oldKey, key, others []string
	for _, c := range b.mapping.Columns {
		if c.Before != "" {
			oldKey, key = append(oldKey, c.Before), append(key, c.Name)
		} else {
			others = append(others, c.Name)
		}
	}
	parameters := slices.Concat(procedureParameters, oldKey, key, others, b.mapping.Computed)
	return "make it with the parameters (" + strings.Join(parameters, ", ") + ")"
}

// assignFields finds the field for each value that the target gets.
func (b *binding) assignFields(metadata []string) (err error) {
	assign := func(name, purpose string) (field int) {
		if err == nil {
			field, err = b.assignField(name, purpose)
		}
		return field
	}
	for i, name := range metadata {
		b.metadata[i] = assign(name, "the record of the change")
	}
	source := b.def.Source
	b.used = slices.Clone(source.Key)
	for _, c := range b.mapping.Columns {
		if c.Optional && b.procedure != nil && b.fieldNamed(c.Name) < 0 {
			b.omitted = append(b.omitted, c.Name)
			continue
		}
		bound := boundColumn{source: source.Position(c.ID), field: assign(c.Name, "the source's column "+c.Source), beforeField: -1}
		if c.Before != "" {
			bound.beforeField = assign(c.Before, "the former value of "+c.Source)
		}
		b.columns, b.used = append(b.columns, bound), append(b.used, bound.source)
	}
	for _, e := range b.def.Target.Expressions {
		bound := boundExpression{field: assign(e.Name, "an expression")}
		if err == nil {
			bound.formula, err = compile(b.db, b.def, b.title, e, b.fields[bound.field].Declared)
		}
		b.expressions, b.used = append(b.expressions, bound), append(b.used, operands(e, source)...)
	}
	slices.Sort(b.used)
	b.used = slices.Compact(b.used)
	return err
}

func (b *binding) fieldNamed(name string) int {
	return slices.IndexFunc(b.fields, func(p engine.Parameter) bool { return catalog.SameName(p.Name, name) })
}

func (b *binding) assignField(name, purpose string) (int, error) {
	noun, remedy := "column", "add the column"
	if b.procedure != nil {
		noun, remedy = "parameter", b.procedureRemedy()
	}
	if hasName(b.filled, name) {
		return 0, cannotWork(b.title, "rename the source's column", "its %s %s would hold both %s and another value", noun, name, purpose)
	}
	b.filled = append(b.filled, name)
	if field := b.fieldNamed(name); field >= 0 {
		return field, nil
	}
	names, hint := collect(b.fields, func(p engine.Parameter) string { return p.Name }), ""
	unmapped := slices.DeleteFunc(names, func(field string) bool { return hasName(filledNames(b.mapping), field) })
	if near, found := suggest.Closest(name, unmapped); found {
		hint = " (it has " + near + ")"
	}
	return 0, cannotWork(b.title, remedy, "it has no %s %s for %s%s", noun, name, purpose, hint)
}

// warnings returns what a person should know, although the target works.
func (b *binding) warnings() (sentences []string, err error) {
	for _, name := range b.omitted {
		sentences = append(sentences,
			fmt.Sprintf("The source has gained the column %s, which %s gets once it has a parameter of that name.", name, b.title))
	}
	if t := b.table; t != nil && len(t.schema.Key) > 0 && !t.indexed {
		sql, err := b.db.IndexSQL(t.schema.Name, keyNames(t.schema), false)
		const format = "No index of %s is on the key, so each change reads the whole table. Run in its database: %s;"
		return append(sentences, fmt.Sprintf(format, b.title, sql)), err
	}
	return sentences, nil
}
