package postgres

import (
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

const (
	installedTable = ourName + "." + ourName + "captured"
	// logsGeneratedSQL is true of a server that refuses to update a row unless its generated columns are published too.
	logsGeneratedSQL = `current_setting('server_version_num')::int >= 180000`
	// optionsSQL is a query for the options that the publication needs.
	optionsSQL = `SELECT concat('(publish = ''insert, update, delete'', publish_via_partition_root = true',
		CASE WHEN ` + logsGeneratedSQL + ` THEN ', publish_generated_columns = stored' END, ')')`
)

var captureTables = []engine.ControlTable{
	{Name: ourName + "capture", Columns: []engine.ControlColumn{
		{Name: "slot", Kind: change.Text}, {Name: "secret", Kind: change.Text}, {Name: "logged", Kind: change.Text},
		{Name: "publication", Kind: change.Integer},
	}, Key: []string{"slot"}},
	{Name: ourName + "captured", Columns: []engine.ControlColumn{
		{Name: "name", Kind: change.Text}, {Name: "relation", Kind: change.Integer}, {Name: "signature", Kind: change.Text},
		{Name: "era", Kind: change.Text}, {Name: "definition", Kind: change.Text},
	}, Key: []string{"name"}},
}

func (c *capture) Install(tables []*catalog.Table) error {
	return c.db.tx.inWrite(func() error { return installer{c.db}.install(tables) })
}

// An installer makes the publication, the triggers and the replica identities what capture needs.
type installer struct{ db *database }

// createShared makes capture's own tables and its slot, if the site has no intact slot.
func (in installer) createShared() error {
	if in.db.capture.tempSlot == nil {
		return nil
	}
	for _, table := range captureTables {
		if err := in.db.CreateControl(table); err != nil {
			return err
		}
	}
	if err := in.createIdentities(); err != nil {
		return err
	}
	return in.db.capture.adoptTempSlot()
}

func (in installer) install(tables []*catalog.Table) error {
	in.db.capture.Use(tables)
	in.db.tx.created = true
	if err := in.createShared(); err != nil {
		return err
	}
	if err := in.checkRights(tables); err != nil {
		return err
	}
	if err := in.createReleaseTrigger(); err != nil {
		return err
	}
	setups, err := in.db.capture.setups(tables)
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(setups, func(f tableSetup) bool { return len(f.parts) == 0 }); at >= 0 {
		return in.db.server.errorf("table %s cannot be captured: it is gone; run again", tables[at].Name)
	}
	if err := in.repair(setups); err != nil {
		return err
	}
	if err := in.watchEffects(tables); err != nil {
		return err
	}
	if in.db.tx.initializing {
		// Only now is every table locked, so that no write can fall between snapshot and publication.
		if err := in.db.capture.adoptTempSlot(); err != nil {
			return err
		}
	}
	if err := in.db.samples.install(tables); err != nil {
		return err
	}
	return in.record(tables)
}

// repair alters what is not as capture needs it, once it has every lock that this takes.
func (in installer) repair(setups []tableSetup) error {
	locks := tableLocks{}
	script, err := in.sharedRepairs(setups, locks)
	if err != nil {
		return err
	}
	for _, f := range setups {
		repairs := f.repairs()
		if script = append(script, repairs...); f.lacksOldRows() {
			locks.raise(ddl.QuotedName(f.table), noReaders)
		} else if len(repairs) > 0 {
			locks.raise(ddl.QuotedName(f.table), noWriters)
		}
	}
	if err := in.requireUnwritten(setups, locks); err != nil || len(script) == 0 {
		return err
	}
	if err := in.db.locker.lockOrRetry(locks); err != nil {
		return err
	}
	return in.db.main.exec(strings.Join(script, "; "))
}

func (f tableSetup) lacksOldRows() bool {
	return slices.ContainsFunc(f.parts, func(p physicalTable) bool { return !p.fullIdentity })
}

// sharedRepairs returns the statements that mend what all tables share, and that free the tables no longer captured.
// It adds the locks that they take.
func (in installer) sharedRepairs(setups []tableSetup, locks tableLocks) (script []string, err error) {
	rows, err := in.db.main.query(`
		SELECT 'table', prrelid::regclass::text, prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
		WHERE pubname = $1
		UNION ALL SELECT 'trigger', tgrelid::regclass::text, tgrelid FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
			WHERE tgname = $2 AND pg_has_role(relowner, 'USAGE')
		UNION ALL SELECT 'options', (`+optionsSQL+`), 0 FROM pg_publication p WHERE pubname = $1
			AND NOT (pubinsert AND pubupdate AND pubdelete AND pubviaroot AND coalesce(to_jsonb(p)->>'pubgencols' = 's', true))
		UNION ALL SELECT 'function', '', 0 WHERE NOT EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure($3)
			AND (prosrc = $4 OR NOT pg_has_role(proowner, 'USAGE')))`, ourName, truncateTrigger, truncateFunction, truncateBody)
	wanted, first := map[string]bool{}, in.db.capture.published == nil
	for _, f := range setups {
		for _, p := range f.parts {
			wanted[p.id] = true
		}
	}
	if first {
		in.db.capture.published = map[string]bool{}
	}
	for _, row := range rows {
		kind, name, id := row[0], row[1], row[2]
		if kind == "table" && first {
			in.db.capture.published[id] = true
		}
		switch {
		case kind == "options":
			script = append(script, "ALTER PUBLICATION "+ourName+" SET "+name)
		case kind == "function":
			script = append(script, truncateSQL())
		case kind == "table" && !wanted[id]:
			script = append(script, "ALTER PUBLICATION "+ourName+" DROP TABLE ONLY "+name)
		case !wanted[id]:
			script = append(script, "DROP TRIGGER "+truncateTrigger+" ON "+name)
			locks.raise(name, noReaders)
		}
	}
	return script, err
}

// requireUnwritten makes sure that the tables which the log does not cover yet have not been written
// since the snapshot. Such a write would be neither in the rows that we read nor in the log.
func (in installer) requireUnwritten(setups []tableSetup, locks tableLocks) error {
	tx, uncovered := &in.db.tx, map[string]string{}
	wasPublished := func(p physicalTable) bool { return in.db.capture.published[p.id] }
	for _, f := range setups {
		name := ddl.QuotedName(f.table)
		if tx.locked[name] == 0 && (!f.coveredBy(wasPublished) || f.lacksOldRows()) {
			uncovered[f.parts[0].id] = name
		}
	}
	if len(uncovered) == 0 || tx.initializing { // Its snapshot is yet to be taken.
		return nil
	}
	// A table that no other connection can see was created in this transaction.
	var seen [][]string
	err := in.db.side.runReconnecting(func() (err error) {
		seen, err = in.db.side.query("SELECT oid FROM pg_class WHERE oid = ANY ($1::oid[])",
			"{"+commas(slices.Collect(maps.Keys(uncovered)))+"}")
		return err
	})
	if err != nil || len(seen) == 0 {
		return err
	}
	in.db.tx.hints.lock.raiseAll(locks)
	for _, row := range seen {
		in.db.tx.hints.lock.raise(uncovered[row[0]], noWriters)
	}
	return in.db.server.retry("table " + uncovered[seen[0][0]] + " must be locked before it can be captured")
}

// record stores each table's signature and definition, by which Check and Read tell what has become of it.
func (in installer) record(tables []*catalog.Table) error {
	setups, err := in.db.capture.setups(tables)
	if err != nil {
		return err
	}
	const insert = "INSERT INTO " + installedTable + " SELECT $1, id::int8, $3, " + databaseIdentitySQL + ", " + definitionSQL +
		" FROM (SELECT $2::oid) given(id)"
	statements := []statement{sqlOf("DELETE FROM " + installedTable)}
	for _, f := range setups {
		statements = append(statements, sqlOf(insert, f.table.Name, f.parts[0].id, f.signature.String()))
	}
	_, err = in.db.main.run(statements...)
	return err
}
