package sqlite

import (
	"cmp"
	"os"
	"strconv"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// filePragmas are the settings that a new database takes from its parent, in the order in
// which they must be set. The first three cannot be changed after the first write.
var filePragmas = []string{"encoding", "page_size", "auto_vacuum", "journal_mode", "user_version", "application_id"}

// firstTransactional is the position of the first of them that a rollback undoes.
const firstTransactional = 4

func readSettings(db *conn.Conn) (map[string]string, error) {
	settings := map[string]string{}
	for _, name := range filePragmas {
		v, err := db.Value("PRAGMA " + name)
		if err != nil {
			return nil, err
		}
		settings[name] = cmp.Or(v.Bytes(), v.String())
	}
	// Of the journal modes, only this one belongs to the file.
	if settings["journal_mode"] != "wal" {
		delete(settings, "journal_mode")
	}
	return settings, nil
}

// applySettings sets the pragmas of a database that is still empty. Some cannot be set
// once a transaction has begun, so it reconnects and begins the transaction again.
func (e schemaEditor) applySettings(settings map[string]string) error {
	ps, err := e.db.loadSchema()
	if err != nil || len(settings) == 0 || len(ps.Objects) > 0 {
		return err
	}
	if info, err := os.Stat(e.db.file); err != nil || info.Size() > 0 {
		return err
	}
	within := e.db.conn.InTransaction()
	e.db.forgetSchema()
	e.db.scratch.close()
	e.db.conn.Close()
	e.db.dataVersion = 0
	if err := e.db.connect(); err != nil {
		return err
	}
	for i, name := range filePragmas {
		if i == firstTransactional && within {
			if err := e.db.Begin(); err != nil {
				return err
			}
		}
		if value, ok := settings[name]; ok && value != "0" {
			if err := e.db.conn.Run("PRAGMA " + name + " = " + syntax.Text(value)); err != nil {
				return err
			}
		}
	}
	return nil
}

// followUserVersion takes the consolidated site's user_version if that has changed, unless this site's application has gone further.
func followUserVersion(db *conn.Conn, a engine.Alteration) error {
	was, wasKnown := userVersion(a.From)
	now, nowKnown := userVersion(a.To)
	if !wasKnown || !nowKnown || was == now {
		return nil
	}
	here, err := db.Int("PRAGMA user_version")
	if err != nil || here != was && here >= now {
		return err
	}
	return db.Run("PRAGMA user_version = " + strconv.FormatInt(now, 10))
}

func userVersion(dump engine.SchemaDump) (version int64, known bool) {
	version, err := strconv.ParseInt(dump.Settings["user_version"], 10, 32)
	return version, err == nil
}
