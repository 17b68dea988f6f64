package site

import (
	"context"
	"time"

	"example.org/dbremote/sysremote/internal/engine"
)

// Long work is cut into transactions of about one time slice, so that the application can write between them.
const (
	TimeSlice = 500 * time.Millisecond
	// pause is longer than SQLite's longest sleep between two tries for the lock, so a waiting application is sure to get it.
	pause = 110 * time.Millisecond
	// maxTimeSlice is for an engine that is slow to catch up.
	maxTimeSlice = 2 * time.Second
)

// A Writer runs a series of write transactions, and lets the application write after each time slice.
type Writer struct {
	site    *Site
	ctx     context.Context
	catchUp CatchUp
	// limit is the message size that the log's blocks are cut for.
	limit int
	// deadline ends the present time slice. It is zero between two.
	deadline time.Time
	// logged counts the captured changes that were put in the log.
	logged int64
}

// A CatchUp does one time slice of the work that a [Tx] promises, and reports whether that is all done.
// Package schema provides it, since captured changes can be read only once it is known whether their tables have changed.
type CatchUp func(*Tx) (done bool, err error)

// NewWriter returns a Writer that cuts the log for messages of limit bytes. Zero means the default.
func NewWriter(ctx context.Context, s *Site, limit int, catchUp CatchUp) *Writer {
	return &Writer{site: s, ctx: ctx, limit: MessageLimit(limit), catchUp: catchUp}
}

// Site returns the site that w writes to.
func (w *Writer) Site() *Site { return w.site }

// Context returns the context whose end stops w from committing.
func (w *Writer) Context() context.Context { return w.ctx }

func (w *Writer) timeIsUp() bool { return !w.site.Now().Before(w.deadline) }

// CatchUp logs all that was captured.
func (w *Writer) CatchUp() error {
	return w.InTx(func(*Tx) error { return nil })
}

// InTx catches up, in as many transactions as that takes, and runs work in the last of them.
// As with [Site.Write], work may be run again.
func (w *Writer) InTx(work func(*Tx) error) error {
	for done := false; !done; {
		w.pauseIfDue()
		err := w.site.Write(w.ctx, func(control *ControlTx) (err error) {
			tx, start := &Tx{ControlTx: control, writer: w}, w.site.Now()
			if w.deadline.IsZero() {
				w.deadline = start.Add(TimeSlice)
			}
			if done, err = w.catchUp(tx); err != nil || !done {
				return err
			}
			if now := w.site.Now(); w.site.Facts().LogCapture {
				// The server reads some seconds of its log again for each transaction, which must not use up the time slice.
				w.deadline = now.Add(min(max(4*now.Sub(start), TimeSlice), maxTimeSlice))
			}
			return work(tx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) pauseIfDue() {
	if w.deadline.IsZero() || !w.timeIsUp() {
		return
	}
	w.site.Pause()
	w.deadline = time.Time{}
}

// Pause lets an application write that may have been waiting for a time slice to end. It is called between two transactions.
func (s *Site) Pause() {
	s.mu.Lock()
	sharer, knows := s.db.(engine.Sharer)
	mayWait := !s.Facts().ConcurrentWrites && (!knows || sharer.OpenElsewhere())
	s.mu.Unlock()
	if mayWait {
		s.Options.Clock.Sleep(pause)
	}
}
