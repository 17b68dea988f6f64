package recovery

import (
	"fmt"
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/peers"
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
	if notes, err = plan(tx.ControlTx, p); err != nil || InProgress(p) && !p.Main().Diverged {
		return notes, err
	}
	if err := skipUsedKeys(tx, p); err != nil {
		return nil, err
	}
	if err := askConsolidatedToo(tx, p); err != nil {
		return nil, err
	}
	if p.Main().Restored || peers.Silent(p.Peer) {
		return notes, restart(tx, p)
	}
	return notes, ask(tx, p)
}

func plan(tx *site.ControlTx, p *peers.State) (notes []string, err error) {
	here, main := tx.Catalog().Site, p.Main()
	joining, _, err := p.JoinStage(tx)
	switch {
	case err != nil:
		return nil, err
	case joining == peers.Invited && !main.Diverged:
		return nil, fmt.Errorf("%s and %s have not exchanged a message yet, as far as this database knows: "+
			"run the agent, or run dbremote invite again with --replace", here, p.Name)
	case peers.Unreachable(p.Peer):
		return nil, fmt.Errorf("%s is ONE WAY, so %s cannot hear it. Run there: dbremote recover %[1]s", here, p.Name)
	case main.Diverged && !main.Restored:
		return nil, fmt.Errorf("it is %s that was restored or copied, and not %s. Run there: dbremote recover %[2]s", p.Name, here)
	case InProgress(p) && !main.Diverged:
		return []string{Advice(p)}, nil
	case peers.Silent(p.Peer):
		return []string{p.Name + " is sent its whole share, and keeps the rows that this replaces as exceptions. " +
			"It is ONE WAY, so nothing comes back."}, nil
	case !main.Restored:
		notes = append(notes, fmt.Sprintf(
			"Nothing shows yet that %s was restored, so %s is asked first. If it was, the rest follows by itself.", here, p.Name))
	}
	unconfirmed, err := countUnconfirmed(tx, p)
	own := words.Count(unconfirmed, "change")
	if p.Consolidated {
		return append(notes,
			fmt.Sprintf("What is unconfirmed here (%s) goes to %s, which applies what it has not had.", own, p.Name),
			fmt.Sprintf("%s then sends the whole share, with all that this site has lost.", p.Name)), err
	}
	return append(notes,
		fmt.Sprintf("%s sends all its rows, and this site takes those that it has lost. "+
			"What was written here and is unconfirmed (%s) stays.", p.Name, own),
		fmt.Sprintf("What loses or is replaced is kept as an exception. %s is then sent its whole share.", p.Name)), err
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

// skipUsedKeys keeps the site from picking ids again that it picked after its backup, once for each restore.
func skipUsedKeys(tx *site.Tx, p *peers.State) error {
	if p.Main().Recovery.SkippedBlocks {
		return nil
	}
	if err := globalkey.SkipUsedBlocks(tx); err != nil {
		return err
	}
	p.Main().Recovery.SkippedBlocks = true
	return peers.Save(tx.ControlTx, p)
}

// askConsolidatedToo has a middle site that recovers with a remote also recover with its consolidated site.
// What the remote still has may be older than what that has, so it must not be sent up as new.
func askConsolidatedToo(tx *site.Tx, remote *peers.State) error {
	parent := tx.Catalog().Parent()
	if parent == nil || remote.Consolidated || peers.Unreachable(parent) {
		return nil
	}
	p, err := peers.Load(tx.ControlTx, parent)
	if err != nil || InProgress(p) || p.Main().Diverged && !p.Main().Restored {
		return err
	}
	return ask(tx, p)
}

// ask logs an empty wait on each channel. The peer either confirms that, or its answer proves the restore.
func ask(tx *site.Tx, p *peers.State) error {
	end, err := tx.Store.Log.End()
	if err != nil {
		return err
	}
	p.Main().Recovery.Stage, p.Main().Recovery.Asked = store.Asking, end.Offset+1
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	}
	return peers.WithBarrier(tx, p.Name, func(b *peers.Barrier) error {
		if err := b.Wait(catalog.MainChannel, nil); err != nil {
			return err
		}
		return b.WaitForMain(b.Log.LastCommit(), nil)
	})
}

// answered reports whether a site that asked its peer now knows whether it was restored.
func answered(tx *site.ControlTx, p *peers.State) bool {
	if stageOf(p) != store.Asking {
		return false
	}
	channels, asked := tx.Plan.Arrangement(p.Name).ChannelNames(), p.Main().Recovery.Asked
	unconfirmed := func(st *store.StreamState) bool {
		return slices.Contains(channels, st.Channel) && st.ConfirmSent.Offset < asked
	}
	return p.Main().Diverged || !p.Any(unconfirmed)
}

// mayReuseIDs reports whether a site has learnt of its restore, and still picks the ids that came after its backup.
func mayReuseIDs(tx *site.ControlTx, p *peers.State) bool {
	return p.Main().Restored && !p.Main().Recovery.SkippedBlocks && globalkey.InUse(tx.Catalog())
}

// CanContinue reports whether [Continue] has anything to do.
func CanContinue(tx *site.ControlTx, p *peers.State) bool {
	return answered(tx, p) || mayReuseIDs(tx, p)
}

// Continue goes on with a recovery that was started before the restore was proved. If none
// was started, all that it can do about a proved restore is to keep new ids from colliding.
func Continue(tx *site.Tx, name string) error {
	peer := tx.Catalog().Peer(name)
	if peer == nil || !peer.Extracted {
		return nil
	}
	p, err := peers.Load(tx.ControlTx, peer)
	if err == nil && mayReuseIDs(tx.ControlTx, p) {
		err = skipUsedKeys(tx, p)
	}
	if err != nil || !answered(tx.ControlTx, p) {
		return err
	}
	if p.Main().Restored {
		return restart(tx, p)
	}
	tx.Logger.Infof("This site has lost nothing that %s knows of, so there is nothing to recover.", name)
	p.Main().Recovery.Stage, p.Main().Recovery.SkippedBlocks = store.NoRecovery, false
	return peers.Save(tx.ControlTx, p)
}

// restart begins an epoch, in which all that the peer has not confirmed is sent again, and then stepRestart.
func restart(tx *site.Tx, p *peers.State) error {
	oneWay := p.KeepDays > 0
	// The clock keeps it above the epochs that the restore has made this site forget.
	epoch := max(Epoch(p)+1, tx.Now().UnixMilli())
	for _, st := range p.Streams {
		from := st.ConfirmSent
		if oneWay {
			last, err := tx.Store.Log.CommitUpTo(st.Stream, math.MaxInt64)
			if from = st.LogSent; err != nil {
				return err
			} else if last.Offset > from.Offset {
				from = last
			}
		}
		resetStream(st, from)
	}
	p.Main().Recovery = store.Recovery{Epoch: epoch, Stage: store.Restarted}
	if oneWay {
		p.Main().Recovery.Stage = store.NoRecovery
	}
	// The step is logged before the streams are saved, so that it says how far the peer's log had been applied.
	if err := logStep(tx, p, step{Kind: stepRestart}); err != nil {
		return err
	}
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	}
	if err := tx.Store.DropReceived(p.Name); err != nil || !oneWay {
		return err
	}
	if err := resume(tx, p); err != nil {
		return err
	}
	return restateShare(tx, p.Name, true)
}
