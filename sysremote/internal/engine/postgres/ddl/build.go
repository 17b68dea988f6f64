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

// A builder creates what the database lacks of a schema dump.
type builder struct {
	db         session
	lockTables func(tables ...string) error
	// The relations are as they were before the present step.
	relationList
	objects []engine.Object
	// newSequences and newColumns, by table, are those that the builder has created.
	newSequences []engine.Object
	newColumns   map[string][]string
	// firstFailure tells of the first prerequisite that could not be created, for the error of a table that needs it.
	firstFailure string
	leftOut      []string
	// alterer is nil unless the builder finishes an alteration.
	alterer *alterer
}

var prerequisiteKinds = []string{kindSchema, kindExtension, kindCollation, kindType, kindSequence, kindFunction}

// Build implements [engine.Schema]. Even primary keys are created after the load.
func (s *Schema) Build(dump engine.SchemaDump, load func() error) (leftOut []string, err error) {
	if err := s.db.checkMoney(dump); err != nil {
		return nil, err
	}
	b := s.builder()
	if err := b.reloadRelations(); err != nil {
		return nil, err
	}
	if b.objects, b.leftOut, err = objectsOf(dump, b.relationList); err != nil {
		return nil, err
	}
	if err := s.db.withUncheckedFunctions(b.createPrerequisites, b.createTables); err != nil {
		return nil, err
	}
	if load != nil {
		if err := load(); err != nil {
			return nil, err
		}
	}
	err = s.db.withUncheckedFunctions(b.createAfterLoad)
	return b.leftOut, err
}

func (s *Schema) builder() *builder {
	return &builder{db: s.db, lockTables: s.Lock, newColumns: map[string][]string{}}
}

func (b *builder) lock(relations ...*relation) error {
	if b.lockTables == nil {
		return nil
	}
	var names []string
	for _, r := range relations {
		names = append(names, r.sql())
	}
	return b.lockTables(names...)
}

func (b *builder) reloadRelations() (err error) {
	b.relationList, err = b.db.readRelations("")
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
	if err := b.eachObject(b.inherit, kindInheritance); err != nil {
		return err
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

// runOptional runs a statement that replication can do without.
func (b *builder) runOptional(o engine.Object, sql string) error {
	why, err := b.db.try(sql)
	if why == nil {
		return err
	}
	return b.leaveOut(o, why)
}

// leaveOut notes that an object could not be created. If it is a new constraint that existing rows break, that is an error.
func (b *builder) leaveOut(o engine.Object, why *rejection) error {
	constrainsRows := slices.Contains([]string{kindKey, kindIndex, kindConstraint, kindPartition}, o.Kind)
	if constrainsRows && b.alterer != nil && findObject(b.alterer.previous, o).SQL != o.SQL {
		if err := b.alterer.unfitRowsError(o.Table, why); err != nil {
			return err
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

// isMissing reports whether a prerequisite or a view has to be created. An existing column keeps whatever sequence it has.
func (b *builder) isMissing(o engine.Object) (bool, error) {
	if r := b.table(o.Table); r != nil && r.hasColumn(o.Column) {
		return false, nil
	}
	oid, err := b.db.lookUp(o.Kind, o.Name)
	return oid == 0, err
}

// tryPrerequisite passes over a failure, since the object may need a table. It is tried again once the tables exist.
func (b *builder) tryPrerequisite(o engine.Object) error {
	if missing, err := b.isMissing(o); !missing || err != nil {
		return err
	}
	why, err := b.db.try(o.SQL)
	if why != nil {
		b.firstFailure = cmp.Or(b.firstFailure, fmt.Sprintf(", nor the %s (%s)", objectTitle(o), why.text))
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

// addEnumValue gives an enum a value that it lacks, next to the same value as at the source if it has that one.
func (b *builder) addEnumValue(o engine.Object) error {
	lacks, err := b.db.queryText(`SELECT EXISTS (SELECT FROM pg_type t WHERE oid = to_regtype($1) AND typtype = 'e'
		AND NOT EXISTS (SELECT FROM pg_enum WHERE enumtypid = t.oid AND enumlabel = $2))::text`, o.Table, o.Name)
	if lacks != "true" {
		return err
	}
	add := "ALTER TYPE " + o.Table + " ADD VALUE " + sqltoken.QuoteString(o.Name)
	if why, err := b.db.try(add + o.SQL); why == nil {
		return err
	}
	return b.runOptional(o, add)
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
	why, err := b.db.try("CREATE TABLE " + b.tableSQL(o.Name) + " (" + strings.Join(definitions, ", ") + ")" + o.SQL)
	if why != nil {
		return fmt.Errorf("the table %s cannot be made (%s)%s; mend that, or create the table by hand",
			o.Name, why.text, b.firstFailure)
	}
	return err
}

// createPartition leaves a table that is not partitioned here as it is.
func (b *builder) createPartition(o engine.Object) error {
	if parent := b.tableOrPartition(o.Table); b.tableOrPartition(o.Name) != nil || parent != nil && parent.PartitionKey == "" {
		return nil
	}
	return b.runOptional(o, "CREATE TABLE "+quoteQualified(splitName(o.Name))+" PARTITION OF "+b.tableSQL(o.Table)+" "+o.SQL)
}

// startSequences ties new sequences to their columns, and moves them past the rows that were loaded.
// A number near the end is passed over: it was chosen to be out of the way, and would leave the application none.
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
				`SELECT setval(%[1]s, highest) FROM pg_sequence,
					LATERAL (SELECT max(%[2]s)::int8 AS highest FROM %[3]s WHERE %[2]s::int8 <= seqmax - abs(seqmax / 16)) loaded
				WHERE seqrelid = %[1]s::regclass AND seqincrement > 0 AND highest >= (SELECT last_value FROM %[4]s)`,
				sqltoken.QuoteString(a.Sequence), portable.Quote(a.Name), r.sql(), a.Sequence))
			if err != nil {
				return err
			}
		}
	}
	return nil
}
