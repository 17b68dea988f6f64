package alarm

import (
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/status"
	"example.org/dbremote/sysremote/internal/store"
)

// A FailedJob is a part of a run that has failed.
type FailedJob struct {
	// Name is the same in each run, and is not shown.
	Name string
	// Cause is a sentence without any secret.
	Cause string
	// Temporary is set if it may pass by itself, and Certain if no later run need confirm it, as when a link is not configured.
	Temporary, Certain bool
}

// RecordRun stores which jobs a run has failed in, and forgets the earlier failures of the others that it covers.
// It reports whether that has changed anything. Once a failure is known to last, it is not written again.
func RecordRun(ctx context.Context, s *site.Site, covers func(job string) bool, failed []FailedJob) (changed bool, err error) {
	var set, drop []store.Note
	compare := func(tx *site.ControlTx) error {
		var known []store.Note
		if !tx.Outdated() {
			if known, err = tx.Store.Notes.Of(store.Failing, store.Unreachable); err != nil {
				return err
			}
		}
		set, drop = nil, slices.DeleteFunc(slices.Clone(known), func(n store.Note) bool { return !covers(n.Name) })
		for _, job := range failed {
			note := store.Note{Kind: store.Failing, Name: job.Name, Number: 1, Time: tx.Now(), Text: job.Cause}
			if job.Temporary {
				note.Kind = store.Unreachable
			}
			same := func(n store.Note) bool { return n.Kind == note.Kind && n.Name == note.Name }
			if i := slices.IndexFunc(known, same); i >= 0 {
				note.Number, note.Time = min(known[i].Number+1, status.FailingRuns), known[i].Time
			}
			if job.Certain {
				note.Number = status.FailingRuns
			}
			if drop = slices.DeleteFunc(drop, same); !slices.Contains(known, note) {
				set = append(set, note)
			}
		}
		return nil
	}
	if err := s.Read(compare); err != nil || len(set)+len(drop) == 0 {
		return false, err
	}
	return true, s.Write(ctx, func(tx *site.ControlTx) error {
		if err := compare(tx); err != nil {
			return err
		}
		return saveNotes(tx, set, drop)
	})
}

func saveNotes(tx *site.ControlTx, set, drop []store.Note) error {
	for _, note := range drop {
		if err := tx.Store.Notes.Drop(note); err != nil {
			return err
		}
	}
	for _, note := range set {
		if err := tx.Store.Notes.Set(note); err != nil {
			return err
		}
	}
	return nil
}
