package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

var resolverParameters = []string{":old", ":local", ":remote"}

// A resolver serves any column, so the values' kinds decide the type that they are given as.
// It is the first of these that the expression works with.
var resolverTypes = map[change.Kind][]string{
	change.Integer: {"bigint", "numeric", "boolean", "text"},
	change.Real:    {"numeric", "double precision", "text"},
	change.Text:    {"text", "numeric", "jsonb", "timestamp with time zone", "text[]"},
	change.Blob:    {"bytea"},
}

// resolverSQL turns each of the three values into the name of a column, which resolveAs supplies.
func resolverSQL(sql string) (string, error) {
	tokens := ddl.Dialect().WithColonParameters().Scan(sql)
	if tokens.Has("SELECT", "TABLE") {
		return "", errors.New("it has a subquery, and may use only " + commas(resolverParameters))
	}
	var text strings.Builder
	done := 0
	for _, t := range tokens {
		if t.Kind != sqltoken.Parameter {
			continue
		}
		name := catalog.Fold(t.Text)
		if !slices.Contains(resolverParameters, name) {
			return "", fmt.Errorf("it names %s, and may use only %s", t.Text, commas(resolverParameters))
		}
		text.WriteString(sql[done:t.Offset] + " " + quote(name))
		done = t.End()
	}
	return text.String() + sql[done:], nil
}

// A resolver is an expression that has been found to work.
type resolver struct {
	db         *database
	expression string
	// unfit holds the types for which the server cannot prepare it.
	unfit map[string]error
}

func (r *rows) Resolver(sql string) (func(old, local, remote change.Value) (change.Value, error), error) {
	f := r.resolvers[sql]
	if f == nil {
		expression, failed := resolverSQL(sql)
		if f = (&resolver{db: r.db, expression: expression, unfit: map[string]error{}}); failed == nil {
			null := change.NullValue()
			types := slices.Concat(resolverTypes[change.Integer], resolverTypes[change.Text], resolverTypes[change.Blob])
			_, failed = f.resolve(nil, types, null, null, null)
		}
		if failed != nil {
			return nil, r.expressionError(sql, failed)
		}
		put(&r.resolvers, sql, f)
	}
	return func(old, local, remote change.Value) (change.Value, error) {
		kind := max(old.Kind(), local.Kind(), remote.Kind(), change.Integer)
		v, err := f.resolve(r.db.tx.batch, resolverTypes[kind], old, local, remote)
		if err != nil {
			return v, r.expressionError(sql, err)
		}
		return v, nil
	}, nil
}

// resolve returns the error of the first type, if none works.
func (f *resolver) resolve(b *batch, types []string, given ...change.Value) (result change.Value, first error) {
	for _, name := range types {
		err := f.unfit[name]
		if err == nil {
			result, err = f.resolveAs(b, name, given)
		}
		if err == nil || errors.Is(err, engine.ErrBusy) || errors.Is(err, engine.ErrNotFetched) {
			return result, err
		}
		if first == nil {
			first = err
		}
	}
	return result, first
}

func (f *resolver) resolveAs(b *batch, typeName string, given []change.Value) (change.Value, error) {
	d := params{layout: layoutOf(&catalog.Table{Columns: []catalog.Column{{Name: "of the conflict", Type: typeName}}})}
	var columns []string
	for i, v := range given {
		columns = append(columns, d.value(0, v)+" AS "+quote(resolverParameters[i]))
	}
	if d.err != nil {
		return change.Value{}, d.err
	}
	main := f.db.main
	st := statement{sql: "SELECT " + enclosed(f.expression) + " FROM (SELECT " + commas(columns) + ") given", args: d.args}
	// Money comes as text of the C locale, which no other could read.
	zone := main.locale.zoneOnly()
	found, done, err := b.recallIfPrepared(zone, st)
	if !done {
		err = main.withSavepoint(func() error {
			if _, err := main.prepare(st.sql); err != nil {
				if engine.AsConstraintError(anyAsConstraintError(err)) != nil {
					f.unfit[typeName] = err
				}
				return err
			}
			results, err := main.run(zone.around(st)...)
			if err == nil {
				found = results[len(results)/2].Rows
			}
			return err
		})
	}
	if err != nil {
		return change.Value{}, err
	}
	described, err := main.prepare(st.sql)
	if err != nil {
		return change.Value{}, err
	} else if len(found) != 1 || len(found[0]) != 1 {
		return change.Value{}, errors.New("it does not give one value")
	}
	return resolved(described.Fields[0], found[0][0]), nil
}

func resolved(field pgconn.FieldDescription, text []byte) change.Value {
	switch field.DataTypeOID {
	case pgtype.ByteaOID:
		return values.For("bytea").FromText(text)
	case pgtype.NumericOID:
		// A quotient is padded with zeros, which would make a number look like text.
		if strings.Contains(string(text), ".") {
			text = []byte(strings.TrimSuffix(strings.TrimRight(string(text), "0"), "."))
		}
		return values.For("numeric").FromText(text)
	}
	return resultOf(field, text)
}
