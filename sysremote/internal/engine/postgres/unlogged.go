package postgres

import "strconv"

// keepsOldRowSQL is true if a table has a row from before the transaction $1. Past a billion transactions, ages no longer tell.
func keepsOldRowSQL(table string) string {
	return `SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8 - $1::text::int8 < 1e9
		AND EXISTS (SELECT FROM ONLY ` + table + ` WHERE age(xmin) > age($1::text::xid8::xid))`
}

// unloggedMeanwhile says which partition may have been unlogged since a signature was recorded, if any.
// SET LOGGED writes every row anew. VACUUM FULL replaces the storage too, but leaves the rows their age.
func (c *capture) unloggedMeanwhile(f tableSetup, was signature) (doubt string, err error) {
	for _, p := range f.parts {
		if former := was.Storage[p.id]; former == "" || former == f.signature.Storage[p.id] {
			continue
		}
		var found [][][]byte
		err := c.db.main.withSavepoint(func() (err error) {
			found, err = c.db.main.unprepared(keepsOldRowSQL(p.name), strconv.AppendUint(nil, was.Oldest, 10))
			return err
		})
		if err != nil && !hasCode(err, codeNoRight) {
			return "", err
		}
		if len(found) == 0 || string(found[0][0]) != sqlTrue {
			return "its partition " + p.name + " was rewritten, and may have been unlogged for a while", nil
		}
	}
	return "", nil
}
