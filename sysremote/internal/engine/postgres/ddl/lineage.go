package ddl

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// lineagesSQL makes object ids of oids. A restore from a dump numbers everything anew, so each also names its database.
const lineagesSQL = `
	WITH RECURSIVE ancestry(child, ancestor) AS (
		SELECT inhrelid, inhparent FROM pg_inherits UNION SELECT child, inhparent FROM ancestry
			JOIN pg_inherits ON inhrelid = ancestor),
	home(prefix) AS (
		SELECT concat(system_identifier, '/', (SELECT oid FROM pg_database WHERE datname = current_database()), '/')
			FROM pg_control_system()),
	ancestors AS (SELECT child AS oid, array_agg(prefix || ancestor ORDER BY ancestor) AS ancestors FROM ancestry, home GROUP BY 1),
	descendants AS (SELECT ancestor AS oid, array_agg(prefix || child ORDER BY child) AS partitions FROM ancestry, home GROUP BY 1)
	SELECT c.oid::int8, prefix || c.oid AS object_id, ancestors, CASE WHEN c.relkind = 'p' THEN partitions END AS partitions,
		ancestors IS NULL AND
		EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_namespace'::regclass AND objid = c.relnamespace
			AND deptype = 'e') AS extension
	FROM home, pg_class c LEFT JOIN ancestors USING (oid) LEFT JOIN descendants USING (oid)
	WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.oid >= 16384`

// Lineages returns those of all tables, by oid.
func (s *Schema) Lineages() (map[uint32]catalog.Lineage, error) {
	rows, err := queryRows[struct {
		OID uint32
		catalog.Lineage
	}](s.db, lineagesSQL)
	lineages := map[uint32]catalog.Lineage{}
	for _, row := range rows {
		lineages[row.OID] = row.Lineage
	}
	return lineages, err
}

// Sample implements [engine.Lineages]. It needs a transaction.
func (s *Schema) Sample(table *catalog.Table, keys []string, limit int) (rows [][]string, readable bool, err error) {
	if len(table.Columns) == 0 {
		return nil, false, nil
	}
	read := func(clause string) error {
		found, err := queryRows[struct{ Row []string }](s.db, fmt.Sprintf("%s%s LIMIT %d", sampleSQL(table), clause, limit))
		for _, f := range found {
			rows = append(rows, f.Row)
		}
		return err
	}
	var key []string
	for _, at := range table.Key {
		key = append(key, "t."+portable.Quote(table.Columns[at].Name))
	}
	why, err := s.db.tryFunc(func() error {
		if keys != nil {
			return read(" WHERE " + key[0] + " IN (" + literals(keys) + ")")
		}
		if err := read(""); err != nil || len(rows) < limit || key == nil {
			return err
		}
		return read(" ORDER BY " + strings.Join(key, " DESC, ") + " DESC")
	})
	if why != nil || err != nil {
		return nil, false, err
	}
	return rows, true, nil
}

const sampledSQL = `CASE WHEN pg_column_size(t.%[1]s) > %[2]d THEN 'bytes: ' || pg_column_size(t.%[1]s)
	ELSE coalesce(left(t.%[1]s::text, %[3]d), '') COLLATE "C" END`

func sampleSQL(table *catalog.Table) string {
	var values []string
	for _, c := range table.Columns {
		values = append(values, fmt.Sprintf(sampledSQL, portable.Quote(c.Name), engine.LargestSampled, engine.SampledLength))
	}
	only := "ONLY "
	if len(table.Partitions) > 0 {
		only = ""
	}
	return "SELECT ARRAY[" + strings.Join(values, ", ") + "] AS row FROM " + only + QuotedName(table) + " t"
}

func literals(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = sqltoken.QuoteString(text)
	}
	return strings.Join(quoted, ", ")
}
