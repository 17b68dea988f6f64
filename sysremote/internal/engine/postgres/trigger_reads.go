package postgres

import (
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// readsIndirectlySQL is true if one of the names $1 is that of a function of the application's that may read a table.
// It is also true if an insert into one of the tables named $2 may set off such a function, or is no plain insert.
const readsIndirectlySQL = `WITH unsteady AS (
		SELECT p.oid, proname FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
		WHERE p.oid >= 16384 AND provolatile <> 'i' AND nspname <> '` + ourName + `')
	SELECT EXISTS (SELECT FROM unsteady WHERE lower(proname) = ANY ($1::text[]))
		OR EXISTS (SELECT FROM pg_class c WHERE lower(relname) = ANY ($2::text[]) AND (relkind IN ('v', 'f', 'p') OR relhasrules
			OR EXISTS (SELECT FROM pg_depend own JOIN pg_depend called USING (classid, objid)
				WHERE own.refclassid = 'pg_class'::regclass AND own.refobjid = c.oid
					AND called.refclassid = 'pg_proc'::regclass AND called.refobjid IN (SELECT oid FROM unsteady))))`

// mayRead reports whether the triggers and rules that fire on a write to a table may depend on other rows than the one written.
// It errs towards yes: they may only set that row, and insert into tables where that sets off nothing more.
func (t triggers) mayRead(s *tableInfo, f engine.Firing) (bool, error) {
	if len(f.Due) == 0 && !s.replicaTriggers {
		return false, nil
	} else if len(f.Due) > 0 && s.Rules {
		return true, nil
	}
	all, err := t.of(s)
	if err != nil {
		return false, err
	}
	var names, written []string
	for _, g := range all {
		if !g.fires(f) {
			continue
		}
		code := ddl.Condition(g.definition) + ";" + g.source
		if g.language != "plpgsql" || ddl.MayQuery(code) {
			return true, nil
		}
		tables, _ := ddl.Writes(g.source)
		names, written = append(names, ddl.Calls(code)...), append(written, tables...)
	}
	found, err := t.db.main.queryArrays(readsIndirectlySQL, mapped(names, strings.ToLower), mapped(written, strings.ToLower))
	return err == nil && found[0][0] == sqlTrue, err
}
