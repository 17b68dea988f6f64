package sysremote

import (
	"context"
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// Long work is done in database transactions of about one turn. The pause between
// them is longer than SQLite's longest sleep between two tries for the lock, so a
// waiting application is sure to get it.
const (
	turnLength = 500 * time.Millisecond
	turnPause  = 110 * time.Millisecond
	// longestTurn is for a server that is slow to catch up.
	longestTurn = 2 * time.Second
)

// A shift is a series of write transactions that takes turns with the application.
type shift struct {
	*Site
	ctx context.Context
	// limit is the message size that blocks are cut for.
	limit int
	// despite is set to go on although a table is no longer as the catalog has it.
	despite bool
	// tolerant is set to take changes to inherited tables for a migration's, and migrating to end one that this process has run.
	tolerant, migrating bool
	deadline            time.Time
	// moved counts the captured changes put in the log.
	moved int64
	// fed is set if the present transaction has found captured changes.
	fed bool
	// withheld holds those of them that are to be logged after a change of schema, or is nil.
	withheld *store.Spool
	// failedPasses says why SQL has failed that was passed through, by its commit.
	failedPasses map[offsets.Offset]string
}

func (s *Site) shift(ctx context.Context, limit int) *shift {
	return &shift{Site: s, ctx: ctx, limit: messageLimit(limit), failedPasses: map[offsets.Offset]string{}}
}

func (w *shift) turnIsOver() bool { return !w.now().Before(w.deadline) }

// caughtUp runs work in a transaction in which the log holds every change made so
// far, and the catalog describes the schema. Whatever reads a row for the log, or
// applies a change, needs both.
func (w *shift) caughtUp(work func() error) error {
	for done := false; !done; {
		if !w.deadline.IsZero() && w.turnIsOver() {
			if !w.db.Facts().ConcurrentWrites {
				w.options.Clock.Sleep(turnPause)
			}
			w.deadline = time.Time{}
		}
		err := w.write(w.ctx, func() error {
			if w.deadline.IsZero() {
				w.deadline = w.now().Add(turnLength)
			}
			var err error
			start := w.now()
			if done, err = w.catchUp(); err != nil || !done {
				return err
			}
			if now := w.now(); w.db.Facts().LogCapture {
				// A server reads some seconds of its log again for each turn, which must not use up the turn.
				w.deadline = now.Add(min(max(4*now.Sub(start), turnLength), longestTurn))
			}
			return work()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// catchUp does one turn's work towards that, and reports whether it is done.
func (w *shift) catchUp() (done bool, err error) {
	if err := w.yieldToMigration(); err != nil {
		return false, err
	}
	found, err := w.surveyor().surveyAs(w.tolerant)
	if err != nil {
		return false, err
	}
	if found.obstacle != nil && !w.despite {
		return false, found.obstacle
	}
	if done, err = w.logCaptured(found); err != nil || !done {
		return false, err
	}
	if w.db.Facts().LogCapture && w.fed {
		// A server's log may itself show that writes were missed.
		again, err := w.surveyor().surveyAs(w.tolerant)
		if err != nil {
			return false, err
		}
		if again.changed {
			found = again
		}
	}
	switch {
	case found.changed && found.obstacle == nil:
		err = w.mending(found).run()
	case !found.changed && w.fed:
		err = w.keyKeeper().advanceKeys(true)
	}
	return true, err
}

// logCaptured moves captured changes to the log for one turn, and reports whether it came to their end.
func (w *shift) logCaptured(found survey) (done bool, err error) {
	capture := w.db.Capture()
	w.withheld = nil
	waiting, err := capture.Waiting()
	if w.fed = waiting > 0; err != nil || !w.fed {
		return true, err
	}
	log, err := w.plan.Open("", w.limit, w.now())
	if err != nil {
		return false, err
	}
	log.Leaving = found.unreadable()
	local := w.migrating && w.catalog().Migration != nil && w.catalog().Migration.Local
	if slices.ContainsFunc(found.drifts, func(d engine.Drift) bool { return d.Withhold }) {
		w.withheld = w.store.Spool()
	}
	position, done, err := capture.Read(log.Capture(), func(c *change.Change) (bool, error) {
		switch {
		case local:
			return true, nil
		case w.withheld != nil:
			return true, spool(w.withheld, c)
		}
		if c.Op == change.Commit {
			return !w.turnIsOver(), log.Commit()
		}
		if w.moved++; w.moved%1024 != 0 {
			return true, log.Add(c)
		}
		w.options.Progress(Progress{Task: "Reading changes", Done: w.moved, Total: max(waiting, w.moved)})
		return !w.turnIsOver(), log.Add(c)
	})
	if err != nil {
		return false, err
	}
	if !done {
		return false, log.Pause(position)
	}
	if err := log.Close(); err != nil {
		return false, err
	}
	return true, capture.Clear()
}

// spoolHead is the values before a spooled change's rows: its op, table and time.
const spoolHead = 3

func spool(changes *store.Spool, c *change.Change) error {
	if c.Op == change.Commit {
		return nil
	}
	return changes.Add(slices.Concat(change.Row{change.Int(int(c.Op)), change.Int(c.Table), change.Int(c.Time)}, c.Old, c.New))
}

func unspool(plan *route.Plan, entry change.Row) (*catalog.Table, change.Change) {
	c := change.Change{Op: change.Op(entry[0].Int()), Table: change.TableID(entry[1].Int()), Time: entry[2].Int()}
	t, rows := plan.Describe(c.Table), entry[spoolHead:]
	if c.Op != change.Insert {
		c.Old, rows = rows[:len(t.Columns)], rows[len(t.Columns):]
	}
	if c.Op != change.Delete {
		c.New = rows
	}
	return t, c
}

// behind reports whether caughtUp may have anything to do.
func (s *Site) behind() (behind bool, err error) {
	if s.db.Facts().LogCapture {
		return true, nil // To ask would be to read the server's log twice.
	}
	err = s.read(func() error {
		survey, err := s.surveyor().survey()
		if err != nil || survey.changed {
			behind = survey.obstacle == nil
			return err
		}
		waiting, err := s.db.Capture().Waiting()
		behind = waiting > 0
		return err
	})
	return behind, err
}
