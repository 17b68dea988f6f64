package sqlite

import (
	"cmp"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
)

// comparisons returns the comparison of each of the table's columns.
func (e expressions) comparisons() []dbschema.Comparison {
	if len(e.compared) != len(e.table.Columns) {
		s := e.currentSchema()
		e.compared = lists.Map(e.table.Columns, func(c catalog.Column) dbschema.Comparison { return s.Columns[s.Column(c.Name)].Comparison })
	}
	return e.compared
}

func (e expressions) Canonical(column int, v change.Value) change.Value {
	return dbschema.Canonical(e.db.conn, e.comparisons()[column], v)
}

func (e expressions) Compare(column int, a, b change.Value) int {
	c := e.comparisons()[column]
	a, b = dbschema.Canonical(e.db.conn, c, a), dbschema.Canonical(e.db.conn, c, b)
	switch x, y := a.Kind(), b.Kind(); {
	case x == change.Integer && y == change.Real:
		return compareMixed(a.Int(), b.Float())
	case x == change.Real && y == change.Integer:
		return -compareMixed(b.Int(), a.Float())
	case x != y:
		return cmp.Compare(x, y)
	case x == change.Integer:
		return cmp.Compare(a.Int(), b.Int())
	case x == change.Real:
		return cmp.Compare(a.Float(), b.Float())
	case x == change.Text && !c.Collates("NOCASE") && !c.Collates("RTRIM"):
		encoding := e.db.conn.Encoding()
		return strings.Compare(encoding.Encode(a.Bytes()), encoding.Encode(b.Bytes()))
	default:
		return strings.Compare(a.Bytes(), b.Bytes())
	}
}

// compareMixed compares an integer with a real that is equal to no integer. As floats they are equal only at 2⁶³.
func compareMixed(n int64, f float64) int {
	if float64(n) <= f {
		return -1
	}
	return 1
}

var forms = map[dbschema.Affinity]engine.Form{
	dbschema.NoAffinity: engine.AsGiven, dbschema.TextAffinity: engine.AsText,
	dbschema.NumericAffinity: engine.AsNumber, dbschema.IntegerAffinity: engine.AsNumber, dbschema.RealAffinity: engine.AsDouble,
}

func (r *rows) Form(column int) (engine.Form, error) {
	if err := r.bind(); err != nil {
		return engine.AsUnknown, err
	}
	return forms[r.schema.Columns[r.stored[column]].Affinity], nil
}
