package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// rowidKeyed returns the schema of a table whose key is its rowid, and an error for any other.
func (s schemaManager) rowidKeyed(table *catalog.Table) (*tableSchema, error) {
	r := s.db.rowsOf(table)
	if err := r.bind(); err != nil {
		return nil, err
	}
	if r.schema.rowidAlias < 0 {
		return nil, s.db.errorf("table %s does not pick its own ids; only a table with an INTEGER PRIMARY KEY does", table.Name)
	}
	return r.schema, nil
}

// primaryKey returns the constraint as written, and whether it belongs to the table rather than a column.
func (s *tableSchema) primaryKey() (key syntax.Constraint, ofTable bool) {
	all := s.definition.All()
	at := slices.IndexFunc(all, func(c syntax.Constraint) bool { return c.Is("PRIMARY") })
	return all[at], at >= len(all)-len(s.definition.Constraints)
}

// OwnSequence adds one word to the table's text. AUTOINCREMENT changes nothing in how rows are stored.
func (s schemaManager) OwnSequence(table *catalog.Table) error {
	schema, err := s.rowidKeyed(table)
	if err != nil || schema.autoincrements {
		return err
	}
	sql, hasCounters := s.db.parsed.find(schema.name).sql, s.db.parsed.find(sequenceTable) != nil
	if !hasCounters {
		// Only SQLite may create that table, which it does along with the first that needs it.
		const seed = "main." + prefix + "sequence"
		if err := s.db.ddl.run("CREATE TABLE "+seed+" (id INTEGER PRIMARY KEY AUTOINCREMENT)", "DROP TABLE "+seed); err != nil {
			return err
		}
	}
	key, ofTable := schema.primaryKey()
	before := key.Body
	if ofTable {
		before = key.Inside()
	}
	at := before[len(before)-1].End()
	return s.db.ddl.redefine(schema.name, sql[:at]+addedAutoincrement+sql[at:])
}

func (s schemaManager) Sequence(table *catalog.Table) (highest int64, movable bool, err error) {
	schema, err := s.rowidKeyed(table)
	if err != nil {
		return 0, false, err
	}
	highest, err = highestID(s.db.conn, schema)
	return highest, schema.autoincrements, err
}

// highestID returns the number that a table's next id will follow.
func highestID(db *conn.Conn, s *tableSchema) (int64, error) {
	highest, err := db.Int("SELECT " + s.rowid + " FROM " + s.orderedSQL() + " ORDER BY 1 DESC LIMIT 1")
	if err != nil || !s.autoincrements {
		return highest, err
	}
	counter, err := db.Int("SELECT CAST(seq AS INTEGER) FROM main.sqlite_sequence WHERE name = ?", change.String(s.name))
	return max(highest, counter), err
}

func (s schemaManager) SetSequence(table *catalog.Table, highest int64) error {
	schema, err := s.rowidKeyed(table)
	if err != nil {
		return err
	}
	if !schema.autoincrements {
		return s.db.errorf("table %s has no counter to move; declare its key AUTOINCREMENT", table.Name)
	}
	name, counter := change.String(schema.name), change.Int(highest)
	const update = "UPDATE main.sqlite_sequence SET seq = ?2 WHERE name = ?1 AND seq IS NOT ?2"
	if _, err := s.db.conn.Exec(update, name, counter); err != nil {
		return err
	}
	_, err = s.db.conn.Exec("INSERT INTO main.sqlite_sequence SELECT ?1, ?2 "+
		"WHERE NOT EXISTS (SELECT 1 FROM main.sqlite_sequence WHERE name = ?1)", name, counter)
	return err
}
