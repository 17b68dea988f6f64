package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// An uninstaller finds and removes all that the agent has added to a database.
type uninstaller struct{ db *database }

// An uninstallPlan is what has to be done to the application's tables.
type uninstallPlan struct {
	script []string
	locks  tableLocks
	kept   []string
}

func (db *database) Uninstall(how engine.Uninstallation) (done engine.Uninstalled, err error) {
	for _, name := range how.Locks {
		release, err := db.Lock(name)
		if err != nil {
			return done, err
		}
		defer release()
	}
	// Begin would not do: where the slot is gone it makes another, which the server may no longer allow.
	if err := db.tx.start(lockWriterSQL); err != nil {
		return done, err
	}
	defer db.main.close() // That rolls back what was not committed, and frees the lock.
	defer db.capture.closeStream()
	un := uninstaller{db}
	if done.Found, err = un.anythingInstalled(); !done.Found {
		return done, err
	}
	u, err := un.plan()
	if err != nil {
		return done, err
	}
	if err := db.main.exec("BEGIN ISOLATION LEVEL REPEATABLE READ"); err != nil {
		return done, err
	}
	db.tx.transaction = transaction{open: true}
	defer func() { db.tx.transaction = transaction{} }()
	db.capture.forget()
	if err := db.locker.lockAll(u.locks, false); err != nil {
		return done, err
	}
	leaps, err := how.Approve()
	if err != nil {
		return done, err
	}
	done.Kept, err = un.remove(u, leaps)
	return done, err
}

// ownSlots ends a query for the slots that were made for this database.
const ownSlots = " FROM pg_replication_slots WHERE database = current_database() AND NOT temporary AND " + isOurSlotSQL

func (un uninstaller) anythingInstalled() (bool, error) {
	found, err := un.db.main.value(`SELECT 1 FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relname ~ $2
		UNION ALL SELECT 1 FROM pg_publication WHERE pubname = $1::text UNION ALL SELECT 1`+ownSlots, ourName, ourTablesPattern)
	return found != "", err
}

// ourTablesPattern matches the names of the agent's tables, and not a person's sysremoteuser_copy.
const ourTablesPattern = "^" + ourName + "[a-z]+$"

func (un uninstaller) plan() (u uninstallPlan, err error) {
	triggers, err := un.db.main.query(`SELECT tgrelid::regclass, quote_ident(tgname) FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
		WHERE pronamespace = to_regnamespace($1) AND starts_with(tgname, $1::text) AND tgparentid = 0`, ourName)
	if err != nil {
		return u, err
	}
	for _, row := range triggers {
		u.script = append(u.script, "DROP TRIGGER "+row[1]+" ON "+row[0])
		u.locks.raise(row[0], noReaders)
	}
	if there, err := un.db.HasControl(ourName + "identity"); !there {
		return u, err
	}
	// Each row has a table, the identity to give it back, and a publication that would then refuse its updates.
	identities, err := un.db.main.query(`SELECT relation, `+formerIdentitySQL+`,
			CASE WHEN identity = 'n'
				OR x.oid IS NULL AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
			THEN (SELECT min(p.pubname::text) FROM pg_publication p, pg_get_publication_tables(p.pubname::text) t
				WHERE p.pubname <> $1 AND (pubupdate OR pubdelete)
				AND (t.relid = c.oid OR t.relid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))) END
		FROM `+identityTable+` JOIN pg_class c ON c.oid = relation AND relreplident = 'f' `+formerIndexSQL, ourName)
	for _, row := range identities {
		if table, publication := row[0], row[2]; publication != "" {
			u.kept = append(u.kept, fmt.Sprintf("Table %s keeps REPLICA IDENTITY FULL: it is in the publication %s, "+
				"and could not be updated without.", table, publication))
		} else {
			u.script = append(u.script, "ALTER TABLE ONLY "+table+" REPLICA IDENTITY "+row[1])
			u.locks.raise(table, noReaders)
		}
	}
	return u, err
}

func (un uninstaller) remove(u uninstallPlan, leaps []engine.CounterLeap) (kept []string, err error) {
	for _, leap := range leaps {
		if err := un.db.sequences.undoLeap(leap); err != nil {
			return nil, err
		}
	}
	// Nothing is dropped with CASCADE, which would take the application's views along.
	drops, err := un.db.main.query(`
			SELECT 'DROP ' || CASE relkind WHEN 'v' THEN 'VIEW ' WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END
				|| string_agg(oid::regclass::text, ', ')
			FROM (SELECT * FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relname ~ $2 AND relkind IN ('r', 'v', 'S')) c
			GROUP BY relkind ORDER BY relkind DESC`, ourName, ourTablesPattern)
	if err != nil {
		return nil, err
	}
	functions, err := un.db.main.query(`SELECT 'DROP ROUTINE ' || oid::regprocedure FROM pg_proc
		WHERE pronamespace = to_regnamespace($1) AND starts_with(proname, $1::text)`, ourName)
	if err != nil {
		return nil, err
	}
	script := slices.Concat(u.script, []string{"DROP PUBLICATION IF EXISTS " + ourName, "DROP EVENT TRIGGER IF EXISTS " + releaseTrigger})
	for _, row := range append(drops, functions...) {
		script = append(script, row[0])
	}
	if err := un.db.main.exec(strings.Join(script, "; ")); hasCode(err, codeDependedOn) {
		return nil, un.db.server.newError(nil, err, "something of the application's would break without dbremote's tables ("+
			serverError(err).Detail+"); drop or change it first")
	} else if err != nil {
		return nil, err
	}
	kept = u.kept
	for _, shared := range [][2]string{{"SCHEMA", ourName}, {"DOMAIN", values.AnyType}} {
		err := un.db.main.withSavepoint(func() error { return un.db.main.exec("DROP " + shared[0] + " IF EXISTS " + shared[1]) })
		if hasCode(err, codeDependedOn) || hasCode(err, codeNoRight) {
			reason, _, _ := strings.Cut(cmp.Or(serverError(err).Detail, serverError(err).Message), "\n")
			kept = append(kept, fmt.Sprintf("The %s %s stays: %s.", strings.ToLower(shared[0]), shared[1], reason))
		} else if err != nil {
			return nil, err
		}
	}
	// To drop a slot cannot be rolled back. Sent as one with the commit, the two cannot be parted by this process's death.
	dropSlots := "SELECT pg_drop_replication_slot(slot_name)" + ownSlots
	return kept, un.db.main.exec("SELECT pg_advisory_xact_lock(" + lockKey("slot") + "); " + dropSlots + "; COMMIT")
}
