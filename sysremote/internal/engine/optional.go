package engine

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// The roles in this file are found by a type assertion. An engine keeps those that suit its database.

// A Batcher is a DB that reads and writes many rows in one call, to save round trips.
type Batcher interface {
	// FindAll returns for each key the whole row, or nil. If a key does not fit its
	// columns, the error is a [*ConstraintError].
	FindAll(table *catalog.Table, keys []change.Row) ([]change.Row, error)
	// NewBatch starts one, in a transaction from Begin that has none.
	NewBatch() Batch
}

// A Batch lets work that goes row by row take few round trips, and changes none of its results.
//
// At first it gathers: a read of rows or of an expression that it cannot answer is noted, and fails with [ErrNotFetched].
// Nothing may be written meanwhile.
type Batch interface {
	// Fetch reads what has been noted, and reports whether there was anything.
	Fetch() (fetched bool, err error)
	// Predict returns the row that a write is expected to leave, and writes nothing. stored is nil for an insert.
	Predict(table *catalog.Table, stored, set change.Row) (change.Row, error)
	// Run ends the gathering, and runs work, whose writes it may put off until its end. If one of those then comes out
	// otherwise than it was reported to, the error is [ErrRetry], and the next try reports it rightly.
	Run(work func() error) error
	// Close forgets all that it holds.
	Close()
}

// A Pipeliner is a Control that sends many statements in one round trip.
type Pipeliner interface {
	// ExecLater and UpsertLater are Exec and Upsert without their counts. They may only run just before the DB's
	// next statement. If they fail, so does that one, and the transaction.
	ExecLater(sql string, args ...change.Value) error
	UpsertLater(table ControlTable, update []string, rows ...change.Row) error
	// QueryAll returns a page of the result of each query.
	QueryAll(queries []Query, page Page) ([][]change.Row, error)
}

// A Query is one of the control tables.
type Query struct {
	SQL  string
	Args []change.Value
}

// A Respeller is a Rows that may store a value in another spelling than it was given in, as 1.50 for 1.5.
type Respeller interface {
	// Rewrite is Update, and returns the row as stored, or nil if there is none.
	Rewrite(identity, set change.Row) (change.Row, error)
	// StandsFor reports whether a value that another site has is the stored one, in another spelling.
	StandsFor(column int, given, stored change.Value) (bool, error)
}

// A Filler is a Rows that can write all its rows in one statement.
type Filler interface {
	// Fill gives every row the values present in set. It comes between Schema.ApplyAlteration and Capture.Install.
	// If the table refuses any row, or must be written row by row, it reports false and changes nothing.
	Fill(set change.Row) (done bool, err error)
}

// An IncrementalScanner is a Rows whose long scans keep the application from writing, and so are cut short.
type IncrementalScanner interface {
	// ScanFrom is Scan, from a place that it has returned or from nil, until each returns
	// false. It returns nil at the end. The next call may be in another transaction, as
	// long as the schema's fingerprint is the same: a row not written meanwhile is passed on once.
	ScanFrom(place change.Row, each func(change.Row) (more bool, err error)) (change.Row, error)
	// Prime finds in one pass the rows that have these whole values, which all have the
	// same columns. For the rest of the transaction, each is then found without a scan.
	Prime(identities []change.Row) error
}

// A RowidScanner is a Rows whose table may number its rows outside their columns. An application can refer to them by that.
type RowidScanner interface {
	// ScanInserts is Scan with each row as an Insert, which has a [change.Change.Rowid] if the row has a hidden one.
	ScanInserts(each func(change.Change) error) error
}

// A ControlHider is a Schema whose applications would take the agent's tables for their own, unless they are told otherwise.
type ControlHider interface {
	// HideControlTables tells them, in the application's own tables. It comes before the first Capture.Install, and Uninstall undoes it.
	HideControlTables() error
}

// A KeyHolder is a [DB] whose control tables other tools may copy, so that secrets are stored there encrypted.
type KeyHolder interface {
	// WrappingKey returns 32 bytes that are kept outside all tables, and in every backup. If there are none yet it
	// returns nil, or with create makes them in the present transaction.
	WrappingKey(create bool) ([]byte, error)
}

// A Reindexer is a Schema with indexes that the agent keeps, and that the first release let go stale.
type Reindexer interface {
	// RefillIndexes fills those anew from their tables.
	RefillIndexes() error
}

// A Suspender is a Capture that is in the way of some changes to the schema.
type Suspender interface {
	// Suspend captures nothing until the next Install. Check still knows renamed tables and
	// columns, and has a Doubt of every table. Nothing captured may be waiting.
	Suspend() error
}

// A Reopener is a [DB] in a file. If another file takes its place, the next transaction is on that one.
type Reopener interface {
	// Reopened counts how often that has happened. What was read before is then of no use.
	Reopened() int64
}

// A Sharer is a [DB] that may know that it has its database to itself.
type Sharer interface {
	// OpenElsewhere is false only if no other connection is open, in any process, so that none can be waiting for a lock.
	OpenElsewhere() bool
}

// A Recomputer is a [Capture] whose application has another copy of the database's code than the agent.
type Recomputer interface {
	// Miscomputed reports whether a waiting change shows that the two compute an index or a column
	// differently. Its table is then described as unfit, though the schema is the same.
	Miscomputed() (bool, error)
}

// A ConstantChecker is a DB whose filters read constants otherwise than the application's statements may.
type ConstantChecker interface {
	// CheckConstants fails if a valid filter has one that would mean something else to the application.
	CheckConstants(table *catalog.Table, sql string) error
}

// A KeySampler is a Capture that stops at a restore, and has hashes of some of each table's keys as they were before.
// They show that a row which is missing was in the backup, and so has been deleted since.
type KeySampler interface {
	// SampledKeys returns them, and whether they are those of all rows. It must come before Install.
	SampledKeys(table *catalog.Table) (hashes []uint32, all bool, err error)
	// SampleKey returns the hash of a row's key.
	SampleKey(table *catalog.Table, row change.Row) uint32
}

// A WriteCounter is a Capture that stops at a restore, and whose database counts the writes to each table.
type WriteCounter interface {
	// WritesSinceRestore must come before Install.
	WritesSinceRestore(table *catalog.Table) (UnloggedWrites, error)
}

// UnloggedWrites says what may have been done to a table since a restore, besides inserts.
type UnloggedWrites struct {
	Updated, Deleted bool
	// MayPredate is set if the rows that [Capture.SinceRestore] finds include those that were waiting to be logged at the backup.
	MayPredate bool
}
