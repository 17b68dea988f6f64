package postgres

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// checkServer names all that stands in the way of a slot and a publication, with the statements that mend it.
func (db *database) checkServer() error {
	rows, err := db.main.texts(`SELECT NOT pg_is_in_recovery(), current_setting('wal_level') = 'logical',
		rolreplication OR rolsuper OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'MEMBER')),
		has_database_privilege(current_database(), 'CREATE') AND has_database_privilege(current_database(), 'TEMPORARY'), current_database(),
		current_setting('server_version_num')::int >= 140000 FROM pg_roles WHERE rolname = current_user`)
	if err != nil {
		return err
	}
	has := rows[0]
	if has[0] != yes {
		return db.errorf("the server is a standby; connect to its primary")
	}
	if has[5] != yes {
		return db.errorf("the server is older than PostgreSQL 14; upgrade it")
	}
	var causes, remedies []string
	for i, need := range [][2]string{
		{"wal_level is not logical", "ALTER SYSTEM SET wal_level = logical; (then restart the server)"},
		{"the user may not make a replication slot", "ALTER ROLE " + db.user() + " REPLICATION;"},
		{"the user may not create a schema, a publication or temporary tables", "GRANT CREATE, TEMPORARY ON DATABASE " + quote(has[4]) + " TO " + db.user() + ";"},
	} {
		if has[i+1] != yes {
			causes, remedies = append(causes, need[0]), append(remedies, need[1])
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return db.needs(strings.Join(causes, ", and "), strings.Join(remedies, " "))
}

const notOwned = "only its owner can publish a table, and the user does not own "

// barred returns the tables that the user cannot set up for capture, each with the statements that mend it.
// One that is set up already may belong to anybody.
func (c *capture) barred(tables []*catalog.Table) (map[string][]string, error) {
	lacks, err := ddl.New(c.db.main.conn).Lacks()
	if err != nil || len(lacks) == 0 {
		return nil, c.db.explain(err)
	}
	barred := map[string][]string{}
	var foreign []*catalog.Table
	for _, t := range tables {
		if lack, lacking := lacks[t.Name]; lack.Closed {
			barred[t.Name] = lack.Statements
		} else if lacking {
			foreign = append(foreign, t)
		}
	}
	fittings, err := c.fittings(foreign)
	for _, f := range fittings {
		if len(f.parts) > 0 && len(f.repairs()) > 0 {
			barred[f.table.Name] = lacks[f.table.Name].Statements
		}
	}
	return barred, err
}

// checkRights asks for the right to apply only of a new site. Later, its lack must not hold up capture.
func (c *capture) checkRights(tables []*catalog.Table) error {
	barred, err := c.barred(tables)
	if err != nil {
		return err
	}
	if names := slices.Sorted(maps.Keys(barred)); len(names) > 0 {
		return c.db.needs(notOwned+commas(names), strings.Join(each(names, func(name string) string { return strings.Join(barred[name], " ") }), " "))
	}
	if !c.db.tx.founding {
		return nil
	}
	if allowed, err := c.db.becomeReplica(); allowed || err != nil {
		return err
	}
	for _, t := range tables {
		if s, err := c.db.shape(t); err != nil {
			return err
		} else if s.acts() {
			return c.db.needsReplica(t.Name)
		}
	}
	return nil
}

const haveRun = "have a superuser run: "

func (db *database) needs(cause, statements string) error {
	return db.errorf("%s. To mend it, %s", cause, haveRun+statements)
}

func (db *database) explainSlot(err error) error {
	switch {
	case hasCode(err, codeLockTimeout):
		return db.failure(engine.ErrBusy, err, "a replication slot can be made only once the server's open transactions have ended; "+
			"try again later, or raise --busy-timeout")
	case hasCode(err, codeLimit):
		raised, _ := db.main.text("SELECT current_setting('max_replication_slots')::int + 10")
		return db.needs("the server has fewer than two free replication slots",
			"ALTER SYSTEM SET max_replication_slots = "+cmp.Or(raised, "20")+"; (then restart the server)")
	}
	return err
}

// becomeReplica turns the application's triggers, rules and foreign keys off until the transaction ends.
func (db *database) becomeReplica() (allowed bool, err error) {
	if db.tx.replica {
		return true, nil
	}
	err = db.main.attempt(func() error { return db.main.script("SET LOCAL session_replication_role = replica") })
	if db.tx.replica = err == nil; hasCode(err, codeNoRight) {
		return false, nil
	}
	return db.tx.replica, err
}

func (db *database) needsReplica(table string) error {
	cause := "table " + table + " has triggers or foreign keys, which must not act again on replicated changes, and the user may not turn them off"
	grant := "GRANT SET ON PARAMETER session_replication_role TO " + db.user() + ";"
	if db.tx.founding {
		return db.needs(cause, grant)
	}
	return &engine.PrivilegeError{Err: db.needs(cause, grant), Cause: cause, Remedy: haveRun + grant}
}
