package sqlite

import (
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (r *rows) UniqueConflicts(row change.Row) ([]engine.UniqueConflict, error) {
	return r.finder.uniqueConflicts(row)
}

func (f rowFinder) uniqueConflicts(row change.Row) ([]engine.UniqueConflict, error) {
	if err := f.bind(); err != nil {
		return nil, err
	}
	row = f.withDefaults(row)
	var conflicts []engine.UniqueConflict
	for i, u := range f.schema.Uniques {
		values, err := f.indexEntry(u, row)
		if err != nil {
			return nil, err
		}
		if values == nil {
			continue
		}
		sql := f.cachedSQL("conflict"+strconv.Itoa(i), nil, func() string { return f.conflictSQL(u) })
		conflict, err := f.db.conn.First(sql, values...)
		if err != nil {
			return nil, err
		}
		if conflict != nil {
			columns := slices.DeleteFunc(f.schema.Positions(f.schema.UniqueColumns(u), f.table), func(i int) bool { return i < 0 })
			conflicts = append(conflicts, engine.UniqueConflict{Row: conflict, Unique: catalog.Unique{Columns: columns}})
		}
	}
	return conflicts, nil
}

// withDefaults fills in absent columns. A default that only the application can compute counts as NULL.
func (t *boundTable) withDefaults(row change.Row) change.Row {
	if row.Whole() {
		return row
	}
	row = slices.Clone(row)
	for i, v := range row {
		if v.Present() {
			continue
		}
		row[i] = change.NullValue()
		if c := t.schema.Columns[t.stored[i]]; c.DeclaredDefault != "" && t.stored[i] != t.schema.RowidAlias {
			row[i], _ = t.db.conn.Value("SELECT " + c.DefaultSQL())
		}
	}
	return row
}

// indexEntry returns what a whole row would have in a unique index, or nil if it would not be in it.
func (f rowFinder) indexEntry(u dbschema.UniqueIndex, row change.Row) ([]change.Value, error) {
	if len(u.Where) > 0 {
		if in, err := f.evaluate(u.Where, true, row); err != nil || in.Int() == 0 {
			return nil, err
		}
	}
	values := make([]change.Value, len(u.Terms))
	for i, t := range u.Terms {
		if at := slices.Index(f.stored, t.Column); at >= 0 {
			values[i] = row[at]
			continue
		}
		expression := t.Expression
		if t.Column >= 0 {
			expression = syntax.Scan(syntax.Column(f.schema.Columns[t.Column].Name))
		}
		var err error
		if values[i], err = f.evaluate(expression, false, row); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// evaluate gives NULL where the expression fails: the table will refuse that row whatever else it holds.
func (f rowFinder) evaluate(expression syntax.Tokens, asCondition bool, row change.Row) (change.Value, error) {
	v, err := newEvaluator(f.db, f.schema, f.table, expression, asCondition).value(row)
	if _, rejected := conn.Rejected(err); rejected {
		return change.NullValue(), nil
	}
	return v, err
}

func (f rowFinder) conflictSQL(u dbschema.UniqueIndex) string {
	name := func(i int) string { return syntax.Column(f.schema.Columns[i].Name) }
	conditions := lists.Map(u.Terms, func(t dbschema.IndexTerm) string { return t.SQL(f.schema, name) + " = ?" + syntax.Collate(t.Collation) })
	if len(u.Where) > 0 {
		conditions = append(conditions, f.schema.Rewrite(u.Where, name))
	}
	return f.selectAll() + " WHERE " + strings.Join(conditions, " AND ")
}
