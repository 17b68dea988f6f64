package sqlite

import (
	"os"
	"time"

	"example.org/dbremote/internal/fileperm"
)

const (
	// walLifetime is how long a connection that stays open leaves its commits in the WAL file.
	walLifetime = time.Second
	// checkpointWait is short, since a run does not end before it, and a later one can do the same.
	checkpointWait = 25 * time.Millisecond
)

// journals looks after the rollback journal and the WAL file, which hold copies of the database's pages.
type journals struct {
	db *database
	// truncateAt is when the WAL file is next to be emptied, or zero.
	truncateAt time.Time
	// prepared is the rollback journal that was made for this transaction, or "".
	prepared string
}

// prepare gives a journal the database's group before a transaction writes to it.
// SQLite copies the database's permissions, but its group only when run by root.
func (j *journals) prepare() {
	if os.Geteuid() == 0 || !fileperm.GroupMatters(j.db.file) {
		return
	}
	// If these fail, SQLite reports the cause when it opens the file.
	wal, journal := companionPath(j.db.file, "-wal"), companionPath(j.db.file, "-journal")
	if _, err := os.Stat(wal); err == nil {
		_ = fileperm.Prepare(wal, j.db.file)
	} else if fileperm.CreateCompanion(journal, j.db.file) == nil {
		j.prepared = journal
	}
}

// removeUnused removes the prepared journal if the transaction wrote nothing. It needs the write lock.
func (j *journals) removeUnused() {
	if j.prepared != "" && j.db.conn.InTransaction() && isEmpty(j.prepared) {
		_ = os.Remove(j.prepared) // An empty journal is harmless.
	}
	j.prepared = ""
}

// committed schedules the truncation of the WAL file.
func (j *journals) committed() {
	if j.truncateAt.IsZero() {
		j.truncateAt = time.Now().Add(walLifetime)
	}
}

func (j *journals) truncateIfDue() {
	if !j.truncateAt.IsZero() && time.Now().After(j.truncateAt) {
		j.truncateAt = time.Time{}
		if !j.truncateWAL() {
			j.committed()
		}
	}
}

// truncateWAL empties the WAL file, unless another connection is using it. While the application keeps
// the database open, that file would keep the older versions of pages, with the values that have been erased since.
func (j *journals) truncateWAL() (done bool) {
	if j.db.replaced() {
		return true // The WAL file may be the new database's by now.
	}
	if j.db.options.ReadOnly || isEmpty(companionPath(j.db.file, "-wal")) {
		return true
	}
	defer j.db.noteWrites()
	return j.db.conn.Locks().TruncateWAL(checkpointWait)
}
