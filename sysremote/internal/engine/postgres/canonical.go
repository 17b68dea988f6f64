package postgres

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// usualTime leaves out 24:00, which the server makes the next day, and fractions that it rounds to microseconds.
const usualTime = `([01]\d|2[0-3]):\d\d:\d\d(\.\d{0,5}[1-9])?`

// usualForms match the values that the server would write back as they are, so that it need not be asked.
var usualForms = map[string]*regexp.Regexp{
	"uuid":                        regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`),
	"date":                        regexp.MustCompile(`^\d{4}-\d\d-\d\d$`),
	"timestamp without time zone": regexp.MustCompile(`^\d{4}-\d\d-\d\d ` + usualTime + `$`),
	"timestamp with time zone":    regexp.MustCompile(`^\d{4}-\d\d-\d\d ` + usualTime + `\+00:00$`),
}

// Canonical leaves a value alone that the column cannot hold, as it equals no other.
func (r *rows) Canonical(column int, v change.Value) change.Value {
	if v.Kind() <= change.Null {
		return v
	}
	codec := r.codecs[column]
	text, err := codec.ToText([]byte{}, v)
	if err != nil {
		return v
	}
	switch kind := codec.Cast(); {
	case r.table.Columns[column].Nondeterministic:
	case kind == "bpchar":
		return change.String(strings.TrimRight(string(text), " "))
	case kind == "citext" || strings.HasSuffix(kind, ".citext"):
		return change.String(strings.ToLower(string(text)))
	case kind == "text", kind == "character varying", kind == "bytea":
		return codec.FromText(text)
	case v.Kind() == change.Integer && slices.Contains(integerTypes, kind),
		usualForms[kind] != nil && usualForms[kind].MatchString(v.Bytes()):
		return v
	}
	// If the connection has failed, the transaction's next step tells.
	canonical, _ := r.canonical.get(v.Append(strconv.AppendInt(nil, int64(column), 10)), func() (change.Value, error) {
		if err := r.replaceLostTypes(); err != nil {
			return v, err
		}
		if r.table.Columns[column].Nondeterministic {
			return collationKey(r, column, v)
		}
		d := params{layout: r.layout}
		sql := d.value(column, v)
		switch codec.Cast() {
		case "numeric":
			sql = "trim_scale(" + sql + ")"
		case "real", "double precision":
			sql += " + '0'" // This makes -0 into 0.
		case "interval":
			sql = "justify_interval(" + sql + ")"
		}
		found, err := d.ask(r.db, "SELECT "+sql)
		if err != nil {
			return v, ignoreConstraintError(err)
		}
		return codec.FromText(found[0][0]), nil
	})
	return canonical
}

// Compare orders by their encoding the values that the server cannot compare.
func (r *rows) Compare(column int, a, b change.Value) int {
	if a.Kind() == change.Integer && b.Kind() == change.Integer {
		return cmp.Compare(a.Int(), b.Int())
	}
	cast := r.codecs[column].Cast()
	isNumber := cast == "numeric" || cast == "real" || cast == "double precision"
	x, knowsX := r.codecs[column].Stored(a)
	y, knowsY := r.codecs[column].Stored(b)
	if isNumber && knowsX && knowsY && x.Kind() == change.Real && y.Kind() == change.Real {
		return cmp.Compare(x.Float(), y.Float())
	}
	if usual := usualForms[cast]; usual != nil && usual.MatchString(a.Bytes()) && usual.MatchString(b.Bytes()) {
		return strings.Compare(a.Bytes(), b.Bytes())
	}
	d := params{layout: r.layout}
	sql := "SELECT (a > b)::int - (a < b)::int FROM (SELECT " + d.stored(column, a) + " AS a, " + d.stored(column, b) + " AS b) given"
	order := strings.Compare(string(a.Append(nil)), string(b.Append(nil)))
	if found, done, err := r.db.tx.batch.recallIfPrepared(locale{}, statement{sql: sql, args: d.args}); done && d.err == nil {
		if err == nil {
			order = int(number(found[0][0]))
		}
		return order
	}
	_ = r.db.main.withSavepoint(func() error {
		found, err := d.run(r.db.main, sql)
		if err == nil {
			order = int(number(found[0][0]))
		}
		return err
	})
	return order
}
