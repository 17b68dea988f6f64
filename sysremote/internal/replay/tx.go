package replay

import (
	"cmp"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/inherit"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// An applyTx applies one set of channels within one database transaction. It merges their streams in the
// order of the peer's log, and never stops between two parts of one of the peer's transactions.
type applyTx struct {
	tx        *site.Tx
	peer      *peers.State
	set       channels.Set
	unseen    *apply.UnseenIndex
	dangling  *apply.DanglingCheck
	heldWhole *apply.HeldWhole
	prompt    bool
	// enough reports whether to leave off before the peer's next transaction.
	enough func() bool
	// batched is set if other peers are applied in the same database transaction.
	batched bool
	// watchful is set if it looks for proof of the peer's restore.
	watchful bool

	// cursors has one for each stream of the set, and picked those that this agent applies.
	cursors, picked []*backlog.Cursor
	members         []offsets.Member
	// session and applier are opened by the first change.
	session *apply.Session
	applier apply.Applier

	// transactions counts the peer's, heartbeats and waits included.
	transactions, changes, held int64
	// written holds the tables that changes were for.
	written map[change.TableID]bool
	// wait is why it could go no further, and instruction is one that it has come to and leaves to its caller.
	wait        store.Wait
	instruction *backlog.Instruction
}

// An outcome says what can come after a step.
type outcome int

const (
	goOn outcome = iota
	// pause means that there may be more to apply, in another database transaction.
	pause
	// exhausted means that nothing more can be applied for now.
	exhausted
)

// newApplyTx is given no onRead if it only reads ahead, and so cannot set a message aside.
func newApplyTx(tx *site.Tx, p *peers.State, set channels.Set, onRead func(int)) *applyTx {
	t := &applyTx{tx: tx, peer: p, set: set, enough: tx.TimeIsUp, written: map[change.TableID]bool{}}
	o := backlog.Options{Tables: tx.Plan.DescribeWide, Skipping: recovery.Discarding(p), OnRead: onRead}
	if stage := p.Main().Recovery.Stage; stage == restore.None || stage == restore.Asking {
		t.watchful = onRead != nil
		o.Watchful, o.Settled = t.watchful, p.Consolidated && p.KeepDays == 0
	}
	if p.Consolidated {
		o.Tables = tx.Plan.DescribeAbove
	}
	for _, st := range set.Streams {
		c := backlog.NewCursor(tx.ControlTx, st, o)
		c.Own = p.Origin(p.Name, st.Channel)
		if t.cursors = append(t.cursors, c); set.Picks(st.Channel) {
			t.picked = append(t.picked, c)
		}
	}
	return t
}

func (t *applyTx) close() {
	for _, c := range t.cursors {
		c.Close()
	}
}

// step deals with the peer's oldest transaction.
func (t *applyTx) step() (outcome, error) {
	c, err := t.oldest(0)
	if c == nil {
		return exhausted, err
	}
	in, isInstruction := c.Instruction()
	switch {
	case t.transactions > 0 && t.enough():
		return pause, nil
	case isInstruction && in.Op != change.Wait:
		// An instruction has a database transaction to itself.
		if t.transactions == 0 && !t.batched {
			t.instruction = &in
			c.Advance(t.tx.Now())
		}
		return pause, nil
	case isInstruction:
		if waits, err := t.waitsAtBarrier(in); waits || err != nil {
			return exhausted, err
		}
		c.Advance(t.tx.Now())
	default:
		if t.waitsForGroup(c.Position()) {
			return exhausted, nil
		}
		if ready, err := t.indexUnseen(c); !ready {
			return pause, err
		}
		if err := t.applyTransaction(c); err != nil {
			return exhausted, err
		}
	}
	t.transactions++
	return goOn, nil
}

// oldest returns the picked cursor with the oldest head, or nil. It passes over those that have applied a commit, unless that is 0.
func (t *applyTx) oldest(applied offsets.Offset) (oldest *backlog.Cursor, err error) {
	for _, c := range t.picked {
		if applied != 0 && c.Stream.LogReceived.Offset >= applied {
			continue
		}
		if err := c.Peek(); err != nil {
			return nil, err
		}
		if c.Head == nil {
			continue
		}
		// An instruction goes before the heartbeats that share its offset.
		_, isInstruction := c.Instruction()
		if oldest == nil || c.Offset() < oldest.Offset() || c.Offset() == oldest.Offset() && isInstruction {
			oldest = c
		}
	}
	return oldest, nil
}

// indexUnseen reads what the peer had not seen of our log, if its transaction may conflict with that, and reports whether it
// came to the end. That may be millions of rows, and inside the peer's transaction the application could not be let write.
func (t *applyTx) indexUnseen(c *backlog.Cursor) (ready bool, err error) {
	looksBack := func(c change.Change) bool {
		table := t.tx.Plan.Table(c.Table)
		return c.Op == change.Restate || c.Op == change.Delete && table != nil && table.NeedsLog()
	}
	mayConflict := len(c.Head.Changes) > 0 && (!t.peer.Consolidated || slices.ContainsFunc(c.Head.Changes, looksBack))
	if !mayConflict || t.applier != nil || recovery.Discarding(t.peer) || t.tx.DB.Facts().ConcurrentWrites {
		return true, nil
	}
	done, err := t.unseen.Prepare(t.tx.Plan, c.Head.Changes, c.Position(), t.tx.TimeIsUp)
	return done && err == nil, err
}

// applyTransaction applies every picked part of the transaction at which c stands.
func (t *applyTx) applyTransaction(c *backlog.Cursor) (err error) {
	var commit offsets.Offset
	for c != nil && (commit == 0 || c.Offset() <= commit) {
		if _, isInstruction := c.Instruction(); isInstruction {
			return message.ErrDamaged
		}
		if err := t.applyHead(c); err != nil {
			return err
		}
		commit = cmp.Or(commit, c.Head.Commit.Offset)
		c.Advance(t.tx.Now())
		if c, err = t.oldest(commit); err != nil {
			return err
		}
	}
	if commit == 0 {
		return message.ErrDamaged
	} else if t.applier == nil {
		return nil
	}
	return t.applier.Commit()
}

func (t *applyTx) applyHead(c *backlog.Cursor) error {
	n := int64(len(c.Head.Changes))
	if n == 0 || recovery.Discarding(t.peer) {
		return nil
	}
	if t.applier == nil {
		if err := t.openApplier(); err != nil {
			return err
		}
	}
	if !t.peer.Consolidated || len(t.tx.Catalog().Peers) > 1 {
		c.NameChanges()
	}
	t.noteTables(c.Head.Changes)
	if t.peer.Consolidated && t.session != nil {
		if err := t.session.Memory().NoteDeletes(c.Head.Changes, c.Offset()); err != nil {
			return err
		}
	}
	t.changes += n
	c.Stream.Inward.Changes += n
	if err := t.applier.Apply(c.Head.Changes, c.Position()); err != nil || c.Head.Commit.Offset == 0 {
		return cmp.Or(err, t.tx.Err()) // So a transaction of any length can be given up.
	}
	c.Stream.Transactions++
	return nil
}

func (t *applyTx) openApplier() error {
	log, err := t.tx.OpenLog(t.peer.Name)
	if err != nil {
		return err
	}
	t.session = t.tx.NewSession(log)
	t.session.Dangling, t.session.HeldWhole, t.session.PickID = t.dangling, t.heldWhole, globalkey.Picker(t.tx)
	if err := recovery.Brief(t.session, t.peer); err != nil {
		return err
	}
	if t.applier, err = t.session.NewApplier(t.peer.Peer, t.unseen); err != nil {
		return err
	}
	if t.applier, err = recovery.WatchFirstLoad(t.session, t.peer, t.applier); err != nil {
		return err
	}
	if t.peer.Consolidated && len(t.tx.Catalog().LocalTargets) > 0 {
		t.applier = targetApplier{t.tx.Targets().NewApplier(t.session, t.applier, inherit.Lookahead(t.tx, t.peer)), t.applier, t.peer.Name}
	}
	return nil
}

// finish saves how far the streams have come. If they are halted, the reason for that stays.
func (t *applyTx) finish(halted bool) error {
	if err := flush(t.applier); err != nil {
		return err
	}
	if err := t.indexBeforePruning(); err != nil {
		return err
	}
	moved := t.transactions > 0 || t.instruction != nil
	for _, c := range t.picked {
		st := c.Stream
		if c.Head != nil {
			st.Next = c.Offset()
		}
		if halted {
			continue
		}
		if st.Cause, st.Remedy = "", ""; moved {
			st.Wait = store.Wait{} // If it waits again, that is for a later transaction.
		}
		peers.SetWait(t.tx.ControlTx, st, t.wait)
	}
	if t.set.Group != nil && (moved || !t.prompt || t.peer.Changed()) {
		if err := channels.RecordProgress(t.tx.ControlTx, t.peer, t.set); err != nil {
			return err
		}
	}
	for i := 0; moved && i < len(t.picked); i++ {
		if err := t.picked[i].Flush(); err != nil {
			return err
		}
	}
	if !moved && t.wait.Channel != "" && !t.prompt && t.watchful {
		if err := recovery.CheckWaiting(t.tx, t.peer); err != nil {
			return err
		}
	}
	if err := peers.Save(t.tx.ControlTx, t.peer); err != nil || !moved || t.applier == nil {
		return err
	}
	if err := t.applier.Close(); err != nil {
		return err
	}
	if t.session != nil {
		t.held = t.session.Held
		for table, rows := range t.session.Undone {
			if err := t.tx.Store.Notes.AddUndone(table, rows, t.tx.Now()); err != nil {
				return err
			}
		}
	}
	return globalkey.Advance(t.tx)
}

// indexBeforePruning indexes what the instruction's author had not seen of our log, if it has confirmed
// some of that since. Saving the streams may prune that part, before the instruction is carried out.
func (t *applyTx) indexBeforePruning() error {
	in := t.instruction
	if in == nil || in.Op == change.Recover || recovery.Discarding(t.peer) {
		return nil
	}
	if !t.peer.Any(func(st *store.StreamState) bool { return st.ConfirmSent.Offset > in.Seen[st.Channel] }) {
		return nil
	}
	return t.unseen.Index(t.tx.Plan, in.Seen)
}
