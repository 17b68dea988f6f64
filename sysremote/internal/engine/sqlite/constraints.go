package sqlite

import (
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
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
	for i, u := range f.schema.uniques {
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
			columns := slices.DeleteFunc(f.schema.positions(f.schema.uniqueColumns(u), f.table), func(i int) bool { return i < 0 })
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
		if c := t.schema.columns[t.stored[i]]; c.declaredDefault != "" && t.stored[i] != t.schema.rowidAlias {
			row[i], _ = t.db.conn.Value("SELECT " + c.defaultSQL())
		}
	}
	return row
}

// indexEntry returns what a whole row would have in a unique index, or nil if it would not be in it.
func (f rowFinder) indexEntry(u uniqueIndex, row change.Row) ([]change.Value, error) {
	if len(u.where) > 0 {
		if in, err := f.evaluate(u.where, true, row); err != nil || in.Int() == 0 {
			return nil, err
		}
	}
	values := make([]change.Value, len(u.terms))
	for i, t := range u.terms {
		if at := slices.Index(f.stored, t.column); at >= 0 {
			values[i] = row[at]
			continue
		}
		expression := t.expression
		if t.column >= 0 {
			expression = syntax.Scan(syntax.Column(f.schema.columns[t.column].name))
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

func (f rowFinder) conflictSQL(u uniqueIndex) string {
	name := func(i int) string { return syntax.Column(f.schema.columns[i].name) }
	conditions := mapped(u.terms, func(t indexTerm) string { return t.sql(f.schema, name) + " = ?" + collate(t.collation) })
	if len(u.where) > 0 {
		conditions = append(conditions, f.schema.rewrite(u.where, name))
	}
	return f.selectAll() + " WHERE " + strings.Join(conditions, " AND ")
}

// orphanValues is how many values of a key one query looks for. Without an index on the key, each query is a scan.
const orphanValues = 64

func (r *rows) Orphans(key catalog.ForeignKey, among []change.Row) (int64, error) {
	if err := r.bind(); err != nil {
		return 0, err
	}
	parent, err := r.boundTo.table(key.Table)
	if err != nil {
		return 0, err
	}
	columns := mapped(key.Columns, func(i int) string { return "c." + r.names[i] })
	count := "SELECT count(*) FROM " + r.schema.sql() + " AS c WHERE " + strings.Join(columns, " IS NOT NULL AND ") + " IS NOT NULL"
	if parent != nil {
		// With +, the parent's affinity decides, as it does for SQLite's own check.
		count += " AND NOT EXISTS (" + parentSQL(parent, key, mapped(columns, func(c string) string { return "+" + c })) + ")"
	}
	if among == nil {
		return r.db.conn.Int(count)
	}
	missing, err := r.missingParents(parent, key, among)
	if err != nil || len(missing) == 0 {
		return 0, err
	}
	compared := mapped(key.Columns, func(i int) string { return "c." + r.schema.comparable(r.names[i]) })
	one := "(" + strings.Join(compared, " = ? AND ") + " = ?)"
	count += " AND (" + one + strings.Repeat(" OR "+one, orphanValues-1) + ")"
	var total int64
	for part := range slices.Chunk(missing, orphanValues) {
		args := make([]change.Value, orphanValues*len(columns))
		copy(args, slices.Concat(part...))
		n, err := r.db.conn.Int(count, args...)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

func parentSQL(parent *tableSchema, key catalog.ForeignKey, values []string) string {
	conditions := make([]string, len(values))
	for i, value := range values {
		conditions[i] = "p." + syntax.Quote(key.References[i]) + " = " + value
	}
	return "SELECT 1 FROM " + parent.sql() + " AS p WHERE " + strings.Join(conditions, " AND ")
}

// missingParents returns, once each, those of the key's values that the parent lacks. The parent always has an index to ask.
func (r *rows) missingParents(parent *tableSchema, key catalog.ForeignKey, among []change.Row) ([]change.Row, error) {
	var missing []change.Row
	var find string
	if parent != nil {
		find = parentSQL(parent, key, slices.Repeat([]string{"?"}, len(key.Columns)))
	}
	seen := map[string]bool{}
	for _, values := range among {
		var canonical []byte
		for i, v := range values {
			canonical = r.Canonical(key.Columns[i], v).Append(canonical)
		}
		if seen[string(canonical)] || slices.Contains(values, change.NullValue()) {
			continue
		}
		seen[string(canonical)] = true
		if parent != nil {
			if row, err := r.db.conn.First(find, values...); err != nil {
				return nil, err
			} else if row != nil {
				continue
			}
		}
		missing = append(missing, values)
	}
	return missing, nil
}
