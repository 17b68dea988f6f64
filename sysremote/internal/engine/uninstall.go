package engine

import "example.org/dbremote/sysremote/internal/catalog"

// An Uninstallation is the caller's part in [DB.Uninstall].
type Uninstallation struct {
	// Locks are taken as by [DB.Lock], and held throughout.
	Locks []string
	// Approve is called in the transaction, once the application can write no captured table.
	// It may read the DB. Its error ends the work.
	Approve func() ([]Leap, error)
}

// A Leap is a move of a table's counter into a key block. It is undone if the counter still stands at To.
type Leap struct {
	Table    *catalog.Table
	From, To int64
}

// Uninstalled says what came of it.
type Uninstalled struct {
	// Found is false if there was nothing to remove.
	Found bool
	// Kept names, a sentence each, what had to stay.
	Kept []string
}
