package site

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// Captured says what [Tx.LogCaptured] found.
type Captured struct {
	// Any is set if there were captured changes.
	Any bool
	// withheld holds those that are to be logged only after the catalog has followed the schema, or is nil.
	withheld *store.Spool
}

// CaptureOptions tune [Tx.LogCaptured] for a schema that has changed.
type CaptureOptions struct {
	// Unreadable lists the tables that cannot be read as the catalog describes them.
	Unreadable []change.TableID
	// Withhold keeps the changes for [Captured.DrainWithheld], and Discard drops them.
	Withhold, Discard bool
	// Finish, if set, may add to the last transaction. It is called only if any change was captured.
	Finish func(*route.LogWriter) error
}

// progressEvery is how many changes are logged between two looks at the clock.
const progressEvery = 1024

// LogCaptured moves captured changes to the log for one time slice, and reports whether it came to their end.
func (tx *Tx) LogCaptured(o CaptureOptions) (done bool, err error) {
	capture := tx.DB.Capture()
	waiting, err := capture.Waiting()
	if tx.Captured = (Captured{Any: waiting > 0}); err != nil || waiting <= 0 {
		return true, err
	}
	log, err := tx.OpenLog("")
	if err != nil {
		return false, err
	}
	log.Leaving = o.Unreadable
	if o.Withhold {
		tx.Captured.withheld = tx.Store.Temp.Spool()
	}
	w, picks := tx.writer, &pickFinder{tx: tx, tables: map[change.TableID]*tablePicks{}}
	salts := saltRecorder{tx: tx}
	collector := route.NewCollector(log)
	position, done, err := capture.Read(log.Capture(), func(c *change.Change) (more bool, err error) {
		if err := picks.flag(c); err != nil {
			return false, err
		}
		switch {
		case o.Discard, o.Withhold && c.Op == change.Commit:
			return true, nil
		case o.Withhold:
			return true, tx.Captured.withheld.Add(c.Pack())
		case c.Op == change.Commit:
			return !w.timeIsUp(), collector.Add(c)
		}
		salts.add(c)
		if w.logged++; w.logged%progressEvery != 0 {
			return true, collector.Add(c)
		}
		tx.Progress(Progress{Task: "Reading changes", Done: w.logged, Total: max(waiting, w.logged)})
		return !w.timeIsUp(), collector.Add(c)
	})
	if err == nil {
		err = collector.Flush()
	}
	if err != nil {
		return false, err
	}
	if !done {
		if err := log.Pause(position); err != nil {
			return false, err
		}
		if err := picks.save(); err != nil {
			return false, err
		}
		return false, salts.save(log)
	}
	if o.Finish != nil {
		if err := o.Finish(log); err != nil {
			return false, err
		}
	}
	if err := log.Close(); err != nil {
		return false, err
	}
	if err := salts.save(log); err != nil {
		return false, err
	}
	return true, capture.Clear()
}

// DrainWithheld passes on the withheld changes, once.
func (found *Captured) DrainWithheld(each func(change.Change) error) error {
	withheld := found.withheld
	if found.withheld = nil; withheld == nil {
		return nil
	}
	return withheld.Drain(func(packed change.Row) error { return each(*change.Unpack(packed)) })
}
