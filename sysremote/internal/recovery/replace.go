package recovery

import (
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/words"
)

// A remote that is extracted or invited again starts afresh, and what its former database had sent must still count once.

// Replace forgets a remote's database, but for which of its changes were applied. It keeps as exceptions
// those that are stored and were not, unless that database is at hand and resends them.
func Replace(tx *site.Tx, p *peers.State, resends bool) (err error) {
	var kept store.RecoveryNotes
	if kept.KeptAfter, err = tx.Store.Exceptions.LastID(); err == nil && !resends {
		err = keepWaiting(tx, p)
	}
	if err != nil {
		return err
	}
	if kept.KeptUpTo, err = tx.Store.Exceptions.LastID(); err != nil {
		return err
	}
	applied, err := tx.Store.Origins.All(p.Name)
	if err != nil {
		return err
	}
	for _, st := range p.Streams {
		applied.Add(st.Channel, p.Origin(p.Name, st.Channel), int64(st.LogReceived.Offset))
	}
	if err := tx.Store.Forget(p.Name); err != nil {
		return err
	}
	if err := tx.Store.Origins.AddAll(p.Name, applied); err != nil {
		return err
	}
	return tx.Store.Recoveries.Edit(p.Name, func(notes *store.RecoveryNotes) { *notes = kept })
}

// Rejoined tells the consolidated site that the database which it has replaced lives on, and is about to resend its changes.
func Rejoined(tx *site.Tx, parent *peers.State) error {
	return actor{tx: tx, peer: parent}.send(instruction{Kind: stepRejoined})
}

func dropKept(tx *site.Tx, remote string) error {
	notes, err := tx.Store.Recoveries.Get(remote)
	if err != nil {
		return err
	}
	return tx.Store.Exceptions.DropRange(notes.KeptAfter, notes.KeptUpTo)
}

func keepWaiting(tx *site.Tx, p *peers.State) error {
	if _, err := tx.Store.Late.TakeAll(p.Name); err != nil {
		return err
	}
	r := &lateReader{tx: tx, changes: tx.Store.Temp.Spool()}
	r.applier = apply.NewKeeper(tx.NewSession(nil), p.Peer, "it was waiting behind a gap or a stop when "+p.Name+" was made anew. "+
		"If its former database joins again, this goes by itself", false)
	for _, st := range p.Streams {
		if err := r.readStream(st.Stream); err != nil {
			return err
		}
	}
	if r.taken > 0 {
		tx.Logger.Warnf("%s of %s could not be applied before it was made anew. To see what is kept, run: dbremote exceptions",
			words.Count(r.taken, "change"), p.Name)
	}
	return nil
}

// WatchFirstLoad returns the applier for a peer's changes, given the ordinary one. They differ for the first load of a remote
// that has joined again while it was out of step.
func WatchFirstLoad(s *apply.Session, p *peers.State, next apply.Applier) (apply.Applier, error) {
	if !p.Consolidated || p.Main().Transactions > 0 {
		return next, nil
	}
	notes, err := s.Store.Recoveries.Get(p.Name)
	if err != nil || notes.OutOfStep == nil {
		return next, err
	}
	if err := s.Store.Recoveries.Forget(p.Name); err != nil {
		return nil, err
	}
	if invited, err := s.Store.Invitations.Get(p.Name); invited == nil || invited.Loaded <= p.Main().LogReceived.Offset {
		return next, err // The load was empty.
	}
	return apply.WatchFirstLoad(s, next, notes.OutOfStep)
}
