package postgres

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// The first byte of each message that we put in the server's log says what it is.
const (
	// messageAgent marks the rest of a transaction as the agent's, and messageApplication as the application's again.
	messageAgent       = 'O'
	messageApplication = 'A'
	// messageTruncate says that a table is about to be truncated, and a messageTruncatedRow follows for each of its rows.
	messageTruncate     = 'T'
	messageTruncatedRow = 'R'
)

const (
	truncateTrigger  = ourName + "_truncate"
	truncateFunction = ourName + "." + truncateTrigger + "()"
)

// truncateSQL makes the trigger function by which a TRUNCATE, which logs no rows, is read as
// deletes. To delete them really would set off the application's foreign keys and triggers.
func truncateSQL() string {
	settings := ""
	for _, name := range slices.Sorted(maps.Keys(values.SessionSettings)) {
		if name != "client_encoding" {
			settings += " SET " + name + " FROM CURRENT"
		}
	}
	return `CREATE OR REPLACE FUNCTION ` + truncateFunction + ` RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp` + settings + ` AS $$` + truncateBody + `$$;
REVOKE ALL ON FUNCTION ` + truncateFunction + ` FROM PUBLIC`
}

// truncateBody never makes the TRUNCATE fail. If it cannot list the rows, it says so, and the table is compared anew.
const truncateBody = `
DECLARE prefix text;
	root oid := coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID);
	names text;
BEGIN
	prefix := (SELECT secret FROM ` + stateTable + `);
	PERFORM pg_logical_emit_message(true, prefix, convert_to('` + string(messageTruncate) + `' || json_build_object(
		'table', root::int8,
		'columns', (SELECT json_agg(json_build_object('name', attname, 'type', atttypid::int8, 'modifier', atttypmod) ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = root AND ` + loggedSQL + `),
		'all', current_setting('transaction_isolation') = 'read committed' AND NOT row_security_active(TG_RELID)), 'UTF8'));
	SELECT string_agg(format('t.%I', attname), ', ' ORDER BY attnum) INTO names
		FROM pg_attribute WHERE attrelid = root AND ` + loggedSQL + `;
	EXECUTE format('SELECT count(pg_logical_emit_message(true, $1, convert_to(%L || ROW(%s)::text, %L))) FROM ONLY %s t',
		'` + string(messageTruncatedRow) + `', names, 'UTF8', TG_RELID::regclass) USING prefix;
	RETURN NULL;
EXCEPTION WHEN OTHERS THEN
	PERFORM pg_logical_emit_message(true, prefix, '` + string(messageTruncate) + `' || json_build_object('table', root::int8));
	RETURN NULL;
END `

func (s *stream) takeMessage(kind byte, content []byte) error {
	switch {
	case kind == messageAgent, kind == messageApplication:
		s.skipping = kind == messageAgent
	case s.skipping:
	case kind == messageTruncate:
		var about struct {
			Table   uint32
			Columns []attribute
			// All is false if the trigger may not have seen every row.
			All bool
		}
		if err := json.Unmarshal(content, &about); err != nil {
			return err
		}
		if s.truncated = s.relate(about.Table, about.Columns); s.truncated != nil && !about.All {
			s.incomplete = s.truncated.Table
		}
	case kind == messageTruncatedRow:
		columns, err := parseRecord(content)
		if err != nil {
			return err
		}
		s.row(s.truncated, change.Delete, true, &pglogrepl.TupleData{Columns: columns}, nil)
	}
	return nil
}

// parseRecord reads a row as the server writes it, such as (1,,"a ""b""").
func parseRecord(text []byte) (columns []*pglogrepl.TupleDataColumn, err error) {
	fields := pgtype.NewCompositeTextScanner(nil, text)
	for fields.Next() {
		column := &pglogrepl.TupleDataColumn{DataType: pglogrepl.TupleDataTypeText, Data: fields.Bytes()}
		if column.Data == nil {
			column.DataType = pglogrepl.TupleDataTypeNull
		}
		columns = append(columns, column)
	}
	return columns, fields.Err()
}
