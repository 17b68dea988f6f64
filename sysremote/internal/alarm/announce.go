package alarm

import (
	"context"
	"maps"
	"slices"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/status"
	"example.org/dbremote/sysremote/internal/store"
)

// announceLock is held while problems are given out. No channel can have this name.
const announceLock = "problems.new"

// Announce calls tell for each problem that it was not called for before, the worst first, until it returns false.
// A problem counts as told once the call has returned. One that has ended and comes back is new, as is one more held change.
func Announce(ctx context.Context, s *site.Site, tell func(status.Problem) (more bool)) error {
	found, err := site.Get(s, findNews)
	if err != nil || len(found.fresh)+len(found.ended) == 0 {
		return err
	}
	release, err := s.Lock(announceLock)
	if err != nil {
		return err
	}
	defer release()
	if found, err = site.Get(s, findNews); err != nil {
		return err
	}
	save := func(set, drop []store.Note) error {
		return s.Write(context.WithoutCancel(ctx), func(tx *site.ControlTx) error { return saveNotes(tx, set, drop) })
	}
	// This also shows that the database can be written, without which each run would tell the same again.
	if err := save(nil, found.ended); err != nil {
		return err
	}
	for _, problem := range found.fresh {
		for _, text := range []*string{&problem.Message, &problem.Cause, &problem.Remedy} {
			*text = remedy.Complete(*text, s.Options.Arguments)
		}
		more := tell(problem)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		key, newest := status.Identity(problem)
		if err := save([]store.Note{{Kind: store.Announced, Name: key, Number: newest}}, nil); err != nil || !more {
			return err
		}
	}
	return nil
}

type news struct {
	fresh []status.Problem
	ended []store.Note
}

func findNews(tx *site.ControlTx) (found news, err error) {
	told := map[string]store.Note{}
	if !tx.Outdated() {
		notes, err := tx.Store.Notes.Of(store.Announced)
		if err != nil {
			return found, err
		}
		for _, note := range notes {
			told[note.Name] = note
		}
	}
	problems, err := status.Problems(tx, false)
	ended, seen := maps.Clone(told), map[string]bool{}
	for _, problem := range problems {
		key, newest := status.Identity(problem)
		if note, known := told[key]; !seen[key] && (!known || newest > note.Number) {
			found.fresh = append(found.fresh, problem)
		}
		seen[key] = true
		delete(ended, key)
	}
	found.ended = slices.Collect(maps.Values(ended))
	return found, err
}
