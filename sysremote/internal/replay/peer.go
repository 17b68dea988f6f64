package replay

import (
	"cmp"
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/inherit"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/passthrough"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/rekey"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify"
)

// A peerApplier applies one peer's stored messages, in as many database transactions as that takes.
type peerApplier struct {
	writer  *site.Writer
	peer    string
	options Options
	result  *Result
	// batched is set while it takes turns with other peers, and paused if its last channel set has left off early.
	batched, paused bool

	// unseen indexes our log beyond what the peer had seen, which is what its changes can conflict with.
	unseen   *apply.UnseenIndex
	logCache *apply.LogCache
	// unseenStreams is how many streams unseen was made for, or 0 if it cannot serve another transaction.
	unseenStreams int
	dangling      *apply.DanglingCheck
	heldWhole     apply.HeldWhole
	passthrough   passthrough.Runner
	// progress is in the bytes of the messages.
	progress site.Progress
	// halted holds the channel sets that have met a stop or must wait, by name, and how many transactions lie before that.
	halted map[string]int64
	// missing holds, by channel, the edits that they have halted at.
	missing map[string]*backlog.MissingError
	// current is the work of the present database transaction, once that has begun.
	current *applyTx
	tally   *tally
	pool    *workerPool
	// orderFailure is why the order at the head of the peer's log has failed, until that is recorded.
	orderFailure error
}

func newPeerApplier(w *site.Writer, j job, result *Result) *peerApplier {
	a := &peerApplier{
		writer: w, peer: j.peer, options: j.options, batched: j.batched, result: result, logCache: j.logCache,
		dangling: new(apply.DanglingCheck), halted: map[string]int64{}, missing: map[string]*backlog.MissingError{}, tally: newTally(),
	}
	a.pool = newWorkerPool(a)
	return a
}

func (a *peerApplier) run() error {
	defer a.tally.tell(a.writer.Site().Logger, a.peer, a.options)
	defer a.pool.close()
	for more := true; more; {
		if err := a.pool.run(); err != nil {
			return err
		}
		a.current = nil
		err := schema.InScreenedTx(a.writer, func(tx *site.Tx) (err error) {
			more, err = a.applySome(tx)
			return err
		})
		if err == nil {
			a.committed()
		} else if errors.Is(err, apply.ErrRedo) || a.orderFailed(err) {
			more = true
		} else if more, err = a.halt(err); err != nil {
			return err
		}
		if !more {
			if more, err = a.fetchMissing(); err != nil {
				return err
			}
		}
	}
	return warnOfDangling(a.writer.Site(), a.peer, a.dangling)
}

// applySome applies whole transactions of the first channel set that has any to apply, and saves
// LogReceived with them: a crash loses both or neither.
func (a *peerApplier) applySome(tx *site.Tx) (more bool, err error) {
	peer := tx.Catalog().Peer(a.peer)
	if a.current, a.paused = nil, false; peer == nil || !peer.Extracted {
		return false, nil // It was revoked meanwhile.
	}
	p, err := peers.Load(tx.ControlTx, peer)
	if err != nil {
		return false, err
	} else if a.batched && recovery.InProgress(p) {
		return false, errAlone
	}
	if err := a.prepareUnseen(tx, p); err != nil {
		return false, err
	}
	if recovery.SeekingFork(p) {
		more, err = recovery.FindFork(tx, p, a.countRead)
		return more, stopIfUnreadable(tx, p, p.Streams[:1], err)
	}
	sets, err := a.setsDue(tx, p)
	if err != nil {
		return false, err
	}
	for _, set := range sets {
		paused, err := a.applySet(tx, p, set)
		if err != nil {
			return false, stopIfUnreadable(tx, p, set.Streams, err)
		}
		if a.current.transactions > 0 || paused {
			more, a.paused = paused || len(sets) > 1, paused
			break
		}
	}
	if !more {
		err = a.unseen.Close()
	}
	return more, err
}

// applySet reports whether it left off before the end of what it may apply.
func (a *peerApplier) applySet(tx *site.Tx, p *peers.State, set channels.Set) (paused bool, err error) {
	t := newApplyTx(tx, p, set, a.countRead)
	a.current, t.unseen, t.dangling, t.prompt = t, a.unseen, a.dangling, a.options.Prompt
	t.heldWhole, t.batched = &a.heldWhole, a.batched
	defer t.close()
	left, halted := a.halted[set.Name()]
	next, pace := goOn, a.pool.newMeter(tx, p, set)
	for next == goOn && (!halted || t.transactions < left) {
		if next, err = pace.step(t); err != nil {
			return false, err
		}
	}
	if err := t.finish(halted); err != nil || t.instruction == nil {
		return next == pause, err
	}
	t.held, err = a.carryOut(tx, p, *t.instruction)
	return true, err
}

// carryOut hands an instruction to the package that knows it, and returns how many changes that has held.
func (a *peerApplier) carryOut(tx *site.Tx, p *peers.State, in backlog.Instruction) (held int64, err error) {
	switch {
	case in.Op == change.Recover:
		return 0, recovery.HandleStep(tx, p, in)
	case in.Op.Is(change.Fetch, in.Blob):
		return 0, a.handleFetchStep(tx, in.Blob)
	case recovery.Discarding(p):
		return 0, nil
	case in.Op.Is(change.MakerNews, in.Blob) && p.Consolidated:
		return 0, standby.KeepMakers(tx.ControlTx, in)
	case in.Op.Is(change.KeyStep, in.Blob):
		return 0, rekey.HandleStep(tx, p.Peer, in)
	case in.Op.Is(change.Order, in.Blob) && p.Consolidated:
		return 0, a.carryOutOrder(tx, in)
	case in.Op == change.Compare:
		return 0, verify.HandleStep(tx, p.Peer, in, a.unseen, a.dangling)
	case in.Op == change.Define && !p.Consolidated:
		return 0, schema.HandleReport(tx, p.Name, in)
	case in.Op == change.Define:
		a.dangling = new(apply.DanglingCheck) // The foreign keys that it knows may be about to go.
		return inherit.Apply(tx, p, in, a.unseen)
	case in.Op == change.Pass && p.Consolidated:
		a.dangling = new(apply.DanglingCheck)
		return a.passthrough.Run(tx, in)
	}
	return 0, message.ErrDamaged
}

// setsDue returns the channel sets that have something to apply, the smallest backlog first so that it overtakes.
func (a *peerApplier) setsDue(tx *site.Tx, p *peers.State) ([]channels.Set, error) {
	sets := channels.Sets(tx.ControlTx, p, a.options.Channels)
	relays := a.relays(tx.ControlTx)
	for i, set := range sets {
		if relays && len(set.Picked) > 0 {
			sets[i].Picked = set.Streams
		}
	}
	sets = slices.DeleteFunc(sets, func(set channels.Set) bool {
		left, halted := a.halted[set.Name()]
		return !set.HasWork() || halted && left == 0
	})
	if len(sets) < 2 {
		return sets, nil
	}
	priority := map[string]int{}
	for _, set := range sets {
		bytes, err := storedBytes(tx.ControlTx, set.Picked...)
		if err != nil {
			return nil, err
		}
		priority[set.Name()] = channels.Priority(bytes)
	}
	slices.SortStableFunc(sets, func(x, y channels.Set) int { return cmp.Compare(priority[x.Name()], priority[y.Name()]) })
	return sets, nil
}

// relays reports whether what is applied is logged for other peers, to whom half a transaction would be a whole one.
func (a *peerApplier) relays(tx *site.ControlTx) bool {
	return slices.ContainsFunc(tx.Catalog().Peers, func(other *catalog.Peer) bool { return other.Extracted && other.Name != a.peer })
}

// prepareUnseen keeps the index of the last transaction if that has committed, and starts a new one otherwise.
func (a *peerApplier) prepareUnseen(tx *site.Tx, p *peers.State) (err error) {
	reusable := a.unseenStreams == len(p.Streams)
	if a.unseenStreams = 0; reusable {
		return nil
	}
	a.unseen = apply.NewUnseenIndex(tx.Store, p.Streams).Sharing(a.logCache)
	a.progress = site.Progress{Task: "Applying changes from " + a.peer}
	a.progress.Total, err = storedBytes(tx.ControlTx, p.Streams...)
	return err
}

func (a *peerApplier) countRead(bytes int) {
	a.progress.Done = min(a.progress.Done+int64(bytes), a.progress.Total)
	a.writer.Site().Options.Progress(a.progress)
}

// committed counts the work of a transaction, now that it cannot be run again.
func (a *peerApplier) committed() {
	t := a.current
	if a.unseenStreams = 0; t == nil {
		return
	}
	a.unseenStreams = len(t.peer.Streams)
	// A pause before a transaction that is being redone must keep what the first try has found, or the tries would never end.
	if t.transactions > 0 {
		a.heldWhole.Forget(peers.LastApplied(t.set.Streams))
	}
	if a.tally.add(t); t.instruction != nil {
		a.orderFailure = nil
	}
	a.result.Changes += t.changes
	a.result.Held += t.held
	a.result.Waiting = a.result.Waiting || t.peer.Any(func(st *store.StreamState) bool { return st.Wait.Channel != "" })
	if _, halted := a.halted[t.set.Name()]; halted {
		a.halted[t.set.Name()] -= t.transactions
	}
}
