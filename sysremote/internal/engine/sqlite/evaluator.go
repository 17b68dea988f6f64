package sqlite

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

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
func newEvaluator(db *database, s *dbschema.Table, table *catalog.Table, expression syntax.Tokens, asCondition bool) *evaluator {
	f := &evaluator{db: db}
	name := func(i int) string { return "c" + strconv.Itoa(i) }
	definitions, stored := []string{"id INTEGER PRIMARY KEY"}, []string{"id"}
	for _, i := range s.AddReferenced(nil, expression) {
		c := s.Columns[i]
		definition := name(i) + " " + c.Affinity.String() + syntax.Collate(c.Collation)
		if at := table.Column(c.Name); c.Generated != nil {
			definition += " AS " + s.Rewrite(c.Generated, name)
		} else if at >= 0 {
			f.inputs, stored = append(f.inputs, at), append(stored, name(i))
		} else {
			definition += " DEFAULT " + c.DefaultSQL()
		}
		definitions = append(definitions, definition)
	}
	value := s.Rewrite(expression, name)
	if asCondition {
		value = "(CASE WHEN " + value + " THEN 1 ELSE 0 END)"
	}
	body := syntax.Commas(definitions) + ", value AS " + value + " STORED"
	location := fmt.Sprintf("f%x", sha256.Sum256([]byte(body)))[:25]
	f.create = "CREATE TABLE " + location + " (" + body + ")"
	f.store = "REPLACE INTO " + location + " (" + syntax.Commas(stored) + ") VALUES (1" + strings.Repeat(", ?", len(f.inputs)) + ")"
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
