package ddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A builder is one Build under way.
type builder struct {
	schema *Schema
	// layout is the schema as it was before the present step.
	relationList
	objects []engine.Object
	// newSequences are those that were made, and fresh the columns, by table.
	newSequences []engine.Object
	newColumns   map[string][]string
	// firstFailure is why the first part that could not be made was not, in case a table needs it.
	firstFailure string
	leftOut      []string
	// alterer is set if the build is the end of a Follow.
	alterer *alterer
}

var prerequisiteKinds = []string{kindSchema, kindExtension, kindCollation, kindType, kindSequence, kindFunction}

// Build implements [engine.Schema]. Keys too are made after the load.
func (s *Schema) Build(plan engine.Blueprint, load func() error) (leftOut []string, err error) {
	b := s.builder(plan)
	if err := b.reloadRelations(); err != nil {
		return nil, err
	}
	if plan.Engine != engineName {
		if err := b.translate(plan.Portable); err != nil {
			return nil, err
		}
	}
	// A function may name a table that is made after it.
	if err := s.withSetting("check_function_bodies", "off", func() error { return inOrder(b.createPrerequisites, b.createTables) }); err != nil {
		return nil, err
	}
	if load != nil {
		if err := load(); err != nil {
			return nil, err
		}
	}
	err = s.withSetting("check_function_bodies", "off", b.createAfterLoad)
	return b.leftOut, err
}

func (s *Schema) builder(plan engine.Blueprint) *builder {
	return &builder{schema: s, objects: plan.Objects, newColumns: map[string][]string{}}
}

func (b *builder) reloadRelations() (err error) {
	b.relationList, err = b.schema.readRelations("")
	return err
}

func (b *builder) createPrerequisites() error {
	if err := b.eachObject(b.tryPrerequisite, prerequisiteKinds...); err != nil {
		return err
	}
	return b.eachObject(b.addEnumValue, kindEnumValue)
}

func (b *builder) createTables() error {
	if err := b.eachObject(b.createTable, kindTable); err != nil {
		return err
	}
	return b.eachObject(b.createPartition, kindPartition)
}

func (b *builder) createAfterLoad() error {
	if err := b.reloadRelations(); err != nil {
		return err
	}
	if err := b.eachObject(b.createPrerequisite, append([]string{kindView}, prerequisiteKinds...)...); err != nil {
		return err
	}
	for _, kind := range []string{kindKey, kindIndex, kindConstraint, kindForeignKey, kindTrigger} {
		if err := b.eachObject(b.createTableObject, kind); err != nil {
			return err
		}
	}
	return b.startSequences()
}

func (b *builder) eachObject(do func(engine.Object) error, kinds ...string) error {
	for _, o := range b.objects {
		if slices.Contains(kinds, o.Kind) {
			if err := do(o); err != nil {
				return err
			}
		}
	}
	return nil
}

// runOptional makes something that replication can do without.
func (b *builder) runOptional(o engine.Object, sql string) error {
	why, err := b.schema.try(sql)
	if why.text == "" {
		return err
	}
	return b.leaveOut(o, why)
}

// leaveOut leaves an object out, unless it is a new rule that the rows here have yet to meet.
func (b *builder) leaveOut(o engine.Object, why rejection) error {
	if f := b.alterer; f != nil && slices.Contains([]string{kindKey, kindIndex, kindConstraint, kindPartition}, o.Kind) && findObject(f.previous, o).SQL != o.SQL {
		if misfit := f.unfitRowsError(o.Table, why); misfit != nil {
			return misfit
		}
	}
	b.leftOut = append(b.leftOut, fmt.Sprintf("The %s is left out: %s.", objectTitle(o), why.text))
	return nil
}

func objectTitle(o engine.Object) string {
	if name := cmp.Or(o.Name, "("+o.SQL+")"); o.Table != "" {
		return o.Kind + " " + name + " of " + o.Table
	}
	return o.Kind + " " + o.Name
}

var lookupSQL = map[string]string{
	kindSchema: "to_regnamespace($1)", kindCollation: "to_regcollation($1)", kindType: "to_regtype($1)", kindSequence: "to_regclass($1)",
	kindFunction: "to_regprocedure($1)", kindView: "to_regclass($1)", kindExtension: "(SELECT oid FROM pg_extension WHERE extname = $1)",
}

// isMissing reports whether a part has to be made. A column that is there keeps whatever sequence it has.
func (b *builder) isMissing(o engine.Object) (bool, error) {
	if r := b.table(o.Table); r != nil && r.hasColumn(o.Column) {
		return false, nil
	}
	found := "false"
	// To look for a function is an error if one of its types is missing.
	_, err := b.schema.guarded(func() (err error) {
		found, err = b.schema.queryText("SELECT ("+lookupSQL[o.Kind]+" IS NOT NULL)::text", o.Name)
		return err
	})
	return found != "true", err
}

// tryPrerequisite passes over a failure, since the part may need a table. It is tried again after them.
func (b *builder) tryPrerequisite(o engine.Object) error {
	if missing, err := b.isMissing(o); !missing || err != nil {
		return err
	}
	refusal, err := b.schema.attempt(o.SQL)
	if refusal != "" {
		b.firstFailure = cmp.Or(b.firstFailure, fmt.Sprintf(", nor the %s (%s)", objectTitle(o), refusal))
	} else if o.Kind == kindSequence {
		b.newSequences = append(b.newSequences, o)
	}
	return err
}

func (b *builder) createPrerequisite(o engine.Object) error {
	if missing, err := b.isMissing(o); !missing || err != nil {
		return err
	}
	return b.runOptional(o, o.SQL)
}

// addEnumValue gives an enum a value that it lacks, at its place if the neighbour is there.
func (b *builder) addEnumValue(o engine.Object) error {
	lacks, err := b.schema.queryText(`SELECT EXISTS (SELECT FROM pg_type t WHERE oid = to_regtype($1) AND typtype = 'e'
		AND NOT EXISTS (SELECT FROM pg_enum WHERE enumtypid = t.oid AND enumlabel = $2))::text`, o.Table, o.Name)
	if lacks != "true" {
		return err
	}
	add := "ALTER TYPE " + o.Table + " ADD VALUE " + sqltoken.QuoteString(o.Name)
	if refusal, err := b.schema.attempt(add + o.SQL); refusal == "" {
		return err
	}
	return b.runOptional(o, add)
}

// tableSQL names a table as it is here, or as it will be.
func (b *builder) tableSQL(name string) string {
	if r := b.table(name); r != nil {
		return r.sql()
	}
	return quoteQualified(splitName(name))
}

func (b *builder) createTable(o engine.Object) error {
	r := b.table(o.Name)
	var definitions []string
	for _, c := range b.objects {
		if c.Kind != kindColumn || c.Table != o.Name || r != nil && r.hasColumn(c.Name) {
			continue
		}
		b.newColumns[o.Name] = append(b.newColumns[o.Name], c.Name)
		if r == nil {
			definitions = append(definitions, portable.Quote(c.Name)+" "+c.SQL)
		} else if err := b.addColumn(r, c); err != nil {
			return err
		}
	}
	if r != nil {
		return nil
	}
	refusal, err := b.schema.attempt("CREATE TABLE " + b.tableSQL(o.Name) + " (" + strings.Join(definitions, ", ") + ")" + o.SQL)
	if refusal != "" {
		return fmt.Errorf("the table %s cannot be made (%s)%s; mend that, or create the table by hand", o.Name, refusal, b.firstFailure)
	}
	return err
}

// find returns a table or a partition, or nil.
func (b *builder) find(name string) *relation {
	if at := slices.IndexFunc(b.relationList, func(r *relation) bool { return r.Parent != 0 && r.catalogName() == name }); at >= 0 {
		return b.relationList[at]
	}
	return b.table(name)
}

// createPartition leaves a table that is not partitioned here as it is.
func (b *builder) createPartition(o engine.Object) error {
	if parent := b.find(o.Table); b.find(o.Name) != nil || parent != nil && parent.PartitionKey == "" {
		return nil
	}
	return b.runOptional(o, "CREATE TABLE "+quoteQualified(splitName(o.Name))+" PARTITION OF "+b.tableSQL(o.Table)+" "+o.SQL)
}

// startSequences ties new sequences to their columns, and moves them past the rows that were loaded.
func (b *builder) startSequences() error {
	for _, o := range b.newSequences {
		if r := b.table(o.Table); r != nil {
			if err := b.runOptional(o, "ALTER SEQUENCE "+o.Name+" OWNED BY "+r.sql()+"."+portable.Quote(o.Column)); err != nil {
				return err
			}
		}
	}
	for _, r := range b.relationList {
		for _, a := range r.Columns {
			if a.Sequence == "" || !slices.Contains(b.newColumns[r.catalogName()], a.Name) {
				continue
			}
			err := b.runOptional(engine.Object{Kind: "position of the sequence", Name: a.Sequence}, fmt.Sprintf(
				`SELECT setval(%[1]s, highest) FROM (SELECT max(%[2]s)::int8 AS highest FROM %[3]s) loaded, pg_sequence
				WHERE seqrelid = %[1]s::regclass AND seqincrement > 0 AND highest BETWEEN (SELECT last_value FROM %[4]s) AND seqmax`,
				sqltoken.QuoteString(a.Sequence), portable.Quote(a.Name), r.sql(), a.Sequence))
			if err != nil {
				return err
			}
		}
	}
	return nil
}
