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
func (in inspector) checkServer() error {
	rows, err := in.on.query(`SELECT NOT pg_is_in_recovery(), current_setting('wal_level') = 'logical',
		rolreplication OR rolsuper OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'MEMBER')),
		has_database_privilege(current_database(), 'CREATE') AND has_database_privilege(current_database(), 'TEMPORARY'),
		current_database(), current_setting('server_version_num')::int >= 140000 FROM pg_roles WHERE rolname = current_user`)
	if err != nil {
		return err
	}
	has := rows[0]
	if has[0] != sqlTrue {
		return in.on.server.errorf("the server is a standby; connect to its primary")
	}
	if has[5] != sqlTrue {
		return in.on.server.errorf("the server is older than PostgreSQL 14; upgrade it")
	}
	var causes, remedies []string
	for i, need := range [][2]string{
		{"wal_level is not logical", "ALTER SYSTEM SET wal_level = logical; (then restart the server)"},
		{"the user may not make a replication slot", "ALTER ROLE " + in.on.server.user() + " REPLICATION;"},
		{"the user may not create a schema, a publication or temporary tables",
			"GRANT CREATE, TEMPORARY ON DATABASE " + quote(has[4]) + " TO " + in.on.server.user() + ";"},
	} {
		if has[i+1] != sqlTrue {
			causes, remedies = append(causes, need[0]), append(remedies, need[1])
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return in.on.server.needsSuperuser(strings.Join(causes, ", and "), strings.Join(remedies, " "))
}

const notOwned = "only its owner can publish a table, and the user does not own "

// unpublishable returns the tables that the user cannot set up for capture, each with the statements that mend it.
// One that is set up already may belong to anybody.
func (c *capture) unpublishable(tables []*catalog.Table) (map[string][]string, error) {
	lacks, err := ddl.New(c.db.main.conn).Lacks()
	if err != nil || len(lacks) == 0 {
		return nil, c.db.server.explain(err)
	}
	unpublishable := map[string][]string{}
	var foreign []*catalog.Table
	for _, t := range tables {
		if lack, lacking := lacks[t.Name]; lack.Closed {
			unpublishable[t.Name] = lack.Statements
		} else if lacking {
			foreign = append(foreign, t)
		}
	}
	setups, err := c.setups(foreign)
	for _, f := range setups {
		if len(f.parts) > 0 && len(f.repairs()) > 0 {
			unpublishable[f.table.Name] = lacks[f.table.Name].Statements
		}
	}
	return unpublishable, err
}

// checkRights asks for the right to apply only of a new site. Later, its lack must not hold up capture.
func (in installer) checkRights(tables []*catalog.Table) error {
	unpublishable, err := in.db.capture.unpublishable(tables)
	if err != nil {
		return err
	}
	if names := slices.Sorted(maps.Keys(unpublishable)); len(names) > 0 {
		remedies := mapped(names, func(name string) string { return strings.Join(unpublishable[name], " ") })
		return in.db.server.needsSuperuser(notOwned+commas(names), strings.Join(remedies, " "))
	}
	if !in.db.tx.initializing {
		return nil
	}
	if allowed, err := in.db.tx.becomeReplica(); allowed || err != nil {
		return err
	}
	for _, t := range tables {
		if s, err := in.db.tableInfo(t); err != nil {
			return err
		} else if s.hasSideEffects() {
			return in.db.tx.needsReplica(t.Name)
		}
	}
	return nil
}

const askSuperuser = "have a superuser run: "

func (sv *server) needsSuperuser(cause, statements string) error {
	return sv.errorf("%s. To mend it, %s", cause, askSuperuser+statements)
}

func (s *session) explainSlot(err error) error {
	switch {
	case hasCode(err, codeLockTimeout):
		return s.server.newError(engine.ErrBusy, err, "a replication slot can be made only once the server's open transactions "+
			"have ended; try again later, or raise --busy-timeout")
	case hasCode(err, codeLimit):
		raised, _ := s.value("SELECT current_setting('max_replication_slots')::int + 10")
		return s.server.needsSuperuser("the server has fewer than two free replication slots",
			"ALTER SYSTEM SET max_replication_slots = "+cmp.Or(raised, "20")+"; (then restart the server)")
	}
	return err
}

// becomeReplica turns the application's triggers, rules and foreign keys off until the transaction ends.
func (t *transactions) becomeReplica() (allowed bool, err error) {
	if t.replica {
		return true, nil
	}
	err = t.db.main.withSavepoint(func() error { return t.db.main.exec("SET LOCAL session_replication_role = replica") })
	if t.replica = err == nil; hasCode(err, codeNoRight) {
		return false, nil
	}
	return t.replica, err
}

func (t *transactions) needsReplica(table string) error {
	cause := "table " + table + " has triggers or foreign keys, which must not act again on replicated changes, " +
		"and the user may not turn them off"
	grant := "GRANT SET ON PARAMETER session_replication_role TO " + t.db.server.user() + ";"
	if t.initializing {
		return t.db.server.needsSuperuser(cause, grant)
	}
	return &engine.PrivilegeError{Err: t.db.server.needsSuperuser(cause, grant), Cause: cause, Remedy: askSuperuser + grant}
}
