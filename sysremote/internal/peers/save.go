package peers

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Save stores the streams that have changed, and prunes what the peers no longer need of the log.
func Save(tx *site.ControlTx, states ...*State) error {
	for _, p := range states {
		// A restore that shows on one channel concerns them all.
		diverged := p.Any(func(st *store.StreamState) bool { return st.Diverged })
		restored := p.Any(func(st *store.StreamState) bool { return st.Restored })
		for _, st := range p.Streams {
			st.Diverged, st.Restored = diverged, restored
		}
		p.prune()
		for i, st := range p.Streams {
			if err := SaveStream(tx, st, &p.stored[i]); err != nil {
				return err
			}
			p.stored[i] = *st
		}
	}
	return nil
}

// prune lets go of what the peer has confirmed, and notes where in its log that was.
func (p *State) prune() {
	// In a recovery, the log for a remote is the record of the rows that have been written since the two were compared.
	if r := p.Main().Recovery; !p.Consolidated && r.InProgress() && r.Stage != restore.Asking {
		return
	}
	delivery, before := make([]*offsets.State, len(p.Streams)), make([]offsets.State, len(p.Streams))
	for i, st := range p.Streams {
		delivery[i], before[i] = &st.State, st.State
	}
	offsets.Prune(delivery...)
	for i, st := range p.Streams {
		s := &st.Settlement
		if st.Pruned != before[i].Pruned {
			if s.Settled, s.At = max(s.Settled, st.Pruned.Offset), s.ReleaseAt; st.Pruned == st.ConfirmSent {
				s.At = s.ConfirmedAt
			}
		}
		if st.Release != before[i].Release {
			s.ReleaseAt, s.ReleasedAfter = s.ConfirmedAt, s.ConfirmedAfter
		}
	}
}

// SaveStream stores one stream if it differs from before, and prunes its log.
func SaveStream(tx *site.ControlTx, st, before *store.StreamState) error {
	if *st == *before {
		return nil
	}
	if err := tx.Store.Peers.Set(st); err != nil {
		return err
	}
	if err := recordHistory(tx, st, before); err != nil || st.Pruned == before.Pruned && Droppable(st) == Droppable(before) {
		return err
	}
	// Every change still to come from the peer has seen the log up to Pruned, so the holds and aliases answered by then can go.
	if err := tx.Store.Holds.Lift(st.Stream, st.Pruned.Offset); err != nil {
		return err
	}
	if err := tx.Store.Aliases.Lift(st.Stream, st.Pruned.Offset); err != nil {
		return err
	}
	if err := tx.Store.Values.Release(st.Stream, Droppable(st)); err != nil {
		return err
	}
	return tx.Store.Log.Dequeue(st.Stream, Droppable(st))
}

// Droppable returns how far our log for a stream may be removed. A remote keeps what is confirmed until the standbys have it too.
func Droppable(st *store.StreamState) offsets.Offset {
	if st.Consolidate == "Y" && st.Standby.Lacks {
		return min(st.Pruned.Offset, st.Standby.Has)
	}
	return st.Pruned.Offset
}

func recordHistory(tx *site.ControlTx, st, before *store.StreamState) error {
	expired := st.Pruned != before.Pruned && st.Pruned.Offset > st.ConfirmSent.Offset
	switch {
	case st.Inward.Changes != before.Inward.Changes:
		return tx.Store.History.Add(st, st.LatencyMillis, tx.Now())
	case st.LogSent != before.LogSent, st.ConfirmSent != before.ConfirmSent, expired:
		return tx.Store.History.Add(st, store.NoLatency, tx.Now())
	}
	return nil
}
