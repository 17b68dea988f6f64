package recovery

import (
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Merging relies on the sources having one lost log, each up to some place. That does not hold if the log was lost in the
// middle of a recovery: some have the log before it, and others a new one with part of that. Nothing tells what they have in common.

// isPartial reports whether what this site has of the peer's lost log, whose fork it has found, is from the middle of a recovery.
func isPartial(tx *site.Tx, p *peers.State, before restore.State) (bool, error) {
	notes, err := tx.Store.Recoveries.Get(p.Name)
	// A stream that has applied the question had nothing of the log that was lost then, so what it has lost now is of another.
	lostAgain := p.Any(func(st *store.StreamState) bool {
		wasAsked := notes.Asked != 0 && (st == p.Main() || st.LogReceived.Offset >= notes.Asked)
		return wasAsked && st.Recovery.Reached > st.LogReceived.Offset
	})
	return before.Partial || lostAgain, err
}

// tellAsking follows a question to one of several peers, since the others may turn out to have a lost log.
func (a actor) tellAsking() error {
	if !a.relays() || !a.peer.Upgraded {
		return nil
	}
	a.peer.Main().Recovery.ToldPartial = true
	return a.send(instruction{Kind: stepAsking})
}

func noteAsked(tx *site.Tx, p *peers.State, at offsets.Offset) error {
	return tx.Store.Recoveries.Edit(p.Name, func(notes *store.RecoveryNotes) { notes.Asked = at })
}

// notePartial is told whether a peer has only a part of an earlier recovery.
func notePartial(tx *site.Tx, peer string, partial bool) error {
	if !partial {
		return nil
	}
	s := tx.NewSession(nil)
	for _, v := range tx.Plan.Share(peer).Views() {
		if t := v.Table; t.Counted && v.Target == nil {
			if err := s.Doubts().Partial(t); err != nil {
				return err
			}
		}
	}
	return tx.Store.Recoveries.Edit(store.Former, func(notes *store.RecoveryNotes) { notes.Partial = true })
}

// endPartial tells the peers that what they have from this site is whole again. The caller saves them.
func endPartial(tx *site.Tx, all []*peers.State) error {
	for _, p := range all {
		if r := &p.Main().Recovery; r.ToldPartial {
			r.ToldPartial = false
			if err := (actor{tx: tx, peer: p}).send(instruction{Kind: stepOver}); err != nil {
				return err
			}
		}
	}
	if former, err := tx.Store.Recoveries.Get(store.Former); err != nil || !former.Partial {
		return err
	}
	return tx.Store.Recoveries.Edit(store.Former, func(notes *store.RecoveryNotes) { notes.Partial = false })
}

// doubtUnlogged is for the tables that were written between a restore and the first run in ways that their rows do not show.
func (a actor) doubtUnlogged() error {
	if !factsOf(a.peer).Restored || a.peer.KeepDays > 0 {
		return nil
	}
	reason := fmt.Sprintf("rows of it were written at %s while the restore had stopped capture. "+
		"A deleted row may be back, and a SUM or a number of equal rows may be wrong", a.tx.Catalog().Site)
	for _, v := range a.copies() {
		found, err := a.tx.Store.UnloggedRows.Has(v.Table.ID, store.Unexplained)
		if found {
			err = a.tx.NewSession(nil).Doubts().Table(v.Table, reason)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
