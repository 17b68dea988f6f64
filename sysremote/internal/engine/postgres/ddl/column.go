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
	// kind is its type, and source its DEFAULT or GENERATED clause.
	kind, collation, source string
	notNull                 bool
}

func declarationOf(o engine.Object) (d declaration) {
	sql, required := strings.CutSuffix(o.SQL, notNull)
	sql, d.source = cutAt(sql, "DEFAULT", "GENERATED")
	d.kind, _ = cutAt(sql, "COLLATE")
	d.collation, d.notNull = sql[len(d.kind):], required
	return d
}

func (d declaration) generated() bool { return strings.HasPrefix(d.source, "GENERATED ALWAYS AS (") }
func (d declaration) identity() bool {
	return strings.HasPrefix(d.source, "GENERATED") && !d.generated()
}
func (d declaration) counts() bool {
	return d.identity() || strings.HasPrefix(d.source, "DEFAULT (nextval(")
}

func (d declaration) typeOf(a attribute) bool {
	return d.kind == a.Declared && strings.TrimPrefix(d.collation, " COLLATE ") == a.Collation
}

// eachColumn calls do for the columns of the last blueprint that the remote has, with the next one's word on each, which may be empty.
func (f *follower) eachColumn(do func(r *relation, a attribute, was, now engine.Object) error) error {
	for _, o := range f.former {
		if r := f.table(o.Table); o.Kind == kindColumn && r != nil && r.has(o.Name) {
			a, _ := r.column(o.Name)
			if err := do(r, a, o, like(f.objects, o)); err != nil {
				return err
			}
		}
	}
	return nil
}

// retypes reports whether a column is to get another type. One that the consolidated site has left alone keeps what it has here.
func (f *follower) retypes(table string, a attribute) bool {
	t := f.altered(table)
	at := t.Now.Column(a.Name)
	if at < 0 {
		return false
	}
	column := t.Now.Columns[at]
	o := engine.Object{Kind: kindColumn, Name: column.Name, Table: table}
	was, now := declarationOf(like(f.former, o)), declarationOf(like(f.objects, o))
	if was.kind == "" || now.kind == "" || now.typeOf(a) {
		return false
	}
	if f.foreign() { // A portable type also depends on whether the rows were read for it.
		return t.Was.Columns[t.Was.Position(column.ID)].Type != column.Type && now.kind != a.Type
	}
	return was.kind != now.kind || was.collation != now.collation || f.usesReplaced(now.kind)
}

func (f *follower) alterColumns() error {
	return f.eachColumn(func(r *relation, a attribute, former, next engine.Object) error {
		was, now, retyped := declarationOf(former), declarationOf(next), f.retypes(former.Table, a)
		if a.Generated != "" || next.SQL == "" || !retyped && was.source == now.source && was.notNull == now.notNull {
			return nil
		}
		c := alteredColumn{follower: f, r: r, a: a, o: next, now: now, alter: "ALTER TABLE " + r.sql() + " ALTER " + portable.Quote(a.Name) + " "}
		// A column that counts keeps its own sequence, which is past the ids that are here.
		resourced := (retyped || was.source != now.source) && (a.Sequence == "" || !now.counts())
		steps := []func() error{func() error { return f.s.lock(r) }}
		if resourced {
			steps = append(steps, c.dropSource)
		}
		if retyped {
			steps = append(steps, c.clearWay, c.convert)
		}
		if now.notNull != was.notNull || resourced && now.identity() {
			steps = append(steps, c.setNullable)
		}
		if resourced {
			steps = append(steps, c.setSource)
		}
		return inTurn(steps...)
	})
}

type alteredColumn struct {
	*follower
	r   *relation
	a   attribute
	o   engine.Object
	now declaration
	// alter starts a statement about it.
	alter string
}

func (c alteredColumn) dropSource() error {
	return c.doAll(c.alter+"DROP IDENTITY IF EXISTS", c.alter+"DROP DEFAULT")
}

// clearWay lifts what the server does not carry over to another type by itself.
func (c alteredColumn) clearWay() error {
	for _, t := range c.r.Triggers {
		if condition, _ := cutAt(t.SQL, "EXECUTE"); namedIn(condition)(c.a.Name) {
			c.lifted = append(c.lifted, engine.Object{Kind: kindTrigger, Name: t.Name, Table: c.o.Table, SQL: t.SQL})
			if err := c.drop(c.r, kindTrigger, t.Name); err != nil {
				return err
			}
		}
	}
	err := c.dropForeignKeys(func(of *relation, k constraint) bool {
		return of == c.r && slices.Contains(k.Keys, c.a.Number) || k.Target == c.r.OID && slices.Contains(k.TargetKeys, c.a.Number)
	}, true)
	if err == nil && c.now.kind == values.AnyType {
		err = c.makePart(anyTypeObject)
	}
	if err != nil {
		return err
	}
	return c.setAside(c.r, c.a.Number)
}

// convert takes the plainest way that the server allows. Where the consolidated site took another, its rows are on their way.
func (c alteredColumn) convert() error {
	name, cast := portable.Quote(c.a.Name), values.For(c.now.kind).Cast()
	var why refusal
	var sql string
	for _, using := range []string{"", " USING " + name + "::" + cast, " USING " + name + "::text::" + cast} {
		var err error
		sql = c.alter + "TYPE " + c.now.kind + c.now.collation + using
		if why, err = c.s.try(sql); err != nil {
			return err
		}
		if why.text == "" && c.a.Sequence != "" && c.now.counts() {
			_, err = c.s.attempt("ALTER SEQUENCE " + c.a.Sequence + " AS " + c.now.kind)
		}
		if why.text == "" {
			return err
		}
		if why.byRows() {
			break
		}
	}
	return cmp.Or(c.misfit(c.o.Table, why), why.of(sql))
}

func (c alteredColumn) setNullable() error {
	if c.now.notNull || c.now.identity() {
		return c.do(c.o.Table, c.alter+"SET NOT NULL")
	}
	_, err := c.s.attempt(c.alter + "DROP NOT NULL") // A key keeps it.
	return err
}

func (c alteredColumn) setSource() error {
	o := engine.Object{Kind: "default of the column", Name: c.o.Name, Table: c.o.Table}
	if c.now.counts() {
		c.fresh[c.o.Table] = append(c.fresh[c.o.Table], c.a.Name)
	}
	switch {
	case c.now.source == "":
		return nil
	case c.now.identity():
		return c.optional(o, c.alter+"ADD "+c.now.source)
	case c.now.counts():
		// The builder makes no sequence for a column that is there.
		if refusal, err := c.s.attempt(c.alter + "SET " + c.now.source); refusal == "" {
			return err
		}
		return c.optional(o, c.alter+"ADD GENERATED BY DEFAULT AS IDENTITY")
	}
	return c.optional(o, c.alter+"SET "+c.now.source)
}

// filling returns the constant that rows are to get in a new column without a default, or "".
func (f *follower) filling(o engine.Object) string {
	if f == nil || f.altered(o.Table).Now == nil {
		return ""
	}
	t, d := f.altered(o.Table).Now, declarationOf(o)
	if at := t.Column(o.Name); at >= 0 && d.source == "" {
		if v, ok := t.Columns[at].Filling(); ok {
			if text, err := values.For(d.kind).ToText(nil, v); err == nil {
				return sqltoken.QuoteString(string(text))
			}
		}
	}
	return ""
}

// addColumn gives up NOT NULL where rows are waiting for their values.
func (b *builder) addColumn(r *relation, o engine.Object) error {
	if err := b.s.lock(r); err != nil {
		return err
	}
	alter, name := "ALTER TABLE "+r.sql(), portable.Quote(o.Name)
	add := alter + " ADD COLUMN " + name + " "
	ways := []string{add + o.SQL, add + strings.TrimSuffix(o.SQL, notNull)}
	if filling := b.following.filling(o); filling != "" {
		ways = slices.Insert(ways, 0, add+o.SQL+" DEFAULT "+filling+"; "+alter+" ALTER "+name+" DROP DEFAULT")
	}
	var why refusal
	for _, sql := range slices.Compact(ways) {
		var err error
		if why, err = b.s.try(sql); why.text == "" {
			return err
		}
	}
	return cmp.Or(b.following.misfit(o.Table, why),
		fmt.Errorf("the table %s cannot be given the column %s %s (%s)%s; add it by hand", r.catalogName(), name, o.SQL, why.text, b.obstacle))
}
