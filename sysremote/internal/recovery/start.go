package recovery

import (
	"fmt"
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/words"
)

// Plan returns what [Start] would, and changes nothing.
func Plan(tx *site.ControlTx, peer string) (notes []string, err error) {
	p, err := peers.Find(tx, peer)
	if err != nil {
		return nil, err
	}
	return plan(tx, p)
}

// Start begins a recovery at the restored site, and returns sentences on what happens next.
// Unless the peer's messages have proved the restore already, it only asks the peer.
func Start(tx *site.Tx, peer string) (notes []string, err error) {
	p, err := peers.Find(tx.ControlTx, peer)
	if err != nil {
		return nil, err
	}
	if notes, err = plan(tx.ControlTx, p); err != nil {
		return nil, err
	}
	// The other peers are told once for each restore, as the counters leap once.
	told, err := tx.Store.Recoveries.Leapt(p.Name)
	if err == nil {
		err = actor{tx: tx, peer: p}.handle(restore.Event{Kind: restore.Named})
	}
	if err != nil || told || stateOf(p).Stage != restore.Asking {
		return notes, err
	}
	return notes, tellOthers(tx.ControlTx, restore.OtherAsked)
}

func plan(tx *site.ControlTx, p *peers.State) (notes []string, err error) {
	here := tx.Catalog().Site
	if joining, _, err := p.JoinStage(tx); err != nil {
		return nil, err
	} else if joining == peers.Invited && !factsOf(p).Diverged && !Paused(p) {
		return nil, fmt.Errorf("%s and %s have not exchanged a message yet, as far as this database knows: "+
			"run the agent, or run dbremote invite again with --replace", here, p.Name)
	}
	next, actions := restore.Step(stateOf(p), factsOf(p), restore.Event{Kind: restore.Named})
	switch {
	case len(actions) == 0 && InProgress(p):
		return []string{Advice(p)}, nil
	case len(actions) == 0:
		return []string{fmt.Sprintf("%s was restored too, and goes on once recover is run there.", p.Name)}, nil
	case refusalOf(tx, p, actions[0]) != nil:
		return nil, refusalOf(tx, p, actions[0])
	case peers.Silent(p.Peer):
		return []string{p.Name + " is sent its whole share, and keeps the rows that this replaces as exceptions. " +
			"It is ONE WAY, so nothing comes back."}, nil
	case next.Stage == restore.Asking:
		notes = append(notes, fmt.Sprintf(
			"Nothing shows yet that %s was restored, so %s is asked first. If it was, the rest follows by itself.", here, p.Name))
	}
	unconfirmed, err := countUnconfirmed(tx, p)
	own := words.Count(unconfirmed, "change")
	if p.Consolidated {
		return append(notes,
			fmt.Sprintf("What is unconfirmed here (%s) goes to %s, which applies what it has not had.", own, p.Name),
			fmt.Sprintf("%s then sends the rows that differ, with all that this site has lost.", p.Name)), err
	}
	return append(notes,
		fmt.Sprintf("%s sends the rows that differ, and this site takes what it has lost. "+
			"What was written here and is unconfirmed (%s) stays.", p.Name, own),
		fmt.Sprintf("A value that loses is kept as an exception. %s is then sent the outcome.", p.Name)), err
}

// refusalOf returns nil for an action that is no refusal.
func refusalOf(tx *site.ControlTx, p *peers.State, action restore.Action) error {
	switch here := tx.Catalog().Site; action {
	case restore.RefuseUnheard:
		return fmt.Errorf("%s is ONE WAY, so %s cannot hear it. Run there: dbremote recover %[1]s", here, p.Name)
	case restore.RefuseWrongSite:
		return fmt.Errorf("it is %s that was restored or copied, and not %s. Run there: dbremote recover %[2]s", p.Name, here)
	}
	return nil
}

func countUnconfirmed(tx *site.ControlTx, p *peers.State) (changes int64, err error) {
	changes, err = tx.DB.Capture().Waiting()
	for i := 0; err == nil && i < len(p.Streams); i++ {
		var logged int64
		logged, _, err = tx.Store.Log.Backlog(p.Streams[i].Stream, p.Streams[i].ConfirmSent.Offset)
		changes += logged
	}
	return changes, err
}

// leap keeps the site from picking ids again that it picked after its backup, once for each restore.
func (a actor) leap() error {
	if done, err := a.tx.Store.Recoveries.Leapt(a.peer.Name); done || err != nil {
		return err
	}
	return globalkey.SkipUsedBlocks(a.tx)
}

func (a actor) askAbove() error {
	parent := a.tx.Catalog().Parent()
	if parent == nil || peers.Unreachable(parent) {
		return nil
	}
	p, err := peers.Load(a.tx.ControlTx, parent)
	if facts := factsOf(p); err != nil || facts.Diverged && !facts.Restored || stateOf(p).Named && !facts.Restored {
		return err
	}
	p.Main().Recovery.Leapt = true
	return actor{tx: a.tx, peer: p}.handle(restore.Event{Kind: restore.Named})
}

// ask logs an empty wait on each channel.
func (a actor) ask() error {
	if err := noteQuestion(a.tx, a.peer); err != nil {
		return err
	}
	err := peers.WithBarrier(a.tx, a.peer.Name, func(b *peers.Barrier) error {
		if err := b.Wait(catalog.MainChannel, nil); err != nil {
			return err
		}
		return b.WaitForMain(b.Log.LastCommit(), nil)
	})
	if err == nil {
		err = a.tellAsking()
	}
	if err != nil {
		return err
	}
	return peers.Save(a.tx.ControlTx, a.peer)
}

func noteQuestion(tx *site.Tx, p *peers.State) error {
	end, err := tx.Store.Log.End()
	p.Main().Recovery.Asked = end.Offset + 1
	return err
}

// confirmed reports whether the peer has confirmed the question on every channel. A consolidated site's confirmation counts
// only once all that it had logged by then is applied: this site may have forgotten some of that, which its remotes would bring back.
func confirmed(tx *site.ControlTx, p *peers.State) bool {
	if stateOf(p).Stage != restore.Asking {
		return false
	}
	channels, asked := tx.Plan.Arrangement(p.Name).ChannelNames(), p.Main().Recovery.Asked
	return !p.Any(func(st *store.StreamState) bool {
		return slices.Contains(channels, st.Channel) && (st.ConfirmSent.Offset < asked || p.Consolidated && st.Pruned.Offset < asked)
	})
}

// CanContinue reports whether [Continue] has anything to do.
func CanContinue(tx *site.ControlTx, p *peers.State) bool {
	return restore.Due(stateOf(p), factsOf(p), confirmed(tx, p))
}

// Continue goes on with what waits for no message: a recovery that was started before the restore
// was proved, and keeping new ids from colliding if none was started.
func Continue(tx *site.Tx, name string) error {
	peer := tx.Catalog().Peer(name)
	if peer == nil || !peer.Extracted {
		return nil
	}
	p, err := peers.Load(tx.ControlTx, peer)
	if err != nil {
		return err
	}
	return actor{tx: tx, peer: p}.handle(restore.Event{Kind: restore.Polled, Confirmed: confirmed(tx.ControlTx, p)})
}

// begin starts an epoch, in which all that the peer has not confirmed is sent again.
func (a actor) begin() error {
	tx, p := a.tx, a.peer
	if err := a.doubtUnlogged(); err != nil {
		return err
	}
	for _, st := range p.Streams {
		from := st.ConfirmSent
		if !p.Consolidated && (a.before.Stage == restore.Restarted || a.before.Stage == restore.Merging) {
			from = st.Pruned // The backup was made in a recovery, in which a remote confirms what it discards.
		}
		if p.KeepDays > 0 {
			last, err := tx.Store.Log.CommitUpTo(st.Stream, math.MaxInt64)
			if from = st.LogSent; err != nil {
				return err
			} else if last.Offset > from.Offset {
				from = last
			}
		}
		resetStream(p, st, from)
		st.Recovery, st.Settlement = store.Recovery{State: st.Recovery.State}, store.Settlement{}
	}
	if p.Consolidated {
		if err := tx.Store.Forget(store.Former); err != nil {
			return err
		}
	} else if err := tx.Store.LeftRows.Forget(p.Name); err != nil {
		return err
	}
	if err := tx.Store.Recoveries.Forget(p.Name); err != nil {
		return err
	}
	if err := tx.Store.DiscardedTags.Forget(p.Name); err != nil {
		return err
	}
	return tx.Store.DropReceived(p.Name)
}
