package ddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A declaration is what follows a column's name in a dump.
type declaration struct {
	// valueClause is its DEFAULT or GENERATED clause.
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

// eachColumn calls do for each column of the former dump that the remote has. If the new dump lacks it, now is zero.
func (alt *alterer) eachColumn(do func(r *relation, a attribute, was, now engine.Object) error) error {
	for _, o := range alt.previous {
		if r := alt.build.table(o.Table); o.Kind == kindColumn && r != nil && r.hasColumn(o.Name) {
			a, _ := r.column(o.Name)
			if err := do(r, a, o, findObject(alt.build.objects, o)); err != nil {
				return err
			}
		}
	}
	return nil
}

// changesType reports whether a column is to get another type.
// One that the consolidated site has left alone keeps what it has here.
func (alt *alterer) changesType(table string, a attribute) bool {
	t := alt.alteredTable(table)
	at := t.Now.Column(a.Name)
	if at < 0 {
		return false
	}
	column := t.Now.Columns[at]
	o := engine.Object{Kind: kindColumn, Name: column.Name, Table: table}
	was, now := declarationOf(findObject(alt.previous, o)), declarationOf(findObject(alt.build.objects, o))
	if was.typeName == "" || now.typeName == "" || now.hasTypeOf(a) {
		return false
	}
	if alt.fromOtherEngine() { // A portable type may differ only because one of the dumps was refined from the rows.
		return t.Was.Columns[t.Was.Position(column.ID)].Type != column.Type && now.typeName != a.Type
	}
	return was.typeName != now.typeName || was.collation != now.collation || alt.usesReplaced(now.typeName)
}

func (alt *alterer) alterColumns() error {
	return alt.eachColumn(func(r *relation, a attribute, former, next engine.Object) error {
		was, now, newType := declarationOf(former), declarationOf(next), alt.changesType(former.Table, a)
		if a.Generated != "" || next.SQL == "" || !newType && was.valueClause == now.valueClause && was.notNull == now.notNull {
			return nil
		}
		c := columnChange{alt: alt, build: alt.build, table: r, column: a, object: next, now: now}
		c.alter = "ALTER TABLE " + r.sql() + " ALTER " + portable.Quote(a.Name) + " "
		// A serial or identity column keeps its own sequence, which is already past the ids that are here.
		newValueClause := (newType || was.valueClause != now.valueClause) && (a.Sequence == "" || !now.usesSequence())
		steps := []func() error{func() error { return alt.build.lock(r) }}
		if newValueClause {
			steps = append(steps, c.dropValueClause)
		}
		if newType {
			steps = append(steps, c.dropBlockers, c.convert)
		}
		if now.notNull != was.notNull || newValueClause && now.isIdentity() {
			steps = append(steps, c.setNullable)
		}
		if newValueClause {
			steps = append(steps, c.setValueClause)
		}
		return inOrder(steps...)
	})
}

// A columnChange holds the steps that alter one column.
type columnChange struct {
	alt    *alterer
	build  *builder
	table  *relation
	column attribute
	object engine.Object
	now    declaration
	// alter is the start of each statement, up to the name of the column.
	alter string
}

func (c columnChange) dropValueClause() error {
	return c.alt.mustRunAll(c.alter+"DROP IDENTITY IF EXISTS", c.alter+"DROP DEFAULT")
}

// dropBlockers drops the triggers, foreign keys and views that keep the column from changing its type.
func (c columnChange) dropBlockers() error {
	for _, t := range c.table.Triggers {
		if condition, _ := cutAt(t.SQL, "EXECUTE"); namedIn(condition)(c.column.Name) {
			c.alt.toRecreate = append(c.alt.toRecreate,
				engine.Object{Kind: kindTrigger, Name: t.Name, Table: c.object.Table, SQL: t.SQL})
			if err := c.alt.drop(c.table, kindTrigger, t.Name); err != nil {
				return err
			}
		}
	}
	err := c.alt.dropForeignKeys(func(of *relation, k constraint) bool {
		isFromColumn := of == c.table && slices.Contains(k.Keys, c.column.Number)
		return isFromColumn || k.Target == c.table.OID && slices.Contains(k.TargetKeys, c.column.Number)
	}, true)
	if err == nil && c.now.typeName == values.AnyType {
		err = c.build.createPrerequisite(anyTypeObject)
	}
	if err != nil {
		return err
	}
	return dropDependentViews(c.alt, c.table, c.column.Number)
}

// convert changes the type with the simplest cast that the server accepts.
// If the consolidated site converted the values in another way, it sends them again.
func (c columnChange) convert() error {
	name, cast := portable.Quote(c.column.Name), values.For(c.now.typeName).Cast()
	var why *rejection
	var sql string
	for _, using := range []string{"", " USING " + name + "::" + cast, " USING " + name + "::text::" + cast} {
		var err error
		sql = c.alter + "TYPE " + c.now.typeName + c.now.collation + using
		if why, err = c.build.db.try(sql); err != nil {
			return err
		}
		if why == nil && c.column.Sequence != "" && c.now.usesSequence() {
			_, err = c.build.db.try("ALTER SEQUENCE " + c.column.Sequence + " AS " + c.now.typeName)
		}
		if why == nil {
			return err
		}
		if why.causedByRows() {
			break
		}
	}
	return cmp.Or(c.alt.unfitRowsError(c.object.Table, why), why.asError(sql))
}

func (c columnChange) setNullable() error {
	if c.now.notNull || c.now.isIdentity() {
		return c.alt.mustRun(c.object.Table, c.alter+"SET NOT NULL")
	}
	_, err := c.build.db.try(c.alter + "DROP NOT NULL") // This fails for a column of the primary key.
	return err
}

func (c columnChange) setValueClause() error {
	o := engine.Object{Kind: "default of the column", Name: c.object.Name, Table: c.object.Table}
	if c.now.usesSequence() {
		c.build.newColumns[c.object.Table] = append(c.build.newColumns[c.object.Table], c.column.Name)
	}
	switch {
	case c.now.valueClause == "":
		return nil
	case c.now.isIdentity():
		return c.build.runOptional(o, c.alter+"ADD "+c.now.valueClause)
	case c.now.usesSequence():
		// The builder makes no sequence for a column that is there.
		if why, err := c.build.db.try(c.alter + "SET " + c.now.valueClause); why == nil {
			return err
		}
		return c.build.runOptional(o, c.alter+"ADD GENERATED BY DEFAULT AS IDENTITY")
	}
	return c.build.runOptional(o, c.alter+"SET "+c.now.valueClause)
}

// initialValue returns the constant that rows are to get in a new column without a default, or "".
func (alt *alterer) initialValue(o engine.Object) string {
	if alt == nil || alt.alteredTable(o.Table).Now == nil {
		return ""
	}
	t, d := alt.alteredTable(o.Table).Now, declarationOf(o)
	if at := t.Column(o.Name); at >= 0 && d.valueClause == "" {
		if v, ok := t.Columns[at].Filling(); ok {
			if text, err := values.For(d.typeName).ToText(nil, v); err == nil {
				return sqltoken.QuoteString(string(text))
			}
		}
	}
	return ""
}

// addWithInitial returns what adds a column with the value that all rows are to have, which writes none of them; or "".
func (alt *alterer) addWithInitial(table string, o engine.Object) string {
	if alt == nil || alt.alteredTable(o.Table).Initial == nil {
		return ""
	}
	t, d := alt.alteredTable(o.Table), declarationOf(o)
	at := t.Now.Column(o.Name)
	if at < 0 || !t.Initial[at].Present() || d.isGenerated() || d.usesSequence() {
		return ""
	}
	value := "NULL"
	if v := t.Initial[at]; v.Kind() != change.Null {
		text, err := values.For(d.typeName).ToText(nil, v)
		if err != nil {
			return ""
		}
		value = sqltoken.QuoteString(string(text))
	}
	alter, name := "ALTER TABLE "+table, portable.Quote(o.Name)
	add := alter + " ADD COLUMN " + name + " " + d.typeName + d.collation + " DEFAULT " + value
	switch {
	case d.valueClause == "" && value == "NULL":
		return ""
	case d.valueClause == "":
		return add + "; " + alter + " ALTER " + name + " DROP DEFAULT"
	case d.notNull:
		add += notNull
	}
	return add + "; " + alter + " ALTER " + name + " SET " + d.valueClause
}

// addColumn leaves out NOT NULL if existing rows have no value yet. Theirs arrive after the schema.
func (b *builder) addColumn(r *relation, o engine.Object) error {
	if err := b.lock(r); err != nil {
		return err
	}
	alter, name := "ALTER TABLE "+r.sql(), portable.Quote(o.Name)
	add := alter + " ADD COLUMN " + name + " "
	ways := []string{add + o.SQL, add + strings.TrimSuffix(o.SQL, notNull)}
	if value := b.alterer.initialValue(o); value != "" {
		ways = slices.Insert(ways, 0, add+o.SQL+" DEFAULT "+value+"; "+alter+" ALTER "+name+" DROP DEFAULT")
	} else if sql := b.alterer.addWithInitial(r.sql(), o); sql != "" {
		ways = slices.Insert(ways, 0, sql)
	}
	var why *rejection
	for _, sql := range slices.Compact(ways) {
		var err error
		if why, err = b.db.try(sql); why == nil {
			return err
		}
	}
	return cmp.Or(b.alterer.unfitRowsError(o.Table, why),
		fmt.Errorf("the table %s cannot be given the column %s %s (%s)%s; add it by hand",
			r.catalogName(), name, o.SQL, why.text, b.firstFailure))
}
