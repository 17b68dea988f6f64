package sqlite

import (
	"io/fs"
	"os"

	"example.org/dbremote/sysremote/internal/engine"
)

// An openFile is the file that the connection has. A connection stays with it, also after another has been moved into
// its place. So every transaction makes sure, at its start and around its commit, that the path still leads there.
type openFile struct {
	db *database
	// opened is nil while there is no connection. reopened counts the files before it.
	opened   fs.FileInfo
	reopened int64
}

// replaced is also true while there is no file at the path.
func (f *openFile) replaced() bool {
	now, err := os.Stat(f.db.file)
	return err != nil || f.opened == nil || !os.SameFile(f.opened, now)
}

func (f *openFile) unlessReplaced() error {
	if f.replaced() {
		return f.db.errorf("%w", engine.ErrReplaced)
	}
	return nil
}

// reopenIfReplaced must be called outside a transaction. If it fails, the next call tries again.
func (f *openFile) reopenIfReplaced() error {
	if !f.replaced() {
		return nil
	}
	db := f.db
	if _, err := locate(db.file, false); err != nil {
		return err
	}
	// The old connection goes first, since closing it would drop the new one's locks on a file that both have open.
	db.scratch.close()
	db.conn.Close()
	*db = database{openFile: openFile{reopened: f.reopened + 1}, conn: db.conn, name: db.name, file: db.file, options: db.options}
	linkParts(db)
	return db.connect()
}

func (f *openFile) Reopened() int64 { return f.reopened }
