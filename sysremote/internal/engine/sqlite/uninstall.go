package sqlite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// addedAutoincrement is what OwnSequence puts in a table's text. The comment tells it from
// the application's own word, and follows the table through a rename or a dump.
const addedAutoincrement = " AUTOINCREMENT /* added by dbremote */"

// ownTable matches the names of the agent's tables and views, and not a person's sysremoteuser_copy.
var ownTable = regexp.MustCompile(`^` + prefix + `[a-z]+$`)

// ours reports whether the object goes with the agent, by itself or with its table.
func (o *object) ours() bool {
	return ownTable.MatchString(o.table) || o.kind == kindTrigger && hasPrefix(o.name, prefix)
}

func (db *database) Uninstall(how engine.Uninstallation) (done engine.Uninstalled, err error) {
	if done, err = db.uninstallLocked(how); err != nil {
		return done, err
	}
	// No agent can need them now that there is no site.
	removed, err := db.removeLockFiles()
	done.Found = done.Found || removed
	return done, err
}

func (db *database) uninstallLocked(how engine.Uninstallation) (done engine.Uninstalled, err error) {
	for _, name := range how.Locks {
		release, err := db.Lock(name)
		if err != nil {
			return done, err
		}
		defer release()
	}
	if err := db.Begin(); err != nil {
		return done, err
	}
	if done, err = db.takeOut(how); err == nil {
		err = db.Commit()
	}
	if err != nil {
		_ = db.Rollback() // The first error is the one that says what happened.
	}
	return done, err
}

func (db *database) takeOut(how engine.Uninstallation) (done engine.Uninstalled, err error) {
	l, err := db.layout()
	if err != nil {
		return done, err
	}
	if done.Found = slices.ContainsFunc(l.objects, (*object).ours); !done.Found {
		return done, nil
	}
	leaps, err := how.Approve()
	if err != nil {
		return done, err
	}
	var drops []string
	for _, o := range l.objects {
		switch {
		case o.ours() && o.kind == kindTrigger:
			drops = slices.Insert(drops, 0, "DROP TRIGGER main."+syntax.Quote(o.name))
		case o.ours() && o.kind != kindIndex:
			drops = append(drops, "DROP "+strings.ToUpper(o.kind)+" main."+syntax.Quote(o.name))
		case o.ours():
		case l.usesOurs(o):
			return done, db.errorf("the %s %s uses a table of dbremote's, and would break without it; drop or change it first", o.kind, o.name)
		case hasPrefix(o.name, prefix) && o.kind != kindIndex:
			done.Kept = append(done.Kept, fmt.Sprintf("The %s %s stays: dbremote did not make it.", o.kind, o.name))
		}
	}
	if err := db.undoLeaps(l, leaps); err != nil {
		return done, err
	}
	if err := db.alter(drops...); err != nil {
		return done, err
	}
	return done, db.removeAutoincrements(l)
}

// usesOurs reports whether a view or a trigger names a table or a view of the agent's.
func (l *layout) usesOurs(o *object) bool {
	return (o.kind == kindView || o.kind == kindTrigger) && slices.ContainsFunc(syntax.Scan(o.sql), func(t syntax.Token) bool {
		return t.IsName() && l.find(t.Name()) != nil && l.find(t.Name()).ours()
	})
}

func (db *database) undoLeaps(l *layout, leaps []engine.Leap) error {
	if l.find(counters) == nil {
		return nil
	}
	for _, leap := range leaps {
		// A counter below the highest id does no harm: SQLite goes by the greater of the two.
		sql := "UPDATE main." + counters + " SET seq = ?2 WHERE name = ?1 AND seq = ?3"
		if leap.From == 0 {
			sql = "DELETE FROM main." + counters + " WHERE name = ?1 AND seq = ?3"
		}
		if _, err := db.conn.Exec(sql, change.String(leap.Table.Name), change.Int(leap.From), change.Int(leap.To)); err != nil {
			return err
		}
	}
	return nil
}

// counters is SQLite's table for AUTOINCREMENT.
const counters = "sqlite_sequence"

func (db *database) removeAutoincrements(l *layout) error {
	removed, needed := false, false
	for _, o := range l.objects {
		if o.kind != kindTable && o.kind != kindShadow || o.ours() {
			continue
		}
		tokens := syntax.Scan(o.sql)
		word := slices.IndexFunc(tokens, func(t syntax.Token) bool { return t.Is("AUTOINCREMENT") })
		if word < 0 {
			continue
		}
		at := tokens[word].Offset - 1
		rest, added := strings.CutPrefix(o.sql[at:], addedAutoincrement)
		if !added {
			needed = true
			continue
		}
		if err := db.redefine(o.name, o.sql[:at]+rest); err != nil {
			return err
		}
		if _, err := db.conn.Exec("DELETE FROM main."+counters+" WHERE name = ?", change.String(o.name)); err != nil {
			return err
		}
		removed = true
	}
	if !removed || needed {
		return nil
	}
	// SQLite drops that table only under another name.
	const alias = prefix + "sequence"
	err := db.editSchema("UPDATE main.sqlite_master SET name = ?1, tbl_name = ?1, sql = 'CREATE TABLE ' || ?1 || '(name, seq)' WHERE name = ?2",
		change.String(alias), change.String(counters))
	if err != nil {
		return err
	}
	return db.alter("DROP TABLE main." + alias)
}

func (db *database) removeLockFiles() (removed bool, err error) {
	file, err := filepath.EvalSymlinks(db.file)
	if err != nil {
		return false, err
	}
	folder, start := filepath.Split(file + "-" + prefix + "-")
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, start) && strings.HasSuffix(name, ".lock") {
			removed, err = true, errors.Join(err, os.Remove(filepath.Join(folder, name)))
		}
	}
	if err != nil {
		return removed, db.errorf("it is no longer a site, but its lock files cannot be removed (%w); delete %s*.lock by hand", err, start)
	}
	return removed, nil
}
