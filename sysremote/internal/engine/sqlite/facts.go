package sqlite

import "example.org/dbremote/sysremote/internal/engine"

// Facts are all false: SQLite runs in this process, has one writer at a time, and captures with triggers.
func (*database) Facts() engine.Facts { return engine.Facts{} }

// The optional roles that this engine keeps.
var (
	_ engine.Resumable = (*rows)(nil)
	_ engine.Suspender = (*capture)(nil)
)
