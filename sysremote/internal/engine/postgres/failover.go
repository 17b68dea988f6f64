package postgres

import (
	"context"

	"github.com/jackc/pglogrepl"
)

// From version 17 a standby can keep a copy of the slot. That copy may learn of an advance before the standby has
// the commit that logged those changes, and they would be lost with the primary. So while there are standbys, the slot never
// passes a limit that is stored with the log. A promoted standby whose slot has passed its limit lacks such a commit.

// hasCopiesSQL is true of the slot s if a standby may copy it, or if it is such a copy.
const hasCopiesSQL = `(to_jsonb(s)->>'failover')::bool AND ((to_jsonb(s)->>'synced')::bool
	OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT temporary))`

// idleLimitStep is how much of the server's log an idle site keeps before it writes a new limit.
const idleLimitStep = 16 << 20

// allowFailover marks a slot as one for standbys to copy, which no function can do for a copy of a temporary one.
// It is tried once by each process. Without it, a failover has every table compared anew.
func (c *capture) allowFailover(slot string) {
	if c.triedFailover {
		return
	}
	c.triedFailover = true
	lacks, _ := c.db.main.value("SELECT to_jsonb(s)->>'failover' = 'false' FROM pg_replication_slots s WHERE slot_name = $1", slot)
	if lacks != sqlTrue {
		return
	}
	if sender, err := c.db.server.openSender(); err == nil {
		_ = sender.Exec(context.Background(), "ALTER_REPLICATION_SLOT "+quote(slot)+" (FAILOVER true)").Close()
		_ = sender.Close(context.Background())
	}
}

// raiseIdleLimit comes before the commit. Clear has done it if anything was logged.
func (c *capture) raiseIdleLimit() error {
	s := c.state
	if s == nil || !s.hasCopies || c.reached <= s.limit || c.reached < s.limit+idleLimitStep && s.confirmed <= s.limit {
		return nil
	}
	_, err := c.db.main.run(s.store(c.reached))
	return err
}

// store returns the statement that records the logged snapshot, and that the slot may advance to a position.
func (s *captureState) store(reached pglogrepl.LSN) statement {
	s.limit = max(s.limit, s.confirmed, reached)
	return sqlOf("UPDATE "+stateTable+" SET logged = $1", s.logged+" "+s.limit.String())
}

// permitted returns how far the slot may advance, if all before a position is logged.
func (s *captureState) permitted(reached pglogrepl.LSN) pglogrepl.LSN {
	if s.hasCopies {
		return min(reached, s.limit)
	}
	return reached
}
