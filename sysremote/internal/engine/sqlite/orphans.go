package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// orphanValues is how many values of a key one query looks for. Without an index on the key, each query is a scan.
const orphanValues = 64

func (r *rows) Orphans(key catalog.ForeignKey, among []change.Row) (int64, error) {
	if err := r.bind(); err != nil {
		return 0, err
	}
	parent, err := r.boundTo.Table(key.Table)
	if err != nil {
		return 0, err
	}
	columns := lists.Map(key.Columns, func(i int) string { return "c." + r.names[i] })
	count := "SELECT count(*) FROM " + r.schema.SQL() + " AS c WHERE " + strings.Join(columns, " IS NOT NULL AND ") + " IS NOT NULL"
	if parent != nil {
		// With +, the parent's affinity decides, as it does for SQLite's own check.
		count += " AND NOT EXISTS (" + parentSQL(parent, key, lists.Map(columns, func(c string) string { return "+" + c })) + ")"
	}
	if among == nil {
		return r.db.conn.Int(count)
	}
	missing, err := r.missingParents(parent, key, among)
	if err != nil || len(missing) == 0 {
		return 0, err
	}
	compared := lists.Map(key.Columns, func(i int) string { return "c." + r.schema.Comparable(r.names[i]) })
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

func parentSQL(parent *dbschema.Table, key catalog.ForeignKey, values []string) string {
	conditions := make([]string, len(values))
	for i, value := range values {
		conditions[i] = "p." + syntax.Quote(key.References[i]) + " = " + value
	}
	return "SELECT 1 FROM " + parent.SQL() + " AS p WHERE " + strings.Join(conditions, " AND ")
}

// missingParents returns, once each, those of the key's values that the parent lacks. The parent always has an index to ask.
func (r *rows) missingParents(parent *dbschema.Table, key catalog.ForeignKey, among []change.Row) ([]change.Row, error) {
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
