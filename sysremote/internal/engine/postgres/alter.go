package postgres

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

func (s schema) ApplyAlteration(a engine.Alteration) (leftOut []string, err error) {
	err = s.change(func() error {
		// Emptying a table or a column is no write of the application's. Without the right, its triggers have to fire.
		if _, err := s.db.tx.becomeReplica(); err != nil {
			return err
		}
		follower := *s.Schema
		follower.Lock = s.db.locker.requireEarlyLock
		return s.db.main.withSavepoint(func() (err error) {
			leftOut, err = follower.ApplyAlteration(a)
			return err
		})
	})
	return leftOut, err
}

const (
	// A statement that is run from within a block can neither end the transaction nor wait for input.
	statementSetting = ourName + ".statement"
	runStatement     = "DO $$BEGIN EXECUTE current_setting('" + statementSetting + "'); END$$"
	// writesSQL gives each table something that changes when the transaction writes, empties or converts it.
	writesSQL = `SELECT coalesce(pg_partition_root(oid)::oid, oid), string_agg(concat_ws(' ', oid, relfilenode,
			pg_stat_get_xact_tuples_inserted(oid), pg_stat_get_xact_tuples_updated(oid), pg_stat_get_xact_tuples_deleted(oid),
			CASE WHEN NOT current_setting('track_counts')::bool THEN clock_timestamp() END), ',' ORDER BY oid)
		FROM pg_class WHERE relkind = 'r' AND oid >= 16384 GROUP BY 1`
)

func (s schema) Run(statements []string, captured bool) (written []*catalog.Table, err error) {
	db := s.db
	err = s.change(func() error {
		return db.main.withSavepoint(func() error {
			before, err := s.writeCounters()
			if err != nil {
				return err
			}
			if err := s.asApplication(statements, captured); err != nil || captured {
				return err
			}
			after, err := s.writeCounters()
			untouched := func(t *catalog.Table) bool { return before[t.Name] == after[t.Name] }
			written = slices.DeleteFunc(slices.Clone(db.capture.tables), untouched)
			return err
		})
	})
	return written, err
}

// writeCounters returns, by the name of each captured table, a text that changes when the transaction writes it.
func (s schema) writeCounters() (map[string]string, error) {
	histories, err := s.db.capture.histories()
	if err != nil {
		return nil, err
	}
	rows, err := s.db.main.query(writesSQL)
	byOID, writes := map[string]string{}, map[string]string{}
	for _, row := range rows {
		byOID[row[0]] = row[1]
	}
	for name, h := range histories {
		writes[name] = byOID[oidText(h.oid)]
	}
	return writes, err
}

// asApplication runs statements with triggers and the database's own settings, and then takes back any setting that they have changed.
func (s schema) asApplication(statements []string, captured bool) error {
	enter := "RESET enable_seqscan; RESET plan_cache_mode; RESET TimeZone; RESET lc_monetary"
	leave := "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; " + s.db.server.settingsSQL() + "; SET CONSTRAINTS ALL DEFERRED"
	if s.db.tx.replica {
		enter, leave = enter+"; SET LOCAL session_replication_role = origin", leave+"; SET LOCAL session_replication_role = replica"
	}
	if err := s.db.main.exec(enter); err != nil {
		return err
	}
	if captured {
		if err := s.db.tx.emit(messageApplication); err != nil {
			return err
		}
	}
	for i, sql := range statements {
		if _, err := s.db.main.value("SELECT 1 FROM set_config($1, $2, true)", statementSetting, sql); err != nil {
			return statementError(i, err)
		}
		if err := s.db.main.exec(runStatement); err != nil {
			return statementError(i, err)
		}
	}
	if err := s.db.main.exec("SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		return statementError(len(statements)-1, err)
	}
	if err := s.db.main.exec(leave); err != nil {
		return err
	}
	return s.db.tx.emit(messageAgent)
}
