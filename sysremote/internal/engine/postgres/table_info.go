package postgres

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// A layout is what the catalog alone says of how to write a table's SQL.
type layout struct {
	table  *catalog.Table
	name   string
	names  []string
	codecs []values.Codec
	// converted are the positions of the columns whose text the statement's settings would change.
	converted []int
}

func layoutOf(table *catalog.Table) layout {
	return layout{
		table: table, name: ddl.QuotedName(table), codecs: codecsOf(table),
		names: mapped(table.Columns, func(c catalog.Column) string { return quote(c.Name) }),
	}
}

func codecsOf(table *catalog.Table) []values.Codec {
	return mapped(table.Columns, func(c catalog.Column) values.Codec { return values.For(c.Type) })
}

// checkedLayout is layoutOf for values that are to be stored. Its codecs also know what the application's types are made of.
func (db *database) checkedLayout(table *catalog.Table) (layout, error) {
	types, err := ddl.New(db.main.conn).UserTypes(table.Columns)
	l := layoutOf(table)
	l.codecs = mapped(table.Columns, func(c catalog.Column) values.Codec { return types.For(c.Type) })
	return l, db.server.explain(err)
}

// A tableInfo adds to a layout what the server says of the table.
type tableInfo struct {
	layout
	ddl.Facts
	// writing is the layout for statements that write it, which run with the database's own settings.
	writing layout
	// unjudged are the foreign keys from and to it that the engine must judge.
	unjudged []unjudgedKey
	// only names the table without those that inherit from it.
	only    string
	uniques []uniqueIndex
	// equalities are the operators of the columns that a bare = may not compare.
	equalities map[string]string
	// replicaTriggers is set if a trigger fires on replicated changes too.
	replicaTriggers bool
	// checked is set if more than its type and NOT NULL may refuse a value, and checksReadTables if a check may read other rows.
	checked, checksReadTables bool
	// uniqueColumns are the positions of those that some unique index depends on.
	uniqueColumns []int
	// computations is what computedColumns returns, once that is needed.
	computations []*rowExpression
	// references are the foreign keys that have been searched by.
	references []*reference
	// batchSize is how many changes Apply tries at once. It shrinks after a failure.
	batchSize int
}

// partsSQL selects the table whose oid is $1, and its partitions at all levels.
const partsSQL = "SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid)"

const writeFactsSQL = `WITH part(id) AS (` + partsSQL + `)
	SELECT EXISTS (SELECT FROM pg_trigger WHERE tgenabled IN ('A', 'R') AND NOT starts_with(tgname, $2) AND tgrelid IN (TABLE part)),
		EXISTS (SELECT FROM pg_constraint c JOIN pg_depend ON classid = 'pg_constraint'::regclass AND objid = c.oid
			JOIN pg_proc p ON refclassid = 'pg_proc'::regclass AND refobjid = p.oid WHERE conrelid IN (TABLE part) AND provolatile <> 'i'),
		EXISTS (SELECT FROM pg_constraint WHERE conrelid = $1::oid AND contype = 'c')
			OR EXISTS (SELECT FROM pg_index WHERE indrelid = $1::oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL))
			OR EXISTS (SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = $1::oid AND typtype = 'd')`

func (db *database) tableInfo(table *catalog.Table) (*tableInfo, error) {
	if s := db.tableInfos[table]; s != nil && len(s.names) == len(table.Columns) {
		return s, nil
	}
	facts, err := ddl.New(db.main.conn).Facts(table)
	if errors.Is(err, ddl.ErrNoTable) {
		return nil, db.server.newError(nil, err, "table "+table.Name+" is gone; create it again, or rename it back")
	} else if err != nil {
		return nil, db.server.explain(err)
	}
	s := &tableInfo{Facts: facts, batchSize: maxBatch}
	if s.layout, err = db.checkedLayout(table); err != nil {
		return nil, err
	}
	if s.only = s.name; !s.Partitioned {
		s.only = "ONLY " + s.name
	}
	found, err := db.main.query(writeFactsSQL, oidText(s.OID), ourName)
	if err != nil {
		return nil, err
	}
	if s.writing, err = db.inspect().layoutInLocale(s.layout); err != nil {
		return nil, err
	}
	if s.ForeignKeys && !table.Inherited {
		if s.unjudged, err = db.inspect().unjudgedKeys(s.OID); err != nil {
			return nil, err
		}
	}
	if s.equalities, err = db.inspect().equalities(s.OID); err != nil {
		return nil, err
	}
	if s.uniques, err = db.inspect().uniqueIndexes(s.OID); err != nil {
		return nil, err
	}
	for _, u := range s.uniques {
		s.uniqueColumns = append(s.uniqueColumns, s.dependencies(u.Uses)...)
	}
	s.replicaTriggers, s.checksReadTables = found[0][0] == sqlTrue, found[0][1] == sqlTrue
	s.checked, db.tableInfos[table] = found[0][2] == sqlTrue || s.Partitioned || len(s.Generated) > 0, s
	return s, nil
}

// hasSideEffects reports whether a write to the table would set off something of the application's.
func (s *tableInfo) hasSideEffects() bool { return s.Triggers || s.Rules || s.ForeignKeys }

// positions returns where the table has those of the named columns that rows hold.
func (l layout) positions(names []string) (positions []int) {
	for i, c := range l.table.Columns {
		if slices.Contains(names, c.Name) && !c.Computed {
			positions = append(positions, i)
		}
	}
	return positions
}

// deferrableKey reports whether two rows may have the same key until the commit.
func (s *tableInfo) deferrableKey() bool {
	return slices.ContainsFunc(s.uniques, func(u uniqueIndex) bool {
		return u.Deferrable && !u.Exclusion && slices.Equal(s.positions(u.Uses), slices.Sorted(slices.Values(s.table.Key)))
	})
}

// byKey reports whether an identity is a key, and not a whole value.
func (l layout) byKey(identity change.Row) bool {
	return len(l.table.Key) > 0 && !slices.ContainsFunc(l.table.Key, func(i int) bool { return identity[i].Kind() <= change.Null })
}

func present(row change.Row) (positions []int) {
	for i := range row {
		if row[i].Present() {
			positions = append(positions, i)
		}
	}
	return positions
}

// list returns the names of some columns, each after a prefix.
func (l layout) list(prefix string, positions []int) string {
	return commas(l.terms(prefix, positions))
}

func (l layout) terms(prefix string, positions []int) []string {
	return mapped(positions, func(i int) string { return prefix + l.names[i] })
}

// all returns every column of the table as t.
func (l layout) all() string { return commas(l.columnTerms()) }

func (l layout) columnTerms() []string {
	terms := mapped(l.names, func(name string) string { return "t." + name })
	for _, i := range l.converted {
		terms[i] = textFunction + "(" + terms[i] + ")"
	}
	return terms
}

// encode appends a column's value in text form. A value that does not fit is refused.
func (l layout) encode(dst []byte, column int, v change.Value) ([]byte, error) {
	dst, err := l.codecs[column].ToText(dst, v)
	if err != nil {
		return dst, &engine.ConstraintError{Reason: "column " + l.table.Columns[column].Name + ": " + err.Error()}
	}
	return dst, nil
}

func (l layout) decode(texts [][]byte) change.Row {
	row := make(change.Row, len(l.codecs))
	for i := range row {
		row[i] = l.codecs[i].FromOwnedText(texts[i])
	}
	return row
}
