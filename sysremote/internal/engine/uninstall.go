package engine

import "example.org/dbremote/sysremote/internal/catalog"

// An Uninstallation is the caller's part in [DB.Uninstall].
type Uninstallation struct {
	// Locks are taken as by [DB.Lock], and held throughout.
	Locks []string
	// Approve is called in the transaction, once the application can write no captured table.
	// It may read the DB. Its error ends the work.
	Approve func() ([]CounterLeap, error)
}

// A CounterLeap is a move of a table's id counter into a block of global keys. Uninstall moves it back if it still stands at To.
type CounterLeap struct {
	Table    *catalog.Table
	From, To int64
}

// Uninstalled says what [DB.Uninstall] did.
type Uninstalled struct {
	// Found is false if there was nothing to remove.
	Found bool
	// Kept names, a sentence each, what had to stay.
	Kept []string
}
