package postgres

// identityTable holds the replica identity that each table had before it was made FULL.
// A regclass follows its table through a rename, and through a dump and restore.
const identityTable = ourName + "." + ourName + "identity"

const (
	// formerIndexSQL joins to a row of identityTable, about the table c, the index x that was its identity, if that can still be one.
	formerIndexSQL = `LEFT JOIN pg_class x ON x.relname = index_name AND x.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = c.oid
		AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1]) AND NOT attnotnull))`
	formerIdentitySQL = `CASE WHEN identity = 'n' THEN 'NOTHING' ELSE coalesce('USING INDEX ' || quote_ident(x.relname), 'DEFAULT') END`
)

func (in installer) createIdentities() error {
	const columns = ` (relation regclass PRIMARY KEY, identity "char", index_name name)`
	if err := in.db.main.exec("CREATE TABLE IF NOT EXISTS " + identityTable + columns); err != nil {
		return err
	}
	return in.db.control.keepPrivate("TABLE", identityTable)
}

// rememberIdentitySQL comes just before the table with that id is altered.
func rememberIdentitySQL(id string) string {
	return "INSERT INTO " + identityTable + ` SELECT c.oid, relreplident,
		(SELECT x.relname FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid AND indisreplident)
		FROM pg_class c WHERE c.oid = ` + id + `
		ON CONFLICT (relation) DO UPDATE SET identity = excluded.identity, index_name = excluded.index_name`
}
