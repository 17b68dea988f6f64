package postgres

import (
	"slices"

	"github.com/jackc/pglogrepl"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// capture passes on the transactions that the present snapshot sees and the one stored by
// the last Clear did not. So the tables, as the agent sees them, are just the end of its log.
type capture struct {
	db     *database
	tables []*catalog.Table
	// triedFailover is set by allowFailover.
	triedFailover bool
	keySampler
	captureTx
}

// A captureTx is what capture knows within one transaction.
type captureTx struct {
	state    *captureState
	tempSlot *tempSlot
	// stream is where Waiting stopped, for Read to go on from.
	stream *stream
	// nothingWaiting is set once nothing is known to wait.
	nothingWaiting bool
	// read is how far the slot may advance after a Clear, and reached how far after the commit.
	read, reached pglogrepl.LSN
	// missed holds the tables of which Read came upon changes that it could not tell in full.
	missed map[string]bool
	// published holds the tables that were in the publication before Install first changed it.
	published map[string]bool
	// followed holds the samples that the stream has kept in step.
	followed map[change.TableID]*sample
}

func (c *capture) forget() { c.captureTx = captureTx{} }

func (c *capture) Use(tables []*catalog.Table) {
	c.tables = slices.Clone(tables)
	c.db.forgetSchema()
}

// Waiting in a write transaction counts only to 1, and leaves the rest to Read.
func (c *capture) Waiting() (count int64, err error) {
	if !c.db.tx.open {
		if err := c.db.BeginRead(); err != nil {
			return 0, err
		}
		if count, err = c.Waiting(); err != nil {
			_ = c.db.Rollback()
			return 0, err
		}
		return count, c.db.Commit()
	}
	if c.stream != nil {
		return 1, nil
	}
	s, err := c.peek()
	if s == nil {
		return 0, err
	}
	for {
		found, err := s.next()
		switch {
		case err != nil:
			return 0, err
		case found && c.db.tx.writing:
			return 1, nil
		case found:
			count++
		default:
			if c.stream = nil; count == 0 {
				c.nothingWaiting, c.reached = true, s.reached
			}
			return count, nil
		}
	}
}

func (c *capture) Read(_ int64, each func(*change.Change) (bool, error)) (position int64, end bool, err error) {
	s, found := c.stream, true
	if s == nil {
		if s, err = c.peek(); s == nil {
			return 0, err == nil, err
		}
		found, err = s.next()
	}
	defer c.closeStream()
	var last int64
	computer := newComputer(c)
	commit := func() error {
		_, err := each(&change.Change{Op: change.Commit, Flags: change.Atomic})
		return err
	}
	for ; found && err == nil; found, err = s.next() {
		if s.incomplete != nil {
			addTo(&c.missed, s.incomplete.Name)
		}
		if s.change.Op == change.Commit {
			continue
		}
		if last != 0 && last != s.transactions {
			if err := commit(); err != nil {
				return 0, false, err
			}
		}
		last = s.transactions
		if err := computer.fill(&s.change); err != nil {
			return 0, false, err
		}
		if _, err := each(&s.change); err != nil {
			return 0, false, err
		}
	}
	if err == nil && last != 0 {
		err = commit()
	}
	if err != nil {
		return 0, false, err
	}
	c.stream, c.read = nil, s.reached
	return 0, true, nil
}

// Clear is stored with the log, and the slot advances only after both are durable: a
// crash at any point loses nothing and repeats nothing.
func (c *capture) Clear() error {
	c.closeStream()
	s, err := c.load()
	if err != nil || !s.intact {
		return err
	}
	if s.logged, err = c.db.tx.currentSnapshot(); err != nil {
		return err
	}
	statements := []statement{s.store(max(c.reached, c.read))}
	for name := range c.missed {
		statements = append(statements, sqlOf("UPDATE "+installedTable+" SET signature = '' WHERE name = $1", name))
	}
	c.nothingWaiting, c.reached, c.missed = true, max(c.reached, c.read), nil
	_, err = c.db.main.run(statements...)
	return err
}

// closeStream gives up a stream that was not read to its end.
func (c *capture) closeStream() {
	if c.stream != nil {
		c.stream.reader.abandon()
		c.stream = nil
	}
}
