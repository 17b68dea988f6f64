package sqlite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// addedAutoincrement is what the agent adds to a table's SQL for global keys. The comment
// tells it from an AUTOINCREMENT of the application's, and survives a rename or a dump.
const addedAutoincrement = " AUTOINCREMENT /* added by dbremote */"

// agentTableName matches the names of the agent's tables and views, and not a person's sysremoteuser_copy.
var agentTableName = regexp.MustCompile(`^` + dbschema.Prefix + `[a-z]+$`)

// isAgents reports whether the object belongs to the agent, by itself or through its table.
func isAgents(o *dbschema.Object) bool {
	return agentTableName.MatchString(o.Table) || o.Kind == dbschema.KindTrigger && dbschema.HasPrefix(o.Name, dbschema.Prefix)
}

// An uninstaller removes all that the agent added to a database.
type uninstaller struct{ db *database }

func (db *database) Uninstall(how engine.Uninstallation) (done engine.Uninstalled, err error) {
	if done, err = (uninstaller{db}).uninstallLocked(how); err != nil {
		return done, err
	}
	// No agent can need them now that there is no site.
	removed, err := removeLockFiles(db)
	done.Found = done.Found || removed
	return done, err
}

func (u uninstaller) uninstallLocked(how engine.Uninstallation) (done engine.Uninstalled, err error) {
	for _, name := range how.Locks {
		release, err := u.db.Lock(name)
		if err != nil {
			return done, err
		}
		defer release()
	}
	if err := u.db.Begin(); err != nil {
		return done, err
	}
	if done, err = u.removeAll(how); err == nil {
		err = u.db.Commit()
	}
	if err != nil {
		_ = u.db.Rollback() // The first error is the one that says what happened.
	}
	return done, err
}

func (u uninstaller) removeAll(how engine.Uninstallation) (done engine.Uninstalled, err error) {
	ps, err := u.db.loadSchema()
	if err != nil {
		return done, err
	}
	if done.Found = slices.ContainsFunc(ps.Objects, isAgents); !done.Found {
		return done, nil
	}
	leaps, err := how.Approve()
	if err != nil {
		return done, err
	}
	var drops []string
	for _, o := range ps.Objects {
		switch {
		case isAgents(o) && o.Kind == dbschema.KindTrigger:
			drops = slices.Insert(drops, 0, o.DropSQL())
		case isAgents(o) && o.Kind != dbschema.KindIndex:
			drops = append(drops, o.DropSQL())
		case isAgents(o):
		case usesAgentTable(ps, o):
			return done, u.db.errorf("the %s %s uses a table of dbremote's, and would break without it; drop or change it first",
				o.Kind, o.Name)
		case dbschema.HasPrefix(o.Name, dbschema.Prefix) && o.Kind != dbschema.KindIndex:
			done.Kept = append(done.Kept, fmt.Sprintf("The %s %s stays: dbremote did not make it.", o.Kind, o.Name))
		}
	}
	if err := u.undoLeaps(ps, leaps); err != nil {
		return done, err
	}
	if err := u.db.ddl.run(drops...); err != nil {
		return done, err
	}
	if err := u.undoHiding(ps); err != nil {
		return done, err
	}
	return done, u.removeAutoincrements(ps)
}

// usesAgentTable reports whether a view or a trigger names a table or a view of the agent's.
func usesAgentTable(ps *dbschema.Schema, o *dbschema.Object) bool {
	if o.Kind != dbschema.KindView && o.Kind != dbschema.KindTrigger {
		return false
	}
	return slices.ContainsFunc(syntax.Scan(o.SQL), func(t syntax.Token) bool {
		return t.IsName() && ps.Find(t.Name()) != nil && isAgents(ps.Find(t.Name()))
	})
}

func (u uninstaller) undoLeaps(ps *dbschema.Schema, leaps []engine.CounterLeap) error {
	if ps.Find(sequenceTable) == nil {
		return nil
	}
	for _, leap := range leaps {
		// A counter below the highest id does no harm: SQLite goes by the greater of the two.
		sql := "UPDATE main." + sequenceTable + " SET seq = ?2 WHERE name = ?1 AND seq = ?3"
		if leap.From == 0 {
			sql = "DELETE FROM main." + sequenceTable + " WHERE name = ?1 AND seq = ?3"
		}
		if _, err := u.db.conn.Exec(sql, change.String(leap.Table.Name), change.Int(leap.From), change.Int(leap.To)); err != nil {
			return err
		}
	}
	return nil
}

// sequenceTable is SQLite's table for AUTOINCREMENT.
const sequenceTable = "sqlite_sequence"

func (u uninstaller) removeAutoincrements(ps *dbschema.Schema) error {
	removed, needed := false, false
	for _, o := range ps.Objects {
		if o.Kind != dbschema.KindTable && o.Kind != dbschema.KindShadow || isAgents(o) {
			continue
		}
		tokens := syntax.Scan(o.SQL)
		word := slices.IndexFunc(tokens, func(t syntax.Token) bool { return t.Is("AUTOINCREMENT") })
		if word < 0 {
			continue
		}
		at := tokens[word].Offset - 1
		rest, added := strings.CutPrefix(o.SQL[at:], addedAutoincrement)
		if !added {
			needed = true
			continue
		}
		if err := u.db.ddl.redefine(o.Name, o.SQL[:at]+rest); err != nil {
			return err
		}
		if _, err := u.db.conn.Exec("DELETE FROM main."+sequenceTable+" WHERE name = ?", change.String(o.Name)); err != nil {
			return err
		}
		removed = true
	}
	if !removed || needed {
		return nil
	}
	// SQLite drops that table only under another name.
	const alias = dbschema.Prefix + "sequence"
	err := u.db.ddl.editMaster("UPDATE main.sqlite_master SET name = ?1, tbl_name = ?1, "+
		"sql = 'CREATE TABLE ' || ?1 || '(name, seq)' WHERE name = ?2", change.String(alias), change.String(sequenceTable))
	if err != nil {
		return err
	}
	return u.db.ddl.run("DROP TABLE main." + alias)
}
