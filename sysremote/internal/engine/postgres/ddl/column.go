package ddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A declaration is what follows a column's name in a blueprint.
type declaration struct {
	// typeName is its type, and source its DEFAULT or GENERATED clause.
	typeName, collation, valueClause string
	notNull                          bool
}

func declarationOf(o engine.Object) (d declaration) {
	sql, required := strings.CutSuffix(o.SQL, notNull)
	sql, d.valueClause = cutAt(sql, "DEFAULT", "GENERATED")
	d.typeName, _ = cutAt(sql, "COLLATE")
	d.collation, d.notNull = sql[len(d.typeName):], required
	return d
}

func (d declaration) isGenerated() bool {
	return strings.HasPrefix(d.valueClause, "GENERATED ALWAYS AS (")
}
func (d declaration) isIdentity() bool {
	return strings.HasPrefix(d.valueClause, "GENERATED") && !d.isGenerated()
}
func (d declaration) usesSequence() bool {
	return d.isIdentity() || strings.HasPrefix(d.valueClause, "DEFAULT (nextval(")
}

func (d declaration) hasTypeOf(a attribute) bool {
	return d.typeName == a.Declared && strings.TrimPrefix(d.collation, " COLLATE ") == a.Collation
}

// eachColumn calls do for the columns of the last blueprint that the remote has, with the next one's word on each, which may be empty.
func (f *alterer) eachColumn(do func(r *relation, a attribute, was, now engine.Object) error) error {
	for _, o := range f.previous {
		if r := f.table(o.Table); o.Kind == kindColumn && r != nil && r.hasColumn(o.Name) {
			a, _ := r.column(o.Name)
			if err := do(r, a, o, findObject(f.objects, o)); err != nil {
				return err
			}
		}
	}
	return nil
}

// changesType reports whether a column is to get another type. One that the consolidated site has left alone keeps what it has here.
func (f *alterer) changesType(table string, a attribute) bool {
	t := f.alteredTable(table)
	at := t.Now.Column(a.Name)
	if at < 0 {
		return false
	}
	column := t.Now.Columns[at]
	o := engine.Object{Kind: kindColumn, Name: column.Name, Table: table}
	was, now := declarationOf(findObject(f.previous, o)), declarationOf(findObject(f.objects, o))
	if was.typeName == "" || now.typeName == "" || now.hasTypeOf(a) {
		return false
	}
	if f.fromOtherEngine() { // A portable type also depends on whether the rows were read for it.
		return t.Was.Columns[t.Was.Position(column.ID)].Type != column.Type && now.typeName != a.Type
	}
	return was.typeName != now.typeName || was.collation != now.collation || f.usesReplaced(now.typeName)
}

func (f *alterer) alterColumns() error {
	return f.eachColumn(func(r *relation, a attribute, former, next engine.Object) error {
		was, now, retyped := declarationOf(former), declarationOf(next), f.changesType(former.Table, a)
		if a.Generated != "" || next.SQL == "" || !retyped && was.valueClause == now.valueClause && was.notNull == now.notNull {
			return nil
		}
		c := columnChange{alterer: f, table: r, column: a, object: next, now: now, alter: "ALTER TABLE " + r.sql() + " ALTER " + portable.Quote(a.Name) + " "}
		// A column that counts keeps its own sequence, which is past the ids that are here.
		resourced := (retyped || was.valueClause != now.valueClause) && (a.Sequence == "" || !now.usesSequence())
		steps := []func() error{func() error { return f.schema.lock(r) }}
		if resourced {
			steps = append(steps, c.dropValueClause)
		}
		if retyped {
			steps = append(steps, c.dropBlockers, c.convert)
		}
		if now.notNull != was.notNull || resourced && now.isIdentity() {
			steps = append(steps, c.setNullable)
		}
		if resourced {
			steps = append(steps, c.setValueClause)
		}
		return inOrder(steps...)
	})
}

type columnChange struct {
	*alterer
	table  *relation
	column attribute
	object engine.Object
	now    declaration
	// alter starts a statement about it.
	alter string
}

func (c columnChange) dropValueClause() error {
	return c.mustRunAll(c.alter+"DROP IDENTITY IF EXISTS", c.alter+"DROP DEFAULT")
}

// dropBlockers lifts what the server does not carry over to another type by itself.
func (c columnChange) dropBlockers() error {
	for _, t := range c.table.Triggers {
		if condition, _ := cutAt(t.SQL, "EXECUTE"); namedIn(condition)(c.column.Name) {
			c.toRecreate = append(c.toRecreate, engine.Object{Kind: kindTrigger, Name: t.Name, Table: c.object.Table, SQL: t.SQL})
			if err := c.drop(c.table, kindTrigger, t.Name); err != nil {
				return err
			}
		}
	}
	err := c.dropForeignKeys(func(of *relation, k constraint) bool {
		return of == c.table && slices.Contains(k.Keys, c.column.Number) || k.Target == c.table.OID && slices.Contains(k.TargetKeys, c.column.Number)
	}, true)
	if err == nil && c.now.typeName == values.AnyType {
		err = c.createPrerequisite(anyTypeObject)
	}
	if err != nil {
		return err
	}
	return c.setAside(c.table, c.column.Number)
}

// convert takes the plainest way that the server allows. Where the consolidated site took another, its rows are on their way.
func (c columnChange) convert() error {
	name, cast := portable.Quote(c.column.Name), values.For(c.now.typeName).Cast()
	var why rejection
	var sql string
	for _, using := range []string{"", " USING " + name + "::" + cast, " USING " + name + "::text::" + cast} {
		var err error
		sql = c.alter + "TYPE " + c.now.typeName + c.now.collation + using
		if why, err = c.schema.try(sql); err != nil {
			return err
		}
		if why.text == "" && c.column.Sequence != "" && c.now.usesSequence() {
			_, err = c.schema.attempt("ALTER SEQUENCE " + c.column.Sequence + " AS " + c.now.typeName)
		}
		if why.text == "" {
			return err
		}
		if why.causedByRows() {
			break
		}
	}
	return cmp.Or(c.unfitRowsError(c.object.Table, why), why.asError(sql))
}

func (c columnChange) setNullable() error {
	if c.now.notNull || c.now.isIdentity() {
		return c.mustRun(c.object.Table, c.alter+"SET NOT NULL")
	}
	_, err := c.schema.attempt(c.alter + "DROP NOT NULL") // A key keeps it.
	return err
}

func (c columnChange) setValueClause() error {
	o := engine.Object{Kind: "default of the column", Name: c.object.Name, Table: c.object.Table}
	if c.now.usesSequence() {
		c.newColumns[c.object.Table] = append(c.newColumns[c.object.Table], c.column.Name)
	}
	switch {
	case c.now.valueClause == "":
		return nil
	case c.now.isIdentity():
		return c.runOptional(o, c.alter+"ADD "+c.now.valueClause)
	case c.now.usesSequence():
		// The builder makes no sequence for a column that is there.
		if refusal, err := c.schema.attempt(c.alter + "SET " + c.now.valueClause); refusal == "" {
			return err
		}
		return c.runOptional(o, c.alter+"ADD GENERATED BY DEFAULT AS IDENTITY")
	}
	return c.runOptional(o, c.alter+"SET "+c.now.valueClause)
}

// initialValue returns the constant that rows are to get in a new column without a default, or "".
func (f *alterer) initialValue(o engine.Object) string {
	if f == nil || f.alteredTable(o.Table).Now == nil {
		return ""
	}
	t, d := f.alteredTable(o.Table).Now, declarationOf(o)
	if at := t.Column(o.Name); at >= 0 && d.valueClause == "" {
		if v, ok := t.Columns[at].Filling(); ok {
			if text, err := values.For(d.typeName).ToText(nil, v); err == nil {
				return sqltoken.QuoteString(string(text))
			}
		}
	}
	return ""
}

// addColumn gives up NOT NULL where rows are waiting for their values.
func (b *builder) addColumn(r *relation, o engine.Object) error {
	if err := b.schema.lock(r); err != nil {
		return err
	}
	alter, name := "ALTER TABLE "+r.sql(), portable.Quote(o.Name)
	add := alter + " ADD COLUMN " + name + " "
	ways := []string{add + o.SQL, add + strings.TrimSuffix(o.SQL, notNull)}
	if filling := b.alterer.initialValue(o); filling != "" {
		ways = slices.Insert(ways, 0, add+o.SQL+" DEFAULT "+filling+"; "+alter+" ALTER "+name+" DROP DEFAULT")
	}
	var why rejection
	for _, sql := range slices.Compact(ways) {
		var err error
		if why, err = b.schema.try(sql); why.text == "" {
			return err
		}
	}
	return cmp.Or(b.alterer.unfitRowsError(o.Table, why),
		fmt.Errorf("the table %s cannot be given the column %s %s (%s)%s; add it by hand", r.catalogName(), name, o.SQL, why.text, b.firstFailure))
}
