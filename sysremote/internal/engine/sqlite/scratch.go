package sqlite

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// scratch is a private, temporary database for evaluating expressions and for hash indexes. It cannot see
// the application's tables, and is not rolled back with them. Whatever is in it can be made again.
type scratch struct {
	db   *database
	conn *conn.Conn
	// evaluators holds those whose tables exist, and indexes counts the hash indexes.
	evaluators map[string]bool
	indexes    int
	// lookups and children hold each table's, by its name.
	lookups  map[string][]*lookup
	children map[string][]*childIndex
}

func (s *scratch) open() (*conn.Conn, error) {
	if c := s.conn; c != nil && c.InTransaction() {
		return c, nil
	}
	if s.conn != nil {
		// A full disk has ended the transaction, and all that was in it.
		s.forgetLookups()
		s.close()
	}
	c, err := conn.Open("", s.db.name, conn.Create, 0)
	if err != nil {
		return nil, err
	}
	err = c.Run("PRAGMA encoding = "+syntax.Text(s.db.conn.Encoding().String()),
		"PRAGMA temp_store = FILE", "PRAGMA cache_size = -8192", "BEGIN")
	if err != nil {
		c.Close()
		return nil, err
	}
	s.conn, s.evaluators = c, map[string]bool{}
	return c, nil
}

func (s *scratch) close() {
	if s.conn != nil {
		s.conn.Close()
	}
	s.conn, s.evaluators, s.indexes = nil, nil, 0
}

// An evaluator computes an expression over a row. The expression is a generated column in a scratch
// table of one row, so SQLite itself refuses subqueries and functions that are not deterministic.
type evaluator struct {
	db                   *database
	create, store, fetch string
	// inputs are the positions in a row of the values that store takes.
	inputs []int
	args   []change.Value
}

// newEvaluator makes the value 1 or 0 if asCondition is set.
func newEvaluator(db *database, s *tableSchema, table *catalog.Table, expression syntax.Tokens, asCondition bool) *evaluator {
	f := &evaluator{db: db}
	name := func(i int) string { return "c" + strconv.Itoa(i) }
	definitions, stored := []string{"id INTEGER PRIMARY KEY"}, []string{"id"}
	for _, i := range s.addReferenced(nil, expression) {
		c := s.columns[i]
		definition := name(i) + " " + c.affinity.String() + collate(c.collation)
		if at := table.Column(c.name); c.generated != nil {
			definition += " AS " + s.rewrite(c.generated, name)
		} else if at >= 0 {
			f.inputs, stored = append(f.inputs, at), append(stored, name(i))
		} else {
			definition += " DEFAULT " + c.defaultSQL()
		}
		definitions = append(definitions, definition)
	}
	value := s.rewrite(expression, name)
	if asCondition {
		value = "(CASE WHEN " + value + " THEN 1 ELSE 0 END)"
	}
	body := commas(definitions) + ", value AS " + value + " STORED"
	location := fmt.Sprintf("f%x", sha256.Sum256([]byte(body)))[:25]
	f.create = "CREATE TABLE " + location + " (" + body + ")"
	f.store = "REPLACE INTO " + location + " (" + commas(stored) + ") VALUES (1" + strings.Repeat(", ?", len(f.inputs)) + ")"
	f.fetch = "SELECT value FROM " + location
	return f
}

func (f *evaluator) prepare() (*conn.Conn, error) {
	c, err := f.db.scratch.open()
	if err != nil || f.db.scratch.evaluators[f.fetch] {
		return c, err
	}
	if err := c.Run(f.create); err != nil {
		return nil, err
	}
	f.db.scratch.evaluators[f.fetch] = true
	return c, nil
}

func (f *evaluator) value(row change.Row) (change.Value, error) {
	c, err := f.prepare()
	if err != nil {
		return change.Value{}, err
	}
	f.args = f.args[:0]
	for _, i := range f.inputs {
		f.args = append(f.args, row[i])
	}
	if _, err := c.Exec(f.store, f.args...); err != nil {
		return change.Value{}, err
	}
	return c.Value(f.fetch)
}
