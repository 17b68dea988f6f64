package ddl

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// TargetTable is [engine.Targets.Table].
func (s *Schema) TargetTable(name string) (*engine.TargetTable, error) {
	schema, bare := splitName(name)
	found, err := s.db.queryText(`SELECT coalesce((SELECT format('%I.%I', nspname, relname) FROM pg_class c
		JOIN pg_namespace n ON n.oid = relnamespace
		WHERE lower(nspname) = lower($1) AND lower(relname) = lower($2) ORDER BY c.oid LIMIT 1), '')`, schema, bare)
	if err != nil || found == "" {
		return nil, err
	}
	l, err := s.db.readRelations(found)
	if err != nil {
		return nil, err
	}
	r := l.table(name)
	if r == nil {
		return nil, &engine.ConstraintError{Reason: "the name is that of a view, a partition or the like, not of a table"}
	}
	t := &engine.TargetTable{Table: l.describe(r), Stored: func(_ int, v change.Value) change.Value { return v }}
	for _, c := range t.Columns {
		kind, _ := values.For(c.Type).Portable()
		t.Types = append(t.Types, kind)
	}
	for _, x := range r.Indexes {
		if x.Plain && r.allStored(x.Keys) {
			index := engine.Index{Unique: x.Unique}
			for _, name := range r.names(x.Keys) {
				index.Columns = append(index.Columns, t.Column(name))
			}
			t.Indexes = append(t.Indexes, index)
		}
	}
	return t, nil
}

// TargetType is [engine.Targets.Type].
func (s *Schema) TargetType(t engine.SourceType) (string, error) {
	if t.Engine == engineName {
		if oid, err := s.db.lookUp(kindType, t.Declared); oid != 0 || err != nil {
			return t.Declared, err
		}
	}
	if name, known := typeNames[t.Portable]; known && t.Portable != portable.Any {
		return name, nil
	}
	oid, err := s.db.lookUp(kindType, values.AnyType)
	if oid == 0 && err == nil {
		err = s.db.exec(anyTypeObject.SQL)
	}
	return values.AnyType, err
}

// BareName returns how SQL names a table without its schema.
func BareName(table string) string {
	_, name := splitName(table)
	return portable.Quote(name)
}

// A Routine is a procedure or a function.
type Routine struct {
	// Name is SQL.
	Name                string
	Procedure, Callable bool
	Parameters          []RoutineParameter
}

// A RoutineParameter has a Mode as in pg_proc.
type RoutineParameter struct{ Name, Type, Mode string }

// Result returns the position of the parameter that holds a target's result, or -1.
func (r Routine) Result() int {
	return slices.IndexFunc(r.Parameters, func(p RoutineParameter) bool { return catalog.SameName(p.Name, engine.ProcedureResult) })
}

// Routines returns those of a name, in any letter case.
func (s *Schema) Routines(name string) (routines []Routine, err error) {
	schema, bare := splitName(name)
	err = s.db.withQualifiedNames(func() error {
		routines, err = queryRows[Routine](s.db, routinesSQL, schema, bare)
		return err
	})
	return routines, err
}

const routinesSQL = `SELECT format('%I.%I', nspname, proname) AS name, prokind = 'p' AS procedure,
		has_function_privilege(p.oid, 'EXECUTE') AND has_schema_privilege(n.oid, 'USAGE') AS callable,
		(SELECT json_agg(json_build_object('name', coalesce(nullif(proargnames[place], ''), '$' || place), 'type',
			format_type(id, -1),
				'mode', coalesce(proargmodes[place], 'i')) ORDER BY place)
			FROM unnest(coalesce(proallargtypes, proargtypes::oid[])) WITH ORDINALITY given(id, place)) AS parameters
		FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE lower(nspname) = lower($1)
			AND lower(proname) = lower($2) ORDER BY p.oid`
