package postgres

import (
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// What the application's triggers write in the agent's transaction must be logged before the agent's next write, and the server's
// log has it only after the commit. So a trigger of ours lists it in a temporary table. In other sessions its WHEN is false.
const (
	effectSetting  = ourName + ".effects"
	effectTrigger  = ourName + "_effect"
	effectFunction = ourName + "." + effectTrigger + "()"
	effectTable    = "pg_temp." + ourName + "effect"
)

func effectFunctionSQL() string {
	// Whoever makes a partition must be allowed to execute it. It has no rights of its own.
	return `CREATE OR REPLACE FUNCTION ` + effectFunction + ` RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog` + functionSettingsSQL() + ` AS $$
BEGIN
	INSERT INTO ` + effectTable + ` VALUES (TG_RELID, OLD::text, NEW::text);
	RETURN NULL;
END $$; GRANT EXECUTE ON FUNCTION ` + effectFunction + ` TO PUBLIC`
}

// watchEffects gives the tables that are Watched their trigger, and takes it from those that are no longer captured.
func (in installer) watchEffects(tables []*catalog.Table) error {
	watched := slices.DeleteFunc(slices.Clone(tables), func(t *catalog.Table) bool { return !t.Watched })
	// The name differs for each table, so that one can be attached to another as a partition.
	steps, err := in.db.main.queryArrays(`
		WITH ours AS (SELECT * FROM pg_trigger WHERE tgfoid = to_regprocedure('`+effectFunction+`')),
		steps(id, drops, step) AS (
			SELECT tgrelid, true, format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM ours
			WHERE tgparentid = 0 AND tgrelid NOT IN (SELECT name::regclass FROM unnest($1::text[]) name)
			UNION ALL SELECT tgrelid, false, format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', tgrelid::regclass, tgname) FROM ours
			WHERE tgenabled <> 'A'
			UNION ALL SELECT id, false, format('CREATE TRIGGER %I AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW '
				'WHEN (pg_catalog.current_setting(''`+effectSetting+`'', true) = ''on'') EXECUTE FUNCTION `+effectFunction+`; '
				'ALTER TABLE %2$s ENABLE ALWAYS TRIGGER %1$I', '`+effectTrigger+`_' || id::oid, id)
			FROM unnest($2::text[]::regclass[]) id WHERE id NOT IN (SELECT tgrelid FROM ours))
		SELECT format('%I.%I', nspname, relname), drops, step FROM steps JOIN pg_class c ON c.oid = id
		JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_has_role(relowner, 'USAGE') ORDER BY drops`,
		mapped(tables, ddl.QuotedName), mapped(watched, ddl.QuotedName))
	if err != nil || len(steps) == 0 {
		return err
	}
	script, locks := effectFunctionSQL(), tableLocks{}
	for _, step := range steps {
		table, mode := step[0], noWriters
		if drops := step[1] == sqlTrue; drops {
			mode = noReaders
		}
		locks.raise(table, mode)
		script += "; " + step[2]
	}
	if err := in.db.locker.lockOrRetry(locks); err != nil {
		return err
	}
	return in.db.main.exec(script)
}

func (t triggers) prepareEffects() error {
	state := &t.db.tx.triggers
	if state.layouts != nil {
		return nil
	}
	unwatched, err := t.db.main.value(`SELECT prrelid::regclass FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
		WHERE pubname = $1 AND prrelid NOT IN (SELECT tgrelid FROM pg_trigger WHERE tgfoid = to_regprocedure($2) AND tgenabled = 'A')`,
		ourName, effectFunction)
	if err != nil {
		return err
	} else if unwatched != "" {
		cause := "what triggers write to " + unwatched + " cannot be seen, since the user does not own it"
		grant := "ALTER TABLE " + unwatched + " OWNER TO " + t.db.server.user() + ";"
		return &engine.PrivilegeError{Err: t.db.server.needsSuperuser(cause, grant), Cause: cause, Remedy: askSuperuser + grant}
	}
	state.layouts = map[string]*effectLayout{}
	// A trigger's function may run with another role's rights.
	return t.db.main.exec("CREATE TEMP TABLE IF NOT EXISTS " + effectTable + " (part oid, old text, new text, n bigserial PRIMARY KEY) " +
		"ON COMMIT DELETE ROWS; GRANT INSERT ON " + effectTable + " TO PUBLIC; GRANT USAGE ON " + effectTable + "_n_seq TO PUBLIC")
}

// effectsPerFetch bounds memory, since one trigger may write a whole table.
const effectsPerFetch = 256

func (t triggers) drainEffects(each func(*change.Change) error) error {
	state, count := &t.db.tx.triggers, 0
	for more := true; more; {
		// The rows that were deleted stay in the index until the commit, so the search starts after them.
		results, err := t.db.main.run(sqlOf(`WITH taken AS (DELETE FROM `+effectTable+` WHERE n = ANY (ARRAY(SELECT n FROM `+effectTable+
			` WHERE n > $1 ORDER BY n LIMIT `+strconv.Itoa(effectsPerFetch)+`)) RETURNING *) SELECT * FROM taken ORDER BY n`,
			strconv.FormatInt(state.drained, 10)))
		if err != nil {
			return err
		}
		for _, row := range results[0].Rows {
			state.drained = number(row[3])
			if err := t.passEffect(string(row[0]), row[1], row[2], each); err != nil {
				return err
			}
		}
		count, more = count+len(results[0].Rows), len(results[0].Rows) == effectsPerFetch
	}
	if count > 1 {
		t.db.tx.lookups.forget()
	}
	return nil
}

// An effectLayout reads the rows of one table or partition.
type effectLayout struct {
	relation
	computer computer
}

func (t triggers) passEffect(part string, old, updated []byte, each func(*change.Change) error) error {
	l, err := t.layoutOf(part)
	if l == nil {
		return err
	}
	c := change.Change{Table: l.ID}
	for _, side := range []struct {
		text []byte
		row  *change.Row
	}{{old, &c.Old}, {updated, &c.New}} {
		if side.text != nil {
			columns, err := parseRecord(side.text)
			if err != nil {
				return err
			}
			*side.row = l.decode(nil, nil, columns)
		}
	}
	if err := l.computer.fill(&c); err != nil {
		return err
	}
	return each(&c)
}

// layoutOf returns nil for a table that is not captured.
func (t triggers) layoutOf(part string) (*effectLayout, error) {
	layouts := t.db.tx.triggers.layouts
	if l, known := layouts[part]; known {
		return l, nil
	}
	tables, err := t.db.capture.capturedByOID()
	if err != nil {
		return nil, err
	}
	columns, err := t.db.main.query(`SELECT coalesce(pg_partition_root(attrelid)::oid, attrelid), attname FROM pg_attribute
		WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, part)
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	root := parseOID(columns[0][0])
	if layouts[part] = nil; tables[root] != nil {
		l := &effectLayout{relation{capturedTable: tables[root]}, newComputer(&t.db.capture)}
		l.codecs, l.sources = codecsOf(l.Table), mapped(l.Columns, func(c catalog.Column) int {
			return slices.IndexFunc(columns, func(column []string) bool { return column[1] == c.Name })
		})
		layouts[part] = l
	}
	return layouts[part], nil
}
