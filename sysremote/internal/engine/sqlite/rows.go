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

// rows is one table seen as an [engine.Rows].
type rows struct {
	*boundTable
	expressions
	finder rowFinder
	writer rowWriter
	batch  batchWriter
}

// A boundTable is a table of the catalog, matched with its columns in the database.
// It caches SQL text and not statements, so that the connection's cache stays bounded.
type boundTable struct {
	db    *database
	table *catalog.Table
	// boundTo is the state of the schema that the fields below were derived from.
	boundTo *dbschema.Schema
	schema  *dbschema.Table
	// stored holds the position in schema of each of the table's columns, and names their SQL.
	stored []int
	names  []string
	// byKey is the WHERE that takes the key's values.
	byKey string
	// sqlCache holds the statements made so far, by their purpose and columns.
	sqlCache map[string]string
	// compared is what comparisons returns.
	compared []dbschema.Comparison
	// references are the foreign keys that have been searched by.
	references []*reference
	// forDigest and tracking are what digested and tracker return.
	forDigest     *digestedTable
	tracking      *writeTracker
	trackingEpoch int

	mask []byte
	args []change.Value
}

const (
	maxCachedTables = 4096
	maxCachedSQL    = 256
)

func (db *database) rowsOf(table *catalog.Table) *rows {
	r := db.rows[table]
	if r == nil {
		if db.rows == nil || len(db.rows) >= maxCachedTables {
			db.rows = map[*catalog.Table]*rows{}
		}
		t := &boundTable{db: db, table: table}
		writer := rowWriter{t, rowFinder{t}}
		r = &rows{t, expressions{t}, writer.finder, writer, batchWriter{boundTable: t, writer: writer}}
		db.rows[table] = r
	}
	return r
}

// bind matches the table with the database's current schema.
func (t *boundTable) bind() error {
	ps, err := t.db.loadSchema()
	if err != nil || ps == t.boundTo && len(t.stored) == len(t.table.Columns) {
		return err
	}
	s, err := ps.Table(t.table.Name)
	if err != nil {
		return err
	}
	if s == nil {
		return t.db.errorf("table %s is gone; create it again, or rename it back", t.table.Name)
	}
	stored := lists.Map(t.table.Columns, func(c catalog.Column) int { return s.Column(c.Name) })
	if at := slices.Index(stored, -1); at >= 0 {
		return t.db.errorf("table %s has lost its column %s; add it again, or rename it back", t.table.Name, t.table.Columns[at].Name)
	}
	t.boundTo, t.schema, t.stored, t.sqlCache, t.compared = ps, s, stored, map[string]string{}, nil
	t.references, t.forDigest, t.tracking = nil, nil, nil
	t.names = lists.Map(t.table.Columns, func(c catalog.Column) string { return syntax.Column(c.Name) })
	t.byKey = strings.Join(lists.Map(t.table.Key, func(i int) string { return s.EqualsSQL(t.table.Columns[i].Name) }), " AND ")
	return nil
}

// cachedSQL returns the statement for one purpose and the columns present in row. It calls write only the first time.
func (t *boundTable) cachedSQL(purpose string, row change.Row, write func() string) string {
	t.mask = appendMask(append(t.mask[:0], purpose...), row)
	sql, ok := t.sqlCache[string(t.mask)]
	if !ok {
		if len(t.sqlCache) >= maxCachedSQL {
			clear(t.sqlCache)
		}
		sql = write()
		t.sqlCache[string(t.mask)] = sql
	}
	return sql
}

// appendMask adds a byte for each column that says whether it is present.
func appendMask(mask []byte, row change.Row) []byte {
	for i := range row {
		mask = append(mask, min(byte(row[i].Kind()), 1))
	}
	return mask
}

func appendPresent(args []change.Value, row change.Row) []change.Value {
	for i := range row {
		if row[i].Present() {
			args = append(args, row[i])
		}
	}
	return args
}

// present returns the SQL for the columns that are present in row.
func (t *boundTable) present(row change.Row) []string {
	var names []string
	for i, v := range row {
		if v.Present() {
			names = append(names, t.names[i])
		}
	}
	return names
}

func (t *boundTable) selectAll() string {
	return "SELECT " + syntax.Commas(t.names) + " FROM " + t.schema.SQL()
}

// keyed reports whether an identity is a key, rather than a whole value.
func (t *boundTable) keyed(identity change.Row) bool {
	return t.table.Keyed(identity) && !slices.ContainsFunc(t.table.Key, func(i int) bool { return !identity[i].Present() })
}

func (t *boundTable) appendKey(args []change.Value, row change.Row) []change.Value {
	for _, i := range t.table.Key {
		args = append(args, row[i])
	}
	return args
}

func (r *rows) Find(identity change.Row) (change.Row, int64, error) { return r.finder.find(identity) }

func (r *rows) FindOne(identity change.Row) (change.Row, error) {
	if err := r.bind(); err != nil {
		return nil, err
	}
	if r.keyed(identity) || r.schema.Rowid == "" {
		row, _, err := r.finder.find(identity)
		return row, err
	}
	rowid, found, err := r.finder.searchOne(identity)
	if !found || err != nil {
		return nil, err
	}
	return r.byRowid(rowid)
}

func (f rowFinder) find(identity change.Row) (change.Row, int64, error) {
	if err := f.bind(); err != nil {
		return nil, 0, err
	}
	if f.keyed(identity) {
		f.args = f.appendKey(f.args[:0], identity)
		row, err := f.db.conn.First(f.cachedSQL("find", nil, func() string { return f.selectAll() + " WHERE " + f.byKey }), f.args...)
		if row == nil {
			return nil, 0, err
		}
		return row, 1, nil
	}
	var first change.Row
	var count int64
	err := f.search(identity, func(_ int64, row change.Row) bool {
		if count++; first == nil {
			first = slices.Clone(row)
		}
		return true
	})
	return first, count, err
}

func (t *boundTable) byRowid(rowid int64) (change.Row, error) {
	sql := t.cachedSQL("by rowid", nil, func() string { return t.selectAll() + " WHERE " + t.schema.Rowid + " = ?" })
	return t.db.conn.First(sql, change.Int(rowid))
}
