package sqlite

import (
	"os"

	"example.org/dbremote/sysremote/internal/engine"
)

// A connection stays with the file that it opened, also after another has been moved into its place.
// So every transaction makes sure, at its start and around its commit, that the path still leads to that file.

// replaced is also true while there is no file at the path.
func (db *database) replaced() bool {
	now, err := os.Stat(db.file)
	return err != nil || db.opened == nil || !os.SameFile(db.opened, now)
}

func (db *database) unlessReplaced() error {
	if db.replaced() {
		return db.errorf("%w", engine.ErrReplaced)
	}
	return nil
}

// reopenIfReplaced must be called outside a transaction. If it fails, the next call tries again.
func (db *database) reopenIfReplaced() error {
	if !db.replaced() {
		return nil
	}
	if _, err := locate(db.file, false); err != nil {
		return err
	}
	// The old connection goes first, since closing it would drop the new one's locks on a file that both have open.
	db.scratch.close()
	db.conn.Close()
	*db = database{conn: db.conn, name: db.name, file: db.file, options: db.options, reopened: db.reopened + 1}
	db.linkParts()
	return db.connect()
}

func (db *database) Reopened() int64 { return db.reopened }
