package dbschema

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// Index entries and stored generated columns are computed by whichever SQLite writes the row. If the agent's computes
// another value than the application's, the application finds the file malformed. What is known to differ makes a
// table unfit. The rest is compared with what the application has stored, before a row is sent to any other site.

// A Computed is an index or a stored generated column.
type Computed struct {
	// what names it for a person, and remedy says how to be rid of it.
	what, remedy string
	// expressions are its own, and those of the generated columns that it reads.
	expressions []syntax.Tokens
	// differs is a condition on the row "a": what is stored for it is not what this SQLite computes.
	differs string
}

// computedOf returns those of a table that have expressions.
func (ps *Schema) computedOf(s *Table) (all []Computed, err error) {
	if s.Virtual {
		return nil, nil
	}
	indexes, err := ps.Conn.All("SELECT name FROM pragma_index_list(?, 'main') ORDER BY name", change.String(s.Name))
	if err != nil {
		return nil, err
	}
	for _, index := range indexes {
		u, err := ps.readUnique(index[0].Bytes())
		if err != nil {
			return nil, err
		}
		if !s.IsPlain(u) {
			all = append(all, s.computedIndex(index[0].Bytes(), u))
		}
	}
	stored, err := ps.Conn.All("SELECT cid FROM pragma_table_xinfo(?, 'main') WHERE hidden = 3", change.String(s.Name))
	for _, row := range stored {
		at, a := int(row[0].Int()), s.columnsOf("a")
		all = append(all, Computed{
			what: "its stored column " + s.Columns[at].Name, remedy: "make that column VIRTUAL",
			expressions: s.generatorsOf(s.AddWithSources(nil, at)),
			differs:     a(at) + " COLLATE BINARY IS NOT +" + s.Rewrite(s.Columns[at].Generated, a),
		})
	}
	return all, err
}

func (s *Table) computedIndex(name string, u UniqueIndex) Computed {
	c := Computed{what: "its index " + name, remedy: "drop that index", expressions: []syntax.Tokens{u.Where}}
	a, b, read := s.columnsOf("a"), s.columnsOf("b"), s.AddReferenced(nil, u.Where)
	var entry []string
	for _, t := range u.Terms {
		c.expressions, read = append(c.expressions, t.Expression), s.AddReferenced(s.AddWithSources(read, t.Column), t.Expression)
		entry = append(entry, t.SQL(s, b)+" IS "+t.SQL(s, a)+syntax.Collate(t.Collation))
	}
	c.expressions = append(c.expressions, s.generatorsOf(read)...)
	if s.Rowid != "" {
		entry = append(entry, "b."+s.Rowid+" = a."+s.Rowid)
	} else {
		for _, t := range s.Key().Terms {
			entry = append(entry, b(t.Column)+" = "+a(t.Column)+syntax.Collate(t.Collation))
		}
	}
	belongs := "1"
	if len(u.Where) > 0 {
		// SQLite takes a partial index's condition for true of its entries, so this also finds one too many.
		belongs, entry = "(CASE WHEN "+s.Rewrite(u.Where, a)+" THEN 1 ELSE 0 END)", append(entry, s.Rewrite(u.Where, b))
	}
	c.differs = fmt.Sprintf("%s <> EXISTS (SELECT 1 FROM %s AS b INDEXED BY %s WHERE %s)",
		belongs, s.SQL(), syntax.Quote(name), strings.Join(entry, " AND "))
	return c
}

func (s *Table) columnsOf(alias string) func(column int) string {
	return func(column int) string { return alias + "." + syntax.Column(s.Columns[column].Name) }
}

func (s *Table) generatorsOf(columns []int) []syntax.Tokens {
	return lists.Map(columns, func(i int) syntax.Tokens { return s.Columns[i].Generated })
}

func (c Computed) mayVary() bool { return slices.ContainsFunc(c.expressions, syntax.MayVary) }

// unstablePart names what in it differs between versions of SQLite, or returns "".
func (c Computed) unstablePart(s *Table) string {
	isReal := func(name string) bool {
		return s.Column(name) >= 0 && s.Columns[s.Column(name)].Affinity == RealAffinity
	}
	for _, expression := range c.expressions {
		if part := syntax.Unstable(expression, isReal); part != "" {
			return part
		}
	}
	return ""
}

func (c Computed) whyUnstable(s *Table) string {
	if part := c.unstablePart(s); part != "" {
		return fmt.Sprintf("%s uses %s, which versions of SQLite compute differently (%s)", c.what, part, c.remedy)
	}
	return ""
}

// UnstablePartOfIndex names what differs between versions of SQLite in an index that is yet to be made, or returns "".
func (ps *Schema) UnstablePartOfIndex(sql string) (string, error) {
	index := syntax.ParseIndex(sql)
	s, err := ps.Table(index.Table)
	if s == nil {
		return "", err
	}
	terms := lists.Map(index.Terms, func(term syntax.Tokens) IndexTerm { return IndexTerm{Column: -1, Expression: term} })
	return s.computedIndex("", UniqueIndex{Terms: terms, Where: index.Where}).unstablePart(s), nil
}

// Varying returns those of a table's indexes and stored columns that the application may compute otherwise.
func (ps *Schema) Varying(table string) ([]Computed, error) {
	s, err := ps.Table(table)
	if s == nil {
		return nil, err
	}
	if !s.varyingKnown {
		all, err := ps.computedOf(s)
		if err != nil {
			return nil, err
		}
		s.varying, s.varyingKnown = lists.Filter(all, Computed.mayVary), true
	}
	return s.varying, nil
}

// DiffersIn looks at the rows that a clause picks.
func (c Computed) DiffersIn(db *conn.Conn, s *Table, clause string, args ...change.Value) (bool, error) {
	row, err := db.First("SELECT 1 FROM "+s.SQL()+" AS a "+clause+" AND "+c.differs+" LIMIT 1", args...)
	if _, rejected := conn.Rejected(err); rejected {
		return true, nil // The application has computed what this SQLite cannot.
	}
	return row != nil, err
}

// EveryRow is the clause for [Computed.DiffersIn] that picks all rows.
const EveryRow = "NOT INDEXED WHERE 1"

// whyMiscomputed names all that the agent would not compute as the application does, or returns "".
func (ps *Schema) whyMiscomputed(s *Table) (string, error) {
	all, err := ps.computedOf(s)
	var reasons []string
	for _, c := range all {
		if reason := c.whyUnstable(s); reason != "" {
			reasons = append(reasons, reason)
		} else if !c.mayVary() {
			continue
		} else if differs, err := c.DiffersIn(ps.Conn, s, EveryRow); err != nil {
			return "", err
		} else if differs {
			reasons = append(reasons, fmt.Sprintf("%s holds values that dbremote's SQLite computes differently (%s)", c.what, c.remedy))
		}
	}
	return strings.Join(reasons, ", and "), err
}

// WhyUnstableIn is whyMiscomputed for several tables, without a look at their rows.
func (ps *Schema) WhyUnstableIn(tables []string) (string, error) {
	for _, name := range tables {
		s, err := ps.Table(name)
		if err != nil {
			return "", err
		} else if s == nil {
			continue
		}
		all, err := ps.computedOf(s)
		if err != nil {
			return "", err
		}
		for _, c := range all {
			if reason := c.whyUnstable(s); reason != "" {
				return "it writes " + s.Name + ", and " + reason, nil
			}
		}
	}
	return "", nil
}
