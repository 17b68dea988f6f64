package sqlite

import (
	"cmp"
	"fmt"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A labeller's labels are values as text, so that '7' and 7 have the same one.
type labeller struct {
	db *database
	comparison
	// column is the position of a bare column, which needs no SQL. If it is -1, value gives the row's value.
	column int
	value  func(change.Row) (change.Value, error)
}

func (r *rows) Label(sql string) (engine.Labeller, error) {
	l := &labeller{db: r.db, column: -1}
	s := r.model()
	tokens, err := s.parse(sql)
	if err != nil {
		return nil, r.unusable(sql, err)
	}
	if n := len(tokens); tokens.At(n - 2).Is("COLLATE") {
		l.collation, tokens = tokens[n-1].Name(), tokens[:n-2]
	}
	if refs := tokens.References(); len(refs) == 1 && (len(tokens) == 1 || len(tokens) == 3 && refs[0].Qualifier.IsName()) {
		if at := s.resolve(refs[0].Name()); at >= 0 {
			c := s.columns[at]
			l.affinity, l.collation, l.column = c.affinity, cmp.Or(l.collation, c.collation), r.table.Column(c.name)
		}
	}
	if !l.known() {
		return nil, r.unusable(sql, fmt.Errorf("there is no collation %s", l.collation))
	}
	if l.column < 0 {
		if l.value, err = r.compile(sql, false); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *labeller) Row(row change.Row) (label string, ok bool, err error) {
	var v change.Value
	if l.column >= 0 {
		v = row[l.column]
	} else if v, err = l.value(row); err != nil {
		return "", false, err
	}
	if v.Kind() <= change.Null {
		return "", false, nil
	}
	return l.label(v), true, nil
}

func (l *labeller) Value(value string) string { return l.label(change.String(value)) }

func (l *labeller) label(v change.Value) string {
	switch v = l.db.canonical(l.comparison, v); v.Kind() {
	case change.Text:
		return v.Bytes()
	case change.Blob:
		return "\x00" + v.String()
	default:
		return v.String()
	}
}
