package postgres

// A site belongs to the role that made it, which owns our schema unless that was there before. A superuser or another role
// may run the agent too, and what it creates must not lock the owner out.

// strayObjectsSQL selects what the user owns of the agent's objects, with the site's owner, if that is another role.
// The event trigger's function needs a superuser's rights, so it stays.
const strayObjectsSQL = `WITH ours(kind, name, owner) AS (
		SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text, relowner FROM pg_class
			WHERE relnamespace = to_regnamespace($1) AND relname ~ $2 AND relkind IN ('r', 'v', 'S')
		UNION ALL SELECT 'FUNCTION', oid::regprocedure::text, proowner FROM pg_proc
			WHERE oid IN (to_regprocedure('` + truncateFunction + `'), to_regprocedure('` + effectFunction + `'))
		UNION ALL SELECT 'PUBLICATION', pubname::text, pubowner FROM pg_publication WHERE pubname = $1::text)
	SELECT kind, name, site.relowner::regrole FROM ours JOIN pg_class site ON site.oid = to_regclass('` + stateTable + `')
	WHERE owner <> site.relowner AND pg_get_userbyid(owner) = current_user`

// handOver comes before the commit, and gives the site's owner what the transaction has created.
// A user who may not give things to that role grants it all rights to them instead.
func (t *transactions) handOver() error {
	if !t.created {
		return nil
	}
	main := t.db.main
	strays, err := main.query(strayObjectsSQL, ourName, ourTablesPattern)
	for i := 0; err == nil && i < len(strays); i++ {
		kind, name, owner := strays[i][0], strays[i][1], strays[i][2]
		err = main.withSavepoint(func() error { return main.exec("ALTER " + kind + " " + name + " OWNER TO " + owner) })
		if hasCode(err, codeNoRight) && kind != "PUBLICATION" {
			err = main.exec("GRANT ALL ON " + kind + " " + name + " TO " + owner)
		} else if hasCode(err, codeNoRight) {
			err = nil // A publication has no rights to grant.
		}
	}
	return err
}
