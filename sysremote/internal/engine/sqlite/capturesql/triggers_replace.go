package capturesql

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A clashQuery finds the one stored row, called r in its SQL, that an incoming row would clash with in one unique constraint.
type clashQuery struct {
	match string
	// positions are those in an image that decide the clash, and incoming is the SQL for the incoming row's values there.
	positions []int
	incoming  []string
}

// logReplaceable returns the statements that log the rows which REPLACE would
// delete, and conditions of which one holds if there is any such row.
func (r *triggerBuilder) logReplaceable(update bool) (guards []string, body string) {
	if r.table.ReplaceAudited && len(r.schema.Uniques) == 1 && !r.schema.HasOnConflict && !r.schema.HiddenRowid() {
		return nil, ""
	}
	for _, p := range r.clashQueries(update) {
		if update {
			p.match += " AND NOT (" + r.isOld() + ")"
		}
		positions := syntax.Text(strings.Join(lists.Map(p.positions, strconv.Itoa), " "))
		guards = append(guards, "EXISTS (SELECT 1 FROM "+syntax.Quote(r.schema.Name)+" AS r WHERE "+p.match+")")
		body += r.log(r.tag(MayBeReplaced), r.selectStored(p.match), slices.Concat([]string{positions}, r.image("r"), p.incoming))
	}
	return guards, body
}

func (r *triggerBuilder) clashQueries(update bool) []clashQuery {
	var queries []clashQuery
	for _, u := range r.schema.Uniques {
		depends := r.schema.UniqueColumns(u)
		p := clashQuery{match: r.clashCondition(u, update),
			positions: r.schema.Positions(depends, r.table), incoming: lists.Map(depends, r.incoming)}
		if at := slices.Index(depends, r.schema.RowidAlias); at >= 0 && !r.schema.IsPlain(u) {
			p.incoming[at] = r.predicted(r.schema.RowidAlias, update)
		}
		if !slices.Contains(p.positions, -1) {
			queries = append(queries, p)
		}
	}
	if r.schema.HiddenRowid() {
		// The rowid alone would decide it, but VACUUM may give that to another row later.
		p := clashQuery{match: "r." + r.schema.Rowid + " = new." + r.schema.Rowid, incoming: r.incomingImage()}
		for i := range p.incoming {
			p.positions = append(p.positions, i)
		}
		queries = append(queries, p)
	}
	// By position first, so that a renamed column leaves the order as it is.
	slices.SortFunc(queries, func(a, b clashQuery) int {
		return cmp.Or(slices.Compare(a.positions, b.positions), strings.Compare(a.match, b.match))
	})
	return queries
}

// clashCondition returns the condition that r and the incoming row cannot both be in u.
func (r *triggerBuilder) clashCondition(u dbschema.UniqueIndex, update bool) string {
	stored := func(i int) string { return r.field("r", i) }
	operand := func(i int) string { return r.operand(i, update) }
	var conditions []string
	for _, t := range u.Terms {
		value := t.SQL(r.schema, operand)
		if r.schema.IsPlain(u) {
			value = r.incoming(t.Column)
		} else if t.Column >= 0 {
			value = r.predicted(t.Column, update)
		}
		conditions = append(conditions, t.SQL(r.schema, stored)+" = "+value+syntax.Collate(t.Collation))
	}
	if len(u.Where) > 0 {
		conditions = append(conditions, r.schema.Rewrite(u.Where, stored), r.schema.Rewrite(u.Where, operand))
	}
	return strings.Join(conditions, " AND ")
}

// predicted is incoming for a column that an index's expression reads. A BEFORE trigger sees -1 for an
// id that is yet to be picked, and generated columns computed from that, so this guesses the id. A
// wrong guess deletes nothing, since the reader waits for a row with the guessed values.
func (r *triggerBuilder) predicted(column int, update bool) string {
	c := r.schema.Columns[column]
	unsettled := func(i int) bool { return r.getsDefault(i) || i == r.schema.RowidAlias && !update }
	switch {
	case column == r.schema.RowidAlias && !update:
		return fmt.Sprintf("coalesce(nullif(%s, -1), (SELECT max(%s) + 1 FROM %s AS r), 1)",
			r.field("new", column), r.field("r", column), syntax.Quote(r.schema.Name))
	case slices.ContainsFunc(r.schema.AddReferenced(nil, c.Generated), unsettled):
		return r.schema.Rewrite(c.Generated, func(i int) string { return r.operand(i, update) })
	default:
		return r.incoming(column)
	}
}

// operand is predicted with the column's affinity and collation, as in an index's own
// expression. new.x has no affinity, but a compound subquery has that of its last SELECT.
func (r *triggerBuilder) operand(column int, update bool) string {
	return fmt.Sprintf("((SELECT %s UNION ALL SELECT %s FROM %s AS r WHERE 0)%s)",
		r.predicted(column, update), r.field("r", column), syntax.Quote(r.schema.Name), syntax.Collate(r.schema.Columns[column].Collation))
}

// isOld returns the condition that r is the row being updated.
func (r *triggerBuilder) isOld() string {
	if r.schema.HiddenRowid() {
		return "r." + r.schema.Rowid + " = old." + r.schema.Rowid
	}
	conditions := lists.Map(r.schema.Key().Terms, func(t dbschema.IndexTerm) string {
		return r.field("r", t.Column) + " = " + r.field("old", t.Column) + syntax.Collate(t.Collation)
	})
	return cmp.Or(strings.Join(conditions, " AND "), "0")
}

// updateOfClause limits the BEFORE UPDATE trigger to the columns that can clash or cascade.
// SQLite matches it with the names in SET, so it lists every name of the rowid.
func (r *triggerBuilder) updateOfClause() string {
	columns := slices.Clone(r.cascading)
	for _, u := range r.schema.Uniques {
		columns = append(columns, r.schema.UniqueColumns(u)...)
	}
	slices.Sort(columns)
	names := lists.Map(slices.Compact(columns), func(i int) string { return syntax.Quote(r.schema.Columns[i].Name) })
	if !r.schema.WithoutRowid {
		names = append(names, dbschema.RowidNames...)
	}
	return " OF " + syntax.Commas(names)
}
