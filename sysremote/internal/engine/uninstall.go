package engine

import "example.org/dbremote/sysremote/internal/catalog"

// An Uninstaller is a DB that can take out all that was ever added to it.
type Uninstaller interface {
	// Uninstall does so in a transaction of its own, all or nothing. It needs no whole
	// capture, and also removes what a killed process has left. It fails if something
	// of the application's depends on what would go.
	Uninstall(how Uninstallation) (Uninstalled, error)
}

// An Uninstallation is the caller's part in [Uninstaller.Uninstall].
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
