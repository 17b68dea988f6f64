package sqlite

import (
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// counters keeps a key's counter in sqlite_sequence, and that of any other column in [capturesql.NumberTable].
type counters struct{ db *database }

func (db *database) Counters() engine.Counters { return counters{db} }

func (q counters) Describe() (bounded []engine.Sequence, err error) {
	ps, err := q.db.loadSchema()
	if err != nil {
		return nil, err
	}
	for _, o := range ps.OfKind(dbschema.KindTable) {
		s, err := ps.Table(o.Name)
		if err != nil {
			return nil, err
		}
		if s == nil || s.RowidAlias < 0 {
			continue
		}
		key := s.Columns[s.RowidAlias].Name
		if slices.ContainsFunc(s.Definition.All(), func(c syntax.Constraint) bool { return c.Is("CHECK") && c.Inside().MayCap(key) }) {
			bounded = append(bounded, engine.Sequence{
				Start: 1, Max: math.MaxInt64, Step: 1, Fills: []engine.Filled{{Table: s.Name, Column: key, Bounded: true}},
			})
		}
	}
	return bounded, nil
}

// Export adds nothing, since there are no sequences.
func (counters) Export(dump engine.SchemaDump, _ []string) (engine.SchemaDump, error) {
	return dump, nil
}

// schemaOf returns nil if this database has no such counter.
func (q counters) schemaOf(n catalog.TableCounter) (*dbschema.Table, error) {
	if n.Table == nil {
		return nil, nil
	}
	ps, err := q.db.loadSchema()
	if err != nil {
		return nil, err
	}
	s, err := ps.Table(n.Table.Name)
	if s == nil || n.IsKey() && s.RowidAlias < 0 || !n.IsKey() && !capturesql.IsNumbered(s, n) {
		return nil, err
	}
	return s, nil
}

// Prepare adds one word to the text of a key's table. AUTOINCREMENT changes nothing in how rows are stored.
func (q counters) Prepare(n catalog.TableCounter) error {
	schema, err := q.schemaOf(n)
	if schema == nil || !n.IsKey() || schema.Autoincrements {
		return err
	}
	sql, hasCounters := q.db.parsed.Find(schema.Name).SQL, q.db.parsed.Find(sequenceTable) != nil
	if !hasCounters {
		// Only SQLite may create that table, which it does along with the first that needs it.
		const seed = "main." + dbschema.Prefix + "sequence"
		if err := q.db.ddl.run("CREATE TABLE "+seed+" (id INTEGER PRIMARY KEY AUTOINCREMENT)", "DROP TABLE "+seed); err != nil {
			return err
		}
	}
	key, ofTable := schema.PrimaryKey()
	before := key.Body
	if ofTable {
		before = key.Inside()
	}
	at := before[len(before)-1].End()
	return q.db.ddl.redefine(schema.Name, sql[:at]+addedAutoincrement+sql[at:])
}

func (q counters) Read(list []catalog.TableCounter) ([]engine.Position, error) {
	if len(list) == 0 {
		return nil, nil
	}
	stored, err := q.keyCounters()
	if err != nil {
		return nil, err
	}
	positions := make([]engine.Position, len(list))
	for i, n := range list {
		s, err := q.schemaOf(n)
		at := engine.Position{Max: math.MaxInt64, Movable: true}
		switch {
		case s == nil:
			at.Movable = false
		case n.IsKey():
			// A counter never gives an id below 1.
			at.Last, err = highestRowid(q.db.conn, s)
			at.Last, at.Movable = max(at.Last, stored[s.Name], 0), s.Autoincrements
		default:
			at.Written = true
			at.Last, err = q.lastNumber(n)
		}
		if positions[i] = at; err != nil {
			return nil, err
		}
	}
	return positions, nil
}

// keyCounters returns all of sqlite_sequence, which has no index to find one table by.
func (q counters) keyCounters() (map[string]int64, error) {
	ps, err := q.db.loadSchema()
	if err != nil || ps.Find(sequenceTable) == nil {
		return nil, err
	}
	stored := map[string]int64{}
	return stored, q.db.conn.Query("SELECT name, CAST(seq AS INTEGER) FROM main."+sequenceTable, nil, func(r change.Row) error {
		stored[r[0].Bytes()] = r[1].Int()
		return nil
	})
}

func highestRowid(db *conn.Conn, s *dbschema.Table) (int64, error) {
	return db.Int("SELECT " + s.Rowid + " FROM " + s.OrderedSQL() + " ORDER BY 1 DESC LIMIT 1")
}

// highestID returns the number that a table's next id will follow.
func highestID(db *conn.Conn, s *dbschema.Table) (int64, error) {
	highest, err := highestRowid(db, s)
	if err != nil || !s.Autoincrements {
		return highest, err
	}
	counter, err := db.Int("SELECT CAST(seq AS INTEGER) FROM main.sqlite_sequence WHERE name = ?", change.String(s.Name))
	return max(highest, counter), err
}

func (q counters) Highest(n catalog.TableCounter, limit int64) (highest int64, found bool, err error) {
	s, err := q.schemaOf(n)
	if s == nil {
		return 0, false, err
	}
	column := syntax.Column(n.ColumnName())
	query := "SELECT CAST(max(" + column + ") AS INTEGER) FROM " + s.SQL() + " WHERE " + column + " <= ?"
	if n.Step < 0 && !n.IsKey() {
		query = "SELECT CAST(-min(" + column + ") AS INTEGER) FROM " + s.SQL() + " WHERE " + column + " BETWEEN -?1 AND 1e19"
	}
	row, err := q.db.conn.First(query, change.Int(limit))
	if row == nil {
		return 0, false, err
	}
	return row[0].Int(), row[0].Kind() == change.Integer, nil
}

func (q counters) Set(n catalog.TableCounter, last int64) error {
	if !n.IsKey() {
		return q.setLastNumber(n, last)
	}
	s, err := q.schemaOf(n)
	if err != nil {
		return err
	}
	if s == nil || !s.Autoincrements {
		return q.db.errorf("table %s has no counter to move; declare its key INTEGER PRIMARY KEY AUTOINCREMENT", n.Table.Name)
	}
	return q.raise(s, last)
}

func (q counters) raise(s *dbschema.Table, last int64) error {
	name, counter := change.String(s.Name), change.Int(last)
	const update = "UPDATE main.sqlite_sequence SET seq = ?2 WHERE name = ?1 AND coalesce(CAST(seq AS INTEGER), 0) < ?2"
	if _, err := q.db.conn.Exec(update, name, counter); err != nil {
		return err
	}
	_, err := q.db.conn.Exec("INSERT INTO main.sqlite_sequence SELECT ?1, ?2 "+
		"WHERE NOT EXISTS (SELECT 1 FROM main.sqlite_sequence WHERE name = ?1)", name, counter)
	return err
}

func (q counters) Draw(key catalog.TableCounter) (int64, error) {
	at, err := q.Read([]catalog.TableCounter{key})
	if err != nil {
		return 0, err
	}
	if at[0].Last == math.MaxInt64 {
		return 0, q.db.errorf("table %s has used up its ids", key.Table.Name)
	}
	return at[0].Last + 1, q.Set(key, at[0].Last+1)
}
