package postgres

import (
	"errors"

	"example.org/dbremote/sysremote/internal/engine"
)

// retryHints are what a transaction that has to be run again tells the next try.
type retryHints struct {
	// contended holds the tables in which the application got in the way, and collisions counts how often.
	contended  map[string]bool
	collisions int
	// lock holds the tables that must be locked before the snapshot is taken.
	lock tableLocks
	// clashes holds those that a commit found, by their indexes' oids.
	clashes map[string]knownClashes
	// refusedCommits counts the commits at which the server found a deferred constraint broken.
	refusedCommits int
	// suspects holds those of each table, and batchFailures counts the tries that have met any.
	suspects      map[string]suspects
	batchFailures int
}

// plainRetries is how often a collision is met by only trying again.
const plainRetries = 2

// noteCollision learns from a write's error. A row that is always being updated would otherwise starve the agent.
func (t *transactions) noteCollision(table string, err error) error {
	if l := &t.hints; errors.Is(err, engine.ErrRetry) {
		addTo(&l.contended, table)
		if l.collisions++; l.collisions > plainRetries {
			for table := range l.contended {
				l.lock.raise(table, noWriters)
			}
		}
	} else if hasCode(err, codeLockTimeout) {
		return t.db.server.newError(engine.ErrRowLocked, err,
			"an open transaction keeps "+table+" or a row of it locked; try again later, or raise --busy-timeout")
	}
	return err
}
