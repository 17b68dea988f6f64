package postgres

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/jackc/pglogrepl"
)

// A captureState is the one row of sysremotecapture, and what the server says of its slot.
type captureState struct {
	// exists is set if there is such a table, and intact if its slot still holds all that was written since logged.
	exists, intact bool
	slot           string
	// secret is the prefix of our messages in the server's log, which anybody may write to.
	secret string
	// logged is the snapshot whose transactions are in the site's log.
	logged string
	// drained is set if the slot is at the end of the server's log.
	drained bool
	// confirmed is where the slot is. If hasCopies is set, it may not pass limit.
	confirmed, limit pglogrepl.LSN
	hasCopies        bool
}

const (
	stateTable = ourName + "." + ourName + "capture"
	// lockedSlotSQL is taken by whoever uses the slot, which refuses a second user instead of making it wait.
	lockedSlotSQL = "(SELECT $1::name FROM pg_advisory_xact_lock($2))"
)

// load reads the state, once in a transaction.
func (c *capture) load() (*captureState, error) {
	if c.state != nil && c.db.tx.open {
		return c.state, nil
	}
	if there, err := c.db.HasControl(ourName + "capture"); !there {
		c.state = new(captureState)
		return c.state, err
	}
	rows, err := c.db.main.query(`SELECT c.slot, c.secret, c.logged, s.wal_status <> 'lost' AND p.oid = c.publication,
			s.confirmed_flush_lsn >= pg_current_wal_insert_lsn(), s.confirmed_flush_lsn, `+hasCopiesSQL+`, to_jsonb(s)->>'synced' = 'true'
		FROM `+stateTable+` c LEFT JOIN pg_publication p ON p.pubname = $1
		LEFT JOIN pg_replication_slots s ON s.slot_name = c.slot AND s.database = current_database()`, ourName)
	if err != nil {
		return nil, err
	}
	c.state = &captureState{exists: true}
	for _, r := range rows {
		logged, limit, _ := strings.Cut(r[2], " ")
		s := &captureState{exists: true, slot: r[0], secret: r[1], logged: logged, drained: r[4] == sqlTrue, hasCopies: r[6] == sqlTrue}
		s.confirmed, _ = pglogrepl.ParseLSN(r[5]) // One that is missing counts as 0.
		s.limit, _ = pglogrepl.ParseLSN(limit)
		s.intact = r[3] == sqlTrue && (r[7] != sqlTrue || s.confirmed <= s.limit)
		c.state = s
	}
	return c.state, nil
}

// A tempSlot is a slot made for a site that has no intact one. It is temporary, so that a
// process which dies leaves nothing that holds the server's log.
type tempSlot struct {
	name string
	// madePublication is set if the publication was made for it, and persisted once it has a permanent copy.
	madePublication, persisted bool
	// permanentName names that copy, once Install wants it.
	permanentName string
}

// begin makes a temporary slot if the site needs one, before a write transaction's snapshot. That waits for
// every transaction that has written, so it could not be done later.
func (c *capture) begin() (founding bool, err error) {
	c.forget()
	s, err := c.load()
	if err == nil && s.exists {
		err = c.releaseRefused()
	}
	if err != nil || s.intact {
		return false, err
	}
	if err := c.db.inspect().checkServer(); err != nil {
		return false, err
	}
	s.secret = cmp.Or(s.secret, ourName+" "+rand.Text())
	c.tempSlot, c.triedFailover = &tempSlot{name: slotName()}, false
	if err := c.publish(!s.exists); err != nil {
		return false, err
	}
	err = c.db.side.runReconnecting(func() error {
		_, err := c.db.side.value("SELECT pg_create_logical_replication_slot($1, 'pgoutput', true)", c.tempSlot.name)
		return err
	})
	return !s.exists, c.db.main.explainSlot(err)
}

// publish makes the publication. It comes before the slot, since decoding fails on any change that is older than the publication.
// So a process that is killed while it makes a site leaves an empty one, which the next takes for its own.
func (c *capture) publish(founding bool) error {
	found, err := c.db.main.query(`SELECT pg_has_role(pubowner, 'USAGE'),
		NOT EXISTS (SELECT FROM pg_publication_tables t WHERE t.pubname = p.pubname)
		FROM pg_publication p WHERE pubname = $1`, ourName)
	switch {
	case err != nil:
	case len(found) == 0:
		var options string
		if options, err = c.db.main.value(optionsSQL); err == nil {
			err = c.db.main.exec("CREATE PUBLICATION " + ourName + " WITH " + options)
		}
		c.tempSlot.madePublication = err == nil
	case found[0][0] != sqlTrue:
		err = c.db.server.needsSuperuser("the publication "+ourName+" belongs to another user",
			"ALTER PUBLICATION "+ourName+" OWNER TO "+c.db.server.user()+";")
	default:
		c.tempSlot.madePublication = founding && found[0][1] == sqlTrue
	}
	return err
}

// isOurSlotSQL is true of the names that slotName gives.
const isOurSlotSQL = "slot_name ~ '^" + ourName + "_[a-z2-7]{16}$'"

// slotName is never the same twice, so a slot that was made anew cannot pass for the one that was lost.
func slotName() string { return ourName + "_" + strings.ToLower(rand.Text()[:16]) }

// adoptTempSlot has the temporary slot take over from the transaction's snapshot on.
func (c *capture) adoptTempSlot() error {
	if c.tempSlot == nil {
		return nil
	}
	logged, err := c.db.tx.currentSnapshot()
	if err != nil {
		return err
	}
	c.tempSlot.permanentName = cmp.Or(c.tempSlot.permanentName, slotName())
	_, err = c.db.main.run(sqlOf("DELETE FROM "+stateTable),
		sqlOf("INSERT INTO "+stateTable+" SELECT $1, $2, $3, oid FROM pg_publication WHERE pubname = $4", c.tempSlot.permanentName,
			c.state.secret, logged, ourName))
	c.state = &captureState{exists: true, intact: true, slot: c.tempSlot.permanentName, secret: c.state.secret, logged: logged}
	c.nothingWaiting = true
	return err
}

// persistSlot makes the permanent copy of the temporary slot, just before the commit.
func (c *capture) persistSlot() error {
	if c.tempSlot == nil || c.tempSlot.permanentName == "" {
		return nil
	}
	_, err := c.db.side.value("SELECT pg_copy_logical_replication_slot($1, $2, false)", c.tempSlot.name, c.tempSlot.permanentName)
	c.tempSlot.persisted = err == nil
	return c.db.main.explainSlot(err)
}

// end tidies up after the transaction. What fails here is made up for by a later one.
func (c *capture) end(committed bool) {
	c.closeStream()
	if c.tempSlot != nil {
		c.dropUnusedSlots(committed)
	}
	if committed && c.reached != 0 && !c.db.options.ReadOnly {
		_ = c.advanceSlot(c.state.permitted(c.reached))
	}
	if committed && c.db.tx.writing && !c.db.tx.forked && c.state != nil && c.state.intact && !c.db.main.inTransaction() {
		c.allowFailover(c.state.slot)
	}
	c.forget()
}

// dropUnusedSlots leaves the database no slot of ours but the one in use.
func (c *capture) dropUnusedSlots(committed bool) {
	side, inUse := c.db.side, committed && c.tempSlot.persisted
	const drop = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		WHERE database = current_database() AND (NOT active OR active_pid = pg_backend_pid()) AND `
	_ = side.runReconnecting(func() (err error) {
		if inUse {
			_, err = side.value(drop+isOurSlotSQL+" AND slot_name <> $1", c.tempSlot.permanentName)
		} else {
			_, err = side.value(drop+"slot_name IN ($1, $2)", c.tempSlot.name, c.tempSlot.permanentName)
		}
		if err == nil && !inUse && c.tempSlot.madePublication {
			err = side.exec("DROP PUBLICATION IF EXISTS " + ourName)
		}
		return err
	})
}

// advanceSlot frees the server's log before a position. A crash may put the slot back,
// which only makes the next Read pass over more.
func (c *capture) advanceSlot(to pglogrepl.LSN) error {
	_, err := c.db.side.run(sqlOf("SELECT pg_advisory_xact_lock($1)", lockKey("slot")),
		sqlOf(`SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots
			WHERE slot_name = $1 AND confirmed_flush_lsn < $2`, c.state.slot, to.String()))
	return err
}
