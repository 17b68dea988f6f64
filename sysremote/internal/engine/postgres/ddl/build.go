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
	s *Schema
	// layout is the schema as it was before the present step.
	layout
	objects []engine.Object
	// sequences are those that were made, and fresh the columns, by table.
	sequences []engine.Object
	fresh     map[string][]string
	// obstacle is why the first part that could not be made was not, in case a table needs it.
	obstacle string
	leftOut  []string
	// following is set if the build is the end of a Follow.
	following *follower
}

var partKinds = []string{kindSchema, kindExtension, kindCollation, kindType, kindSequence, kindFunction}

// Build implements [engine.Schema]. Keys too are made after the load.
func (s *Schema) Build(plan engine.Blueprint, load func() error) (leftOut []string, err error) {
	b := s.builder(plan)
	if err := b.look(); err != nil {
		return nil, err
	}
	if plan.Engine != engineName {
		if err := b.translate(plan.Portable); err != nil {
			return nil, err
		}
	}
	// A function may name a table that is made after it.
	if err := s.with("check_function_bodies", "off", func() error { return inTurn(b.makeParts, b.makeTables) }); err != nil {
		return nil, err
	}
	if load != nil {
		if err := load(); err != nil {
			return nil, err
		}
	}
	err = s.with("check_function_bodies", "off", b.makeDependants)
	return b.leftOut, err
}

func (s *Schema) builder(plan engine.Blueprint) *builder {
	return &builder{s: s, objects: plan.Objects, fresh: map[string][]string{}}
}

func (b *builder) look() (err error) {
	b.layout, err = b.s.layout("")
	return err
}

func (b *builder) makeParts() error {
	if err := b.each(b.tryPart, partKinds...); err != nil {
		return err
	}
	return b.each(b.addLabel, kindLabel)
}

func (b *builder) makeTables() error {
	if err := b.each(b.makeTable, kindTable); err != nil {
		return err
	}
	return b.each(b.makePartition, kindPartition)
}

func (b *builder) makeDependants() error {
	if err := b.look(); err != nil {
		return err
	}
	if err := b.each(b.makePart, append([]string{kindView}, partKinds...)...); err != nil {
		return err
	}
	for _, kind := range []string{kindKey, kindIndex, kindConstraint, kindForeignKey, kindTrigger} {
		if err := b.each(b.makeDependant, kind); err != nil {
			return err
		}
	}
	return b.startSequences()
}

func (b *builder) each(do func(engine.Object) error, kinds ...string) error {
	for _, o := range b.objects {
		if slices.Contains(kinds, o.Kind) {
			if err := do(o); err != nil {
				return err
			}
		}
	}
	return nil
}

// optional makes something that replication can do without.
func (b *builder) optional(o engine.Object, sql string) error {
	why, err := b.s.try(sql)
	if why.text == "" {
		return err
	}
	return b.forgo(o, why)
}

// forgo leaves an object out, unless it is a new rule that the rows here have yet to meet.
func (b *builder) forgo(o engine.Object, why refusal) error {
	if f := b.following; f != nil && slices.Contains([]string{kindKey, kindIndex, kindConstraint, kindPartition}, o.Kind) && like(f.former, o).SQL != o.SQL {
		if misfit := f.misfit(o.Table, why); misfit != nil {
			return misfit
		}
	}
	b.leftOut = append(b.leftOut, fmt.Sprintf("The %s is left out: %s.", title(o), why.text))
	return nil
}

func title(o engine.Object) string {
	if name := cmp.Or(o.Name, "("+o.SQL+")"); o.Table != "" {
		return o.Kind + " " + name + " of " + o.Table
	}
	return o.Kind + " " + o.Name
}

var finders = map[string]string{
	kindSchema: "to_regnamespace($1)", kindCollation: "to_regcollation($1)", kindType: "to_regtype($1)", kindSequence: "to_regclass($1)",
	kindFunction: "to_regprocedure($1)", kindView: "to_regclass($1)", kindExtension: "(SELECT oid FROM pg_extension WHERE extname = $1)",
}

// missing reports whether a part has to be made. A column that is there keeps whatever sequence it has.
func (b *builder) missing(o engine.Object) (bool, error) {
	if r := b.table(o.Table); r != nil && r.has(o.Column) {
		return false, nil
	}
	found := "false"
	// To look for a function is an error if one of its types is missing.
	_, err := b.s.guarded(func() (err error) {
		found, err = b.s.text("SELECT ("+finders[o.Kind]+" IS NOT NULL)::text", o.Name)
		return err
	})
	return found != "true", err
}

// tryPart passes over a failure, since the part may need a table. It is tried again after them.
func (b *builder) tryPart(o engine.Object) error {
	if missing, err := b.missing(o); !missing || err != nil {
		return err
	}
	refusal, err := b.s.attempt(o.SQL)
	if refusal != "" {
		b.obstacle = cmp.Or(b.obstacle, fmt.Sprintf(", nor the %s (%s)", title(o), refusal))
	} else if o.Kind == kindSequence {
		b.sequences = append(b.sequences, o)
	}
	return err
}

func (b *builder) makePart(o engine.Object) error {
	if missing, err := b.missing(o); !missing || err != nil {
		return err
	}
	return b.optional(o, o.SQL)
}

// addLabel gives an enum a value that it lacks, at its place if the neighbour is there.
func (b *builder) addLabel(o engine.Object) error {
	lacks, err := b.s.text(`SELECT EXISTS (SELECT FROM pg_type t WHERE oid = to_regtype($1) AND typtype = 'e'
		AND NOT EXISTS (SELECT FROM pg_enum WHERE enumtypid = t.oid AND enumlabel = $2))::text`, o.Table, o.Name)
	if lacks != "true" {
		return err
	}
	add := "ALTER TYPE " + o.Table + " ADD VALUE " + sqltoken.QuoteString(o.Name)
	if refusal, err := b.s.attempt(add + o.SQL); refusal == "" {
		return err
	}
	return b.optional(o, add)
}

// tableSQL names a table as it is here, or as it will be.
func (b *builder) tableSQL(name string) string {
	if r := b.table(name); r != nil {
		return r.sql()
	}
	return quoted(split(name))
}

func (b *builder) makeTable(o engine.Object) error {
	r := b.table(o.Name)
	var definitions []string
	for _, c := range b.objects {
		if c.Kind != kindColumn || c.Table != o.Name || r != nil && r.has(c.Name) {
			continue
		}
		b.fresh[o.Name] = append(b.fresh[o.Name], c.Name)
		if r == nil {
			definitions = append(definitions, portable.Quote(c.Name)+" "+c.SQL)
		} else if err := b.addColumn(r, c); err != nil {
			return err
		}
	}
	if r != nil {
		return nil
	}
	refusal, err := b.s.attempt("CREATE TABLE " + b.tableSQL(o.Name) + " (" + strings.Join(definitions, ", ") + ")" + o.SQL)
	if refusal != "" {
		return fmt.Errorf("the table %s cannot be made (%s)%s; mend that, or create the table by hand", o.Name, refusal, b.obstacle)
	}
	return err
}

// find returns a table or a partition, or nil.
func (b *builder) find(name string) *relation {
	if at := slices.IndexFunc(b.layout, func(r *relation) bool { return r.Parent != 0 && r.catalogName() == name }); at >= 0 {
		return b.layout[at]
	}
	return b.table(name)
}

// makePartition leaves a table that is not partitioned here as it is.
func (b *builder) makePartition(o engine.Object) error {
	if parent := b.find(o.Table); b.find(o.Name) != nil || parent != nil && parent.PartitionKey == "" {
		return nil
	}
	return b.optional(o, "CREATE TABLE "+quoted(split(o.Name))+" PARTITION OF "+b.tableSQL(o.Table)+" "+o.SQL)
}

// startSequences ties new sequences to their columns, and moves them past the rows that were loaded.
func (b *builder) startSequences() error {
	for _, o := range b.sequences {
		if r := b.table(o.Table); r != nil {
			if err := b.optional(o, "ALTER SEQUENCE "+o.Name+" OWNED BY "+r.sql()+"."+portable.Quote(o.Column)); err != nil {
				return err
			}
		}
	}
	for _, r := range b.layout {
		for _, a := range r.Columns {
			if a.Sequence == "" || !slices.Contains(b.fresh[r.catalogName()], a.Name) {
				continue
			}
			err := b.optional(engine.Object{Kind: "position of the sequence", Name: a.Sequence}, fmt.Sprintf(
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
