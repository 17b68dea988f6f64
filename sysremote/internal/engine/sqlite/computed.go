package sqlite

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// Index entries and stored generated columns are computed by whichever SQLite writes the row. If the agent's computes
// another value than the application's, the application finds the file malformed. What is known to differ makes a
// table unfit. The rest is compared with what the application has stored, before a row is sent to any other site.

// A computed is an index or a stored generated column.
type computed struct {
	// what names it for a person, and remedy says how to be rid of it.
	what, remedy string
	// expressions are its own, and those of the generated columns that it reads.
	expressions []syntax.Tokens
	// differs is a condition on the row "a": what is stored for it is not what this SQLite computes.
	differs string
}

// computedOf returns those of a table that have expressions.
func (ps *parsedSchema) computedOf(s *tableSchema) (all []computed, err error) {
	if s.virtual {
		return nil, nil
	}
	indexes, err := ps.conn.All("SELECT name FROM pragma_index_list(?, 'main') ORDER BY name", change.String(s.name))
	if err != nil {
		return nil, err
	}
	for _, index := range indexes {
		u, err := ps.readUnique(index[0].Bytes())
		if err != nil {
			return nil, err
		}
		if !s.plain(u) {
			all = append(all, s.computedIndex(index[0].Bytes(), u))
		}
	}
	stored, err := ps.conn.All("SELECT cid FROM pragma_table_xinfo(?, 'main') WHERE hidden = 3", change.String(s.name))
	for _, row := range stored {
		at, a := int(row[0].Int()), s.columnsOf("a")
		all = append(all, computed{
			what: "its stored column " + s.columns[at].name, remedy: "make that column VIRTUAL",
			expressions: s.generatorsOf(s.addWithSources(nil, at)),
			differs:     a(at) + " COLLATE BINARY IS NOT +" + s.rewrite(s.columns[at].generated, a),
		})
	}
	return all, err
}

func (s *tableSchema) computedIndex(name string, u uniqueIndex) computed {
	c := computed{what: "its index " + name, remedy: "drop that index", expressions: []syntax.Tokens{u.where}}
	a, b, read := s.columnsOf("a"), s.columnsOf("b"), s.addReferenced(nil, u.where)
	var entry []string
	for _, t := range u.terms {
		c.expressions, read = append(c.expressions, t.expression), s.addReferenced(s.addWithSources(read, t.column), t.expression)
		entry = append(entry, t.sql(s, b)+" IS "+t.sql(s, a)+collate(t.collation))
	}
	c.expressions = append(c.expressions, s.generatorsOf(read)...)
	if s.rowid != "" {
		entry = append(entry, "b."+s.rowid+" = a."+s.rowid)
	} else {
		for _, t := range s.key().terms {
			entry = append(entry, b(t.column)+" = "+a(t.column)+collate(t.collation))
		}
	}
	belongs := "1"
	if len(u.where) > 0 {
		// SQLite takes a partial index's condition for true of its entries, so this also finds one too many.
		belongs, entry = "(CASE WHEN "+s.rewrite(u.where, a)+" THEN 1 ELSE 0 END)", append(entry, s.rewrite(u.where, b))
	}
	c.differs = fmt.Sprintf("%s <> EXISTS (SELECT 1 FROM %s AS b INDEXED BY %s WHERE %s)",
		belongs, s.sql(), syntax.Quote(name), strings.Join(entry, " AND "))
	return c
}

func (s *tableSchema) columnsOf(alias string) func(column int) string {
	return func(column int) string { return alias + "." + syntax.Column(s.columns[column].name) }
}

func (s *tableSchema) generatorsOf(columns []int) []syntax.Tokens {
	return mapped(columns, func(i int) syntax.Tokens { return s.columns[i].generated })
}

func (c computed) mayVary() bool { return slices.ContainsFunc(c.expressions, syntax.MayVary) }

// unstablePart names what in it differs between versions of SQLite, or returns "".
func (c computed) unstablePart(s *tableSchema) string {
	isReal := func(name string) bool {
		return s.column(name) >= 0 && s.columns[s.column(name)].affinity == realAffinity
	}
	for _, expression := range c.expressions {
		if part := syntax.Unstable(expression, isReal); part != "" {
			return part
		}
	}
	return ""
}

func (c computed) whyUnstable(s *tableSchema) string {
	if part := c.unstablePart(s); part != "" {
		return fmt.Sprintf("%s uses %s, which versions of SQLite compute differently (%s)", c.what, part, c.remedy)
	}
	return ""
}

// unstablePartOfIndex is unstablePart for an index that is yet to be made.
func unstablePartOfIndex(db *database, sql string) (string, error) {
	ps, err := db.loadSchema()
	if err != nil {
		return "", err
	}
	index := syntax.ParseIndex(sql)
	s, err := ps.table(index.Table)
	if s == nil {
		return "", err
	}
	terms := mapped(index.Terms, func(term syntax.Tokens) indexTerm { return indexTerm{column: -1, expression: term} })
	return s.computedIndex("", uniqueIndex{terms: terms, where: index.Where}).unstablePart(s), nil
}

// differsIn looks at the rows that a clause picks.
func (c computed) differsIn(db *conn.Conn, s *tableSchema, clause string, args ...change.Value) (bool, error) {
	row, err := db.First("SELECT 1 FROM "+s.sql()+" AS a "+clause+" AND "+c.differs+" LIMIT 1", args...)
	if _, rejected := conn.Rejected(err); rejected {
		return true, nil // The application has computed what this SQLite cannot.
	}
	return row != nil, err
}

const everyRow = "NOT INDEXED WHERE 1"

// whyMiscomputed names all that the agent would not compute as the application does, or returns "".
func (ps *parsedSchema) whyMiscomputed(s *tableSchema) (string, error) {
	all, err := ps.computedOf(s)
	var reasons []string
	for _, c := range all {
		if reason := c.whyUnstable(s); reason != "" {
			reasons = append(reasons, reason)
		} else if !c.mayVary() {
			continue
		} else if differs, err := c.differsIn(ps.conn, s, everyRow); err != nil {
			return "", err
		} else if differs {
			reasons = append(reasons, fmt.Sprintf("%s holds values that dbremote's SQLite computes differently (%s)", c.what, c.remedy))
		}
	}
	return strings.Join(reasons, ", and "), err
}

// whyUnstableIn is whyMiscomputed for several tables, without a look at their rows.
func (ps *parsedSchema) whyUnstableIn(tables []string) (string, error) {
	for _, name := range tables {
		s, err := ps.table(name)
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
				return "it writes " + s.name + ", and " + reason, nil
			}
		}
	}
	return "", nil
}

// Miscomputed costs a lookup for each waiting row of a table that has something to compare.
func (c *capture) Miscomputed() (found bool, err error) {
	if c.comparedAt == c.db.dataVersion {
		return false, nil
	}
	watched, err := c.mayVary()
	if err != nil {
		return false, err
	}
	if len(watched) > 0 {
		r := c.newReader()
		r.admit = func(id change.TableID, _, after change.Row) (_ bool, err error) {
			if after == nil || found || watched[id] == nil {
				return false, nil
			}
			rows, all := c.db.rowsOf(r.tables[id].Table), watched[id]
			if err := rows.bind(); err != nil {
				return false, err
			}
			clause, args := everyRow, []change.Value(nil)
			if rows.keyed(after) {
				clause, args = "WHERE "+rows.byKey, rows.appendKey(nil, after)
			} else {
				delete(watched, id)
			}
			for i := 0; i < len(all) && !found && err == nil; i++ {
				found, err = all[i].differsIn(c.db.conn, rows.schema, clause, args...)
			}
			return false, err
		}
		_, err = r.run(math.MaxInt64)
	}
	if err = c.unlessMissing(err); err == nil && !found {
		c.comparedAt = c.db.dataVersion
	}
	return found, err
}

// mayVary returns what is to be compared in each captured table, or nothing if no change waits.
func (c *capture) mayVary() (map[change.TableID][]computed, error) {
	if waiting, err := c.Waiting(); waiting == 0 {
		return nil, err
	}
	ps, err := c.db.loadSchema()
	if err != nil {
		return nil, err
	}
	watched := map[change.TableID][]computed{}
	for _, table := range c.tables {
		s, err := ps.table(table.Name)
		if s != nil && !s.varyingKnown {
			var all []computed
			all, err = ps.computedOf(s)
			s.varying, s.varyingKnown = filtered(all, computed.mayVary), err == nil
		}
		if err != nil {
			return nil, err
		}
		if s != nil && len(s.varying) > 0 {
			watched[table.ID] = s.varying
		}
	}
	return watched, nil
}
