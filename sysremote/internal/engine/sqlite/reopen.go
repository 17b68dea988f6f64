package sqlite

import (
	"io/fs"
	"os"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// An openFile is the file that the connection has. A connection stays with it, also after another has been moved into
// its place. So every transaction makes sure, at its start and around its commit, that the path still leads there.
type openFile struct {
	db *database
	// opened is nil while there is no connection. reopened counts the files before it.
	opened   fs.FileInfo
	reopened int64
	// commits is [conn.Conn.Commits] when opened was taken.
	commits uint32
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

// overwritten reports whether the file has been written, though SQLite knows of no commit, as when a backup is copied over it.
// In WAL mode the connection would go on with the pages that it has in memory. It must be called outside a transaction.
func (f *openFile) overwritten() (bool, error) {
	opened, commits := f.opened, f.commits
	if f.noteWrites(); opened.Size() == f.opened.Size() && opened.ModTime().Equal(f.opened.ModTime()) {
		return false, nil
	}
	// Any read has the connection notice other connections' commits.
	_, err := f.db.conn.Int("PRAGMA data_version")
	if f.commits = f.db.conn.Commits(); err != nil {
		return false, err
	}
	// Beside a WAL file with content, it was a checkpoint.
	return f.commits == commits && isEmpty(companionPath(f.db.file, "-wal")), nil
}

// noteWrites takes the file's present state for one that SQLite has brought about.
func (f *openFile) noteWrites() {
	if now, err := os.Stat(f.db.file); err == nil && f.opened != nil && os.SameFile(f.opened, now) {
		f.opened, f.commits = now, f.db.conn.Commits()
	}
}

// reopenIfReplaced must be called outside a transaction. If it fails, the next call tries again.
func (f *openFile) reopenIfReplaced() error {
	if !f.replaced() {
		// A file that is only half copied reads as damaged.
		if overwritten, err := f.overwritten(); !overwritten && !conn.Damaged(err) {
			return err
		}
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

func (f *openFile) OpenElsewhere() bool { return f.db.conn.Locks().OpenElsewhere() }
