// Package alarm gets a site's problems to a person. It keeps the report for the consolidated site up
// to date, records the failures of runs, and gives out each new problem once.
package alarm

import (
	"context"
	"os"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/exceptions"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/status"
	"example.org/dbremote/sysremote/internal/store"
)

// UpdateReport makes a remote's report anew. If it has changed, it is stored and a message is due. Otherwise nothing is written.
// caughtUp says that the catalog has just been found to describe the schema.
func UpdateReport(ctx context.Context, s *site.Site, caughtUp bool) error {
	changed, err := site.Get(s, func(tx *site.ControlTx) (*store.Report, error) { return changedReport(tx, caughtUp) })
	if changed == nil || err != nil {
		return err
	}
	return s.Write(ctx, func(tx *site.ControlTx) error {
		changed, err := changedReport(tx, caughtUp)
		if changed == nil || err != nil {
			return err
		}
		if err := tx.Store.Reports.Set(changed); err != nil {
			return err
		}
		return peers.Edit(tx, tx.Catalog().Parent(), func(p *peers.State) { p.Main().Owed = true })
	})
}

// changedReport returns nil if the stored report is still true, or nobody could read another.
func changedReport(tx *site.ControlTx, caughtUp bool) (*store.Report, error) {
	parent := tx.Catalog().Parent()
	if parent == nil || !parent.Upgraded || peers.Unreachable(parent) || tx.Outdated() {
		return nil, nil
	}
	p, err := peers.Load(tx, parent)
	if err != nil || p.Main().Diverged {
		return nil, err // Each message says that already, and none is confirmed.
	}
	stored, err := tx.Store.Reports.Get(parent.Name)
	if err != nil {
		return nil, err
	}
	report := &health.Report{Version: tx.Site().Options.Version, Epoch: recovery.Epoch(p), Arguments: tx.Site().Options.Arguments}
	problems, err := status.Problems(tx, caughtUp)
	if err != nil {
		return nil, err
	}
	all := status.ForReport(problems)
	report.Problems, report.Unlisted = all[:min(len(all), health.MaxProblems)], int64(max(len(all)-health.MaxProblems, 0))
	if err := addOwnExceptions(tx, report, stored); err != nil {
		return nil, err
	}
	if err := addRemotesExceptions(tx, report, parent); err != nil {
		return nil, err
	}
	if report.Is(stored.Edition) {
		if !hasMoved(report, stored) {
			return nil, nil
		}
		// A new path is not worth a message of its own, so it waits for a change in either direction.
		own, err := peers.Unconfirmed(tx, p.Streams)
		if main := p.Main(); err != nil || own[main.Channel] == 0 && main.LogReceived.Offset == main.ConfirmReceived {
			return nil, err
		}
	}
	last := stored.Edition
	if stored.Heard.Number() > last.Number() {
		last = stored.Heard
	}
	stored.Edition, stored.Time, stored.Body = report.EditionAfter(last), tx.Now(), report.Encode()
	return stored, nil
}

// hasMoved reports whether the stored report names a file that is not this site's database, as after the journey from where it was extracted.
func hasMoved(report *health.Report, stored *store.Report) bool {
	last, err := health.Decode(stored.Body)
	if err != nil || last.File() == "" || report.Arguments == nil || last.File() == report.File() {
		return false
	}
	was, wasErr := os.Stat(last.File())
	now, nowErr := os.Stat(report.File())
	return wasErr != nil || nowErr != nil || !os.SameFile(was, now)
}

func addOwnExceptions(tx *site.ControlTx, report *health.Report, stored *store.Report) error {
	counts, err := tx.Store.Exceptions.Counts()
	if err != nil || counts.Newest == 0 {
		return err
	}
	own := health.Site{Counts: counts}
	if last, unreadable := health.Decode(stored.Body); unreadable == nil && last.Site("") != nil && last.Site("").Counts == counts {
		own.Exceptions = last.Site("").Exceptions
	} else if own.Exceptions, err = exceptions.ForReport(tx); err != nil {
		return err
	}
	failed, err := tx.Store.Notes.Of(store.FailedOrder)
	for _, note := range failed {
		own.Failure = note.Text
	}
	report.Sites = append(report.Sites, own)
	return err
}

// addRemotesExceptions passes on those that the sites below have reported, and then names the sites that have none, as far as there is room.
func addRemotesExceptions(tx *site.ControlTx, report *health.Report, parent *catalog.Peer) error {
	if len(tx.Catalog().Peers) == 1 {
		return nil
	}
	room := health.MaxExceptions
	var without []health.Site
	err := tx.Store.Reports.Each(func(stored *store.Report) error {
		if stored.Peer == parent.Name {
			return nil
		}
		theirs, err := health.Decode(stored.Body)
		if theirs.Site("") == nil {
			theirs.Sites = append(theirs.Sites, health.Site{})
		}
		for _, at := range theirs.Sites {
			const share = health.MaxExceptions / 4 // So one site leaves room for others.
			at.Path, at.Exceptions = health.Join(stored.Peer, at.Path), at.Exceptions[:min(len(at.Exceptions), room, share)]
			switch {
			case at.Newest == 0 && len(without) < health.MaxSites:
				without = append(without, at)
			case at.Newest > 0 && len(report.Sites) < health.MaxSites:
				for i := range at.Exceptions {
					exceptions.KeepPrivate(tx.Catalog(), &at.Exceptions[i])
				}
				report.Sites, room = append(report.Sites, at), room-len(at.Exceptions)
			}
		}
		return err
	})
	report.Sites = append(report.Sites, without[:min(len(without), health.MaxSites-len(report.Sites))]...)
	return err
}
