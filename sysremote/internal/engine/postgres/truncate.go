package postgres

import (
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"
)

const (
	truncateTrigger  = ourName + "_truncate"
	truncateFunction = ourName + "." + truncateTrigger + "()"
)

// truncateSQL makes the trigger function by which a TRUNCATE, which logs no rows, is read as
// deletes. To delete them really would set off the application's foreign keys and triggers.
func truncateSQL() string {
	return `CREATE OR REPLACE FUNCTION ` + truncateFunction + ` RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp` + functionSettingsSQL() + ` AS $$` + truncateBody + `$$;
REVOKE ALL ON FUNCTION ` + truncateFunction + ` FROM PUBLIC`
}

// truncateBody never makes the TRUNCATE fail. If it cannot list the rows, it says so, and the table is compared anew.
// So is one that a trigger truncates in the agent's session, since the list of that trigger's effects lacks the rows.
const truncateBody = `
DECLARE prefix text;
	root oid := coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID);
	names text;
BEGIN
	prefix := (SELECT secret FROM ` + stateTable + `);
	IF current_setting('` + effectSetting + `', true) = 'on' THEN
		PERFORM pg_logical_emit_message(true, prefix, '` + string(messageIncomplete) + `' || root);
		RETURN NULL;
	END IF;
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
