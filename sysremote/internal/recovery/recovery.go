// Package recovery notices that a site was restored from a backup, and brings it and a peer back in step.
//
// The protocol is the state machine in package restore. This package gives it the events and carries out its actions, and
// recovery.go is where the two meet. Events come from messages (detect.go), from a person (start.go), from the search for
// where the two logs part (fork.go) and from the peer's steps (step.go). docs/internals/recovery.md tells the whole story.
package recovery

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// InProgress reports whether a recovery with the peer is under way.
func InProgress(p *peers.State) bool { return stateOf(p).InProgress() }

// SeekingFork reports whether the peer was restored, and it is not yet known which of its changes are new. See [FindFork].
func SeekingFork(p *peers.State) bool { return stateOf(p).Stage == restore.Seeking }

// Discarding reports whether the peer's changes are passed over, since it is about to restate what they come to.
func Discarding(p *peers.State) bool { return stateOf(p).Stage == restore.Discarding }

// Paused reports whether nothing is exchanged with the peer until a person names it.
func Paused(p *peers.State) bool { return stateOf(p).Waits() }

// Epoch tells the messages since the last recovery from those before.
func Epoch(p *peers.State) int64 { return stateOf(p).Epoch }

func stateOf(p *peers.State) restore.State { return p.Main().Recovery.State }

func factsOf(p *peers.State) restore.Facts {
	return restore.Facts{
		Above: p.Consolidated, OneWay: p.KeepDays > 0,
		Diverged: p.Any(func(st *store.StreamState) bool { return st.Diverged }),
		Restored: p.Any(func(st *store.StreamState) bool { return st.Restored }),
	}
}

// Tell fills in what a message on one stream says for the sake of recoveries.
func Tell(tx *site.ControlTx, p *peers.State, st *store.StreamState, m *message.Message) error {
	// A ONE WAY remote never says that it has taken up the epoch.
	if m.Epoch = Epoch(p); stateOf(p).Stage == restore.Restarted || peers.Silent(p.Peer) && m.Epoch != 0 {
		m.Restart = new(st.ConfirmSent)
	}
	// Only a site with several peers has to tell which of them has more of its lost log.
	if !p.Upgraded || p.KeepDays > 0 || m.Report.Received == (offsets.Mark{}) || p.Consolidated && len(tx.Catalog().Peers) == 1 {
		return nil
	}
	end, err := tx.Store.Log.End()
	m.Extra.End = int64(end.Offset)
	return err
}

// Advice is a sentence on a recovery that is under way, or "".
func Advice(p *peers.State) string {
	switch stateOf(p).Stage {
	case restore.None:
		return ""
	case restore.Asking:
		return fmt.Sprintf("%s has been asked whether this site was restored. Recovery goes on as the two agents run.", p.Name)
	case restore.Restarted, restore.Merging:
		return fmt.Sprintf("This site is recovering with %s, which goes on as the two agents run.", p.Name)
	}
	return fmt.Sprintf("%s was restored and is recovering, which goes on as the two agents run.", p.Name)
}

// step gives an event to a peer's state machine, and returns the state before it and the actions. The caller saves p.
func step(p *peers.State, e restore.Event) (before restore.State, actions []restore.Action) {
	before = stateOf(p)
	p.Main().Recovery.State, actions = restore.Step(before, factsOf(p), e)
	return before, actions
}

// An actor carries out the actions that write to the log.
type actor struct {
	tx   *site.Tx
	peer *peers.State
	// got is the peer's step that has led to them, if any, and seen how far the peer had applied our log when it logged that.
	got  instruction
	seen offsets.Vector
	// before is the state that the event has found.
	before restore.State
}

// handle gives an event to the state machine, saves the peer and carries out the actions.
func (a actor) handle(e restore.Event) error {
	e.Now = cmp.Or(e.Now, a.tx.Now().UnixMilli())
	before, actions := step(a.peer, e)
	a.before = before
	// A new epoch is saved with its first step, which must say how far the peer's log had been applied before.
	// And the end of a recovery lets the log be pruned, from which the differences are read.
	if !slices.Contains(actions, restore.Begin) && !slices.Contains(actions, restore.Finish) {
		if err := peers.Save(a.tx.ControlTx, a.peer); err != nil {
			return err
		}
	}
	for _, action := range actions {
		if err := a.carryOut(action); err != nil {
			return err
		}
	}
	return nil
}

func (a actor) carryOut(action restore.Action) error {
	tx, p := a.tx, a.peer
	switch action {
	case restore.Leap:
		return a.leap()
	case restore.Ask:
		return a.ask()
	case restore.AskAbove:
		return a.askAbove()
	case restore.Begin:
		return a.begin()
	case restore.SendRestart:
		return a.sendRestart()
	case restore.DropLog:
		return a.dropLog()
	case restore.SendOffer:
		return a.sendOffer()
	case restore.TakeOffer:
		return a.takeOffer()
	case restore.SendDefinition:
		return schema.ResendDefinition(tx, p.Peer)
	case restore.SendDifferences:
		return a.sendDifferences()
	case restore.SendShare:
		return a.restate(nil, true)
	case restore.SendSalts:
		return a.sendSalts(a.got.Summary != nil)
	case restore.SendProceed:
		return a.send(instruction{Kind: stepResume, More: a.got.Origins != nil})
	case restore.SendResume:
		return a.sendResume()
	case restore.Finish:
		tx.Logger.Infof("Recovery with %s is finished here.", p.Name)
		return a.finish()
	case restore.NothingLost:
		tx.Logger.Infof("This site has lost nothing that %s knows of, so there is nothing to recover.", p.Name)
		return nil
	}
	return refusalOf(tx.ControlTx, p, action)
}

// finish forgets what only the recovery has needed. What a remote has brought back stays on record, for those that come later.
func (a actor) finish() error {
	for _, st := range a.peer.Streams {
		if st.Recovery.Reached, st.Recovery.Origin = 0, 0; a.peer.Consolidated {
			st.Recovery.Position = 0
		}
	}
	if err := peers.Save(a.tx.ControlTx, a.peer); err != nil {
		return err
	}
	if a.got.Kind == stepResume {
		if err := a.takeNames(); err != nil {
			return err
		}
		if err := placeLeft(a.tx, a.peer); err != nil {
			return err
		}
	}
	if err := a.tx.Store.DiscardedTags.CountAsApplied(a.peer.Name); err != nil {
		return err
	}
	return a.tx.Store.Recoveries.Edit(a.peer.Name, func(notes *store.RecoveryNotes) {
		if notes.Scope, notes.Asked = nil, 0; a.got.Kind == stepOffered {
			notes.Offered = a.peer.Main().CommitTime
		}
	})
}
