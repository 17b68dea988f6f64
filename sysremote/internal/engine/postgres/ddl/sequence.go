package ddl

import (
	"math"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// A Sequence is one of the application's, as the server has it.
type Sequence struct {
	OID  uint32
	Name string
	// Start and Max are negated if Step is negative, and Max is then where it ends.
	Start, Max, Step int64
	// Movable is set if the user may read and set it.
	Movable bool
	Users   []SequenceUser
}

// A SequenceUser is a column that owns a sequence, or draws from it.
type SequenceUser struct {
	Schema, Table, Column string
	Draws                 bool
}

// TableName returns what the catalog calls the table.
func (u SequenceUser) TableName() string { return joinName(u.Schema, u.Table) }

const sequencesSQL = `
	SELECT c.oid::int8, format('%I.%I', n.nspname, c.relname) AS name, seqincrement AS step,
		least(seqstart * sign(seqincrement::numeric), 9223372036854775807) AS start,
		least(CASE WHEN seqincrement > 0 THEN seqmax ELSE -seqmin::numeric END, 9223372036854775807) AS max,
		has_schema_privilege(n.oid, 'USAGE') AND has_sequence_privilege(seqrelid, 'SELECT')
			AND has_sequence_privilege(seqrelid, 'UPDATE') AS movable,
		(SELECT json_agg(json_build_object('schema', tn.nspname, 'table', t.relname, 'column', a.attname, 'draws', u.draws)
				ORDER BY t.oid, a.attnum)
			FROM (SELECT refobjid, refobjsubid, deptype = 'i' FROM pg_depend
					WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = classid AND refobjsubid > 0
				UNION SELECT adrelid, adnum, true FROM pg_depend JOIN pg_attrdef d ON classid = 'pg_attrdef'::regclass AND d.oid = objid
					WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid) u(relation, number, draws)
			JOIN pg_class t ON t.oid = u.relation JOIN pg_namespace tn ON tn.oid = t.relnamespace
			JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = u.number) AS users
	FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE ` + isApplicationSchema + `
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND refobjid = c.oid))
	ORDER BY name`

// Sequences lists the application's. It costs far less than DescribeSequences.
func (s *Schema) Sequences() ([]*Sequence, error) { return queryRows[*Sequence](s.db, sequencesSQL) }

// DescribeSequences implements Describe of [engine.Counters].
func (s *Schema) DescribeSequences() (described []engine.Sequence, err error) {
	sequences, err := s.Sequences()
	if len(sequences) == 0 {
		return nil, err
	}
	l, err := s.db.readRelations("")
	for _, q := range sequences {
		described = append(described, l.describeSequence(q))
	}
	return described, err
}

var integerLimits = map[string]int64{"smallint": math.MaxInt16, "integer": math.MaxInt32, "bigint": math.MaxInt64}

func (l relationList) describeSequence(q *Sequence) engine.Sequence {
	described := engine.Sequence{Name: q.Name, Start: q.Start, Max: q.Max, Step: q.Step, Denied: !q.Movable}
	for _, u := range q.Users {
		name := u.TableName()
		if !slices.Contains(described.Tables, name) {
			described.Tables = append(described.Tables, name)
		}
		r := l.table(name)
		if r == nil || !u.Draws {
			continue
		}
		if a, _ := r.column(u.Column); a.SequenceOID == q.OID && a.isSerial() {
			described.Fills = append(described.Fills, engine.Filled{Table: name, Column: a.Name, Bounded: l.caps(r, a)})
			described.Max = min(described.Max, l.limitOf(r, a))
		}
	}
	return described
}

// isSerial reports whether the column is an integer that gets a sequence's numbers as they are.
func (a attribute) isSerial() bool {
	kind, _ := values.For(a.Type).Portable()
	return kind == portable.Integer && a.Sequence != ""
}

// limitOf returns the highest number that fits a column, and the smallints that refer to it. No
// other column that refers to it matters, since key blocks are meant to stay within 32 bits.
func (l relationList) limitOf(r *relation, a attribute) int64 {
	for _, child := range l {
		for _, c := range child.Constraints {
			if at := slices.Index(c.TargetKeys, a.Number); c.Target == r.OID && at >= 0 && child.attribute(c.Keys[at]).Type == "smallint" {
				return math.MaxInt16
			}
		}
	}
	if limit, known := integerLimits[a.Type]; known {
		return limit
	}
	return math.MaxInt64
}

// caps reports whether a table may refuse a row because a column's number is too high.
func (l relationList) caps(r *relation, a attribute) bool {
	takesTheRest := func(p *relation) bool { return p.Bound == "DEFAULT" || strings.HasSuffix(p.Bound, "(MAXVALUE)") }
	if slices.Contains(r.PartitionColumns, a.Number) && !strings.HasPrefix(r.PartitionKey, "HASH") &&
		!slices.ContainsFunc(l.partitions(r), takesTheRest) {
		return true
	}
	return slices.ContainsFunc(r.Constraints, func(c constraint) bool { return c.Kind == "c" && Dialect().Scan(c.SQL).MayCap(a.Name) })
}

// ExportSequences implements Export of [engine.Counters].
func (s *Schema) ExportSequences(dump engine.SchemaDump, names []string) (engine.SchemaDump, error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return findObject(dump.Objects, engine.Object{Kind: kindSequence, Name: name}).SQL != ""
	})
	if len(names) == 0 {
		return dump, nil
	}
	g, err := s.db.readDependencies()
	if err != nil {
		return dump, err
	}
	dump.Objects = slices.Clone(dump.Objects)
	add := func(p *prerequisite) {
		if !slices.ContainsFunc(dump.Objects, func(o engine.Object) bool { return o.Kind == p.Kind && o.Name == p.Name }) {
			dump.Objects = append(dump.Objects, engine.Object{Kind: p.Kind, Name: p.Name, SQL: p.SQL})
		}
	}
	for _, p := range g.prerequisites {
		if p.Kind != kindSequence || !slices.Contains(names, p.Name) {
			continue
		}
		for _, needed := range g.needs[p.objectAddress] {
			if schema := g.byAddress[needed]; schema != nil && schema.Kind == kindSchema {
				add(schema)
			}
		}
		add(p)
	}
	return dump, nil
}
