package postgres

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A labeller's labels are canonical values of the expression's type.
type labeller struct {
	// result is a table whose one column has that type.
	result *rows
	// column is the position of a bare column, which needs no SQL. If it is -1, expression gives the row's value.
	column     int
	expression *rowExpression
}

func (r *rows) Label(sql string) (engine.Labeller, error) {
	l := &labeller{column: -1}
	if tokens := ddl.Dialect().Scan(sql); len(tokens) == 1 && tokens[0].IsName() {
		name := tokens[0].Name()
		if tokens[0].Kind == sqltoken.Word {
			name = catalog.Fold(name)
		}
		l.column = slices.IndexFunc(r.table.Columns, func(c catalog.Column) bool { return c.Name == name && !c.Computed })
	}
	var column catalog.Column
	var err error
	if l.column >= 0 {
		column = r.table.Columns[l.column]
	} else if l.expression, err = r.compile(sql, enclosed(sql)); err == nil {
		column.Type, err = r.db.main.value("SELECT format_type($1, -1)", oidText(l.expression.result.DataTypeOID))
		if err == nil {
			err = l.expression.describeCollation(&column)
		}
	}
	if err != nil {
		return nil, err
	}
	l.result = r.db.rows(&catalog.Table{Name: r.table.Name, Columns: []catalog.Column{column}})
	return l, nil
}

func (l *labeller) Row(row change.Row) (label string, ok bool, err error) {
	var v change.Value
	if l.column >= 0 {
		v = row[l.column]
	} else if text, err := l.expression.value(row); err != nil {
		return "", false, err
	} else {
		v = l.result.codecs[0].FromText(text)
	}
	if v.Kind() <= change.Null {
		return "", false, nil
	}
	return l.result.Canonical(0, v).String(), true, nil
}

func (l *labeller) Value(value string) string {
	return l.result.Canonical(0, change.String(value)).String()
}
