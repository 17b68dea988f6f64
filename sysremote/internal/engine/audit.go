package engine

import (
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// An Auditor is a Capture that can miss writes, and finds them by comparing the tables with a digest of what it has passed on.
// The digest follows Capture.Read and all that is written through the DB. Such a write gives [ErrRetry] rather than
// overwrite a row that differs from the digest, and the next Audit then finds the difference.
//
// A change that is found has no more than the digest can tell. The Old of an update lacks the columns that may have changed,
// and that of a delete has only the key. Once passed on, a change counts as part of the digest.
type Auditor interface {
	// Track makes the digests that are missing, or that no longer fit their tables. It comes after Install.
	Track() error
	// Tracks reports whether a table has a digest.
	Tracks(table change.TableID) (bool, error)
	// Forget drops a table's digest, so that Track makes it from the rows as they are.
	Forget(table change.TableID) error
	// AuditDue reports whether Audit may have anything to write, once the waiting changes have been read. It is for a
	// transaction that only reads. What it finds to agree, the next Audit need not compare while it has the write lock.
	AuditDue() (bool, error)
	// Audit compares the parts of the tables that are in doubt and, within a budget, the next of all others. It must come
	// after Read has come to the end. It returns the tables that differ in a way that it cannot spell out.
	Audit(each func(*change.Change) error) (unsure []change.TableID, err error)
	// Compare audits all of one table, given as in [Drift.Now]. It reports false if it cannot spell out the difference.
	Compare(table change.TableID, now *catalog.Table, each func(*change.Change) error) (exact bool, err error)
	// MatchColumns says for each column of a captured table, and each of a table that is there now, whether they hold the
	// same values. It is false where the values prove nothing. It writes nothing.
	MatchColumns(was, now *catalog.Table) ([][]bool, error)
	// Replaced returns, once, the tables with [catalog.Table.ReplaceAudited] in which Read has met a write that may have replaced a row.
	Replaced() []change.TableID
	// Checked returns when each table was last found to agree with its digest from end to end.
	Checked() map[change.TableID]time.Time
}
