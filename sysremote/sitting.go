package sysremote

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A sitting applies one bundle for one turn. It merges the streams in the order of the peer's
// log, and never stops between two parts of a transaction that it serves.
type sitting struct {
	*backlog
	bundle
	// cursors has one for each stream, and active those of the served ones.
	cursors, active []*cursor
	members         []offsets.Member
	// session is opened by the first change.
	session *apply.Session
	applier apply.Applier
	// transactions counts heartbeats and Waits too.
	transactions, changes int64
	// wait is why it could go no further, and instruction what it ended at.
	wait        store.Wait
	instruction *instruction
}

func (b *backlog) sit(u bundle) *sitting {
	t := &sitting{backlog: b, bundle: u}
	tables := b.plan.DescribeWide
	if b.peering.Consolidated {
		tables = b.plan.DescribeAbove
	}
	for _, stream := range u.streams {
		c := &cursor{User: stream, store: b.store, limit: message.Limit(b.options.MaxUnpacked), tables: tables, read: b.noteRead, lenient: b.discarding()}
		if t.cursors = append(t.cursors, c); u.serves(stream.Channel) {
			t.active = append(t.active, c)
		}
	}
	return t
}

// run applies what it may, and reports whether it left off before the end of that.
func (t *sitting) run() (over bool, err error) {
	defer func() {
		for _, c := range t.cursors {
			c.close()
		}
	}()
	left, halted := t.halted[t.name()]
	for goOn := true; goOn && (!halted || t.transactions < left); {
		if goOn, over, err = t.step(); err != nil {
			return false, err
		}
	}
	if err := t.lookBack(); err != nil {
		return false, err
	}
	if err := t.finish(halted); err != nil || t.instruction == nil {
		return over, err
	}
	return true, t.follow(*t.instruction)
}

// lookBack indexes what an instruction had not seen, if the peer has confirmed some of that since.
// Storing LogReceived may prune it, before the instruction is followed.
func (t *sitting) lookBack() error {
	in := t.instruction
	if in == nil || in.op == change.Recover || t.discarding() ||
		!slices.ContainsFunc(t.peering.streams, func(u *store.User) bool { return u.ConfirmSent.Offset > in.Seen[u.Channel] }) {
		return nil
	}
	return t.unseen.Index(t.plan, in.Seen)
}

// step deals with the oldest transaction.
func (t *sitting) step() (goOn, over bool, err error) {
	lead, err := t.lead(0)
	if lead == nil {
		return false, false, err
	}
	in, instructs := lead.instruction()
	switch {
	case instructs && in.op != change.Wait:
		if t.transactions == 0 {
			t.instruction = &in
			lead.advance(t.now().UnixMilli())
		}
		return false, true, nil
	case instructs:
		if t.wait.Channel, err = t.awaited(in); t.wait.Channel != "" || err != nil {
			t.wait.Reason = fmt.Sprintf("a change of schema or of channels lies between, and the channel %s must be applied up to it first", t.wait.Channel)
			return false, false, err
		}
		lead.advance(t.now().UnixMilli())
	default:
		if !t.admit(lead.source()) {
			return false, false, nil
		}
		if ready, err := t.prepare(lead); !ready {
			return false, true, err
		}
		if err := t.applyTransaction(lead); err != nil {
			return false, false, err
		}
	}
	t.transactions++
	over = t.turnIsOver()
	return !over, over, nil
}

// lead returns the served cursor with the oldest head, passing over those that have applied a commit.
func (t *sitting) lead(applied offsets.Offset) (lead *cursor, err error) {
	for _, c := range t.active {
		if applied != 0 && c.LogReceived.Offset >= applied {
			continue
		}
		if err := c.peek(); err != nil {
			return nil, err
		}
		if c.head == nil {
			continue
		}
		// An instruction goes before the heartbeats that share its offset.
		if _, instructs := c.instruction(); lead == nil || c.place() < lead.place() || c.place() == lead.place() && instructs {
			lead = c
		}
	}
	return lead, nil
}

// admit asks the group's window about a transaction.
func (t *sitting) admit(next apply.Source) bool {
	if len(t.cursors) == 1 {
		return true
	}
	t.members = t.members[:0]
	for _, c := range t.cursors {
		// Where another agent's channel stands matters only in step. If it cannot be read, that agent will say so.
		unreadable := t.group.Mode == offsets.InStep && c.peek() != nil
		m := offsets.Member{Received: c.Received(), AppliedTime: c.CommitTime, Next: c.place()}
		if unreadable || c.Cause != "" && !t.serves(c.Channel) {
			m.Received = c.LogReceived.Offset
		}
		if hasAll(c.User, m.Received) {
			m.Received = max(m.Received, next.Commit)
		}
		t.members = append(t.members, m)
	}
	wait, member := offsets.Window{Mode: t.group.Mode, Step: t.group.Step}.Admit(next.Commit, next.Time, t.members)
	if wait == offsets.NoWait {
		return true
	}
	lack := map[offsets.Wait]string{offsets.WaitToReceive: "has not received as far", offsets.WaitToApply: "has older transactions to apply"}[wait]
	t.wait.Channel = t.cursors[member].Channel
	t.wait.Reason = fmt.Sprintf("the channel %s of the MCG %s %s", t.wait.Channel, t.group.Name, lack)
	return false
}

// prepare reads what the peer had not seen of our log, if its transaction will be judged by that,
// and reports whether it came to the end. That may be millions of rows, and inside the
// transaction the application could not be given a turn.
func (t *sitting) prepare(c *cursor) (ready bool, err error) {
	judged := len(c.head.Changes) > 0 && (!t.peering.Consolidated || slices.ContainsFunc(c.head.Changes, restates))
	if !judged || t.applier != nil || t.discarding() || t.db.Facts().ConcurrentWrites {
		return true, nil
	}
	done, err := t.unseen.Prepare(t.plan, c.source().Seen, t.turnIsOver)
	return done && err == nil, err
}

func restates(c change.Change) bool { return c.Op == change.Restate }

// applyTransaction applies every served part of the transaction at which c stands.
func (t *sitting) applyTransaction(c *cursor) (err error) {
	var commit offsets.Offset
	for c != nil && (commit == 0 || c.place() <= commit) {
		if _, instructs := c.instruction(); instructs {
			return message.ErrDamaged
		}
		if err := t.applyHead(c); err != nil {
			return err
		}
		commit = cmp.Or(commit, c.head.Commit.Offset)
		c.advance(t.now().UnixMilli())
		if c, err = t.lead(commit); err != nil {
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

func (t *sitting) applyHead(c *cursor) error {
	n := int64(len(c.head.Changes))
	if n == 0 || t.discarding() {
		return nil
	}
	if t.applier == nil {
		if err := t.open(); err != nil {
			return err
		}
	}
	t.changes, c.Inward.Changes = t.changes+n, c.Inward.Changes+n
	if err := t.applier.Apply(c.head.Changes, c.source()); err != nil || c.head.Commit.Offset == 0 {
		return cmp.Or(err, t.ctx.Err()) // A transaction of any length can be given up.
	}
	c.Transactions++
	return nil
}

func (t *sitting) open() (err error) {
	t.session = &apply.Session{DB: t.db, Store: t.store, Plan: t.plan, Now: t.now(), Dangling: t.dangling, Recovery: t.peering.main().Recovery}
	if t.session.Log, err = t.plan.Open(t.peer, t.limit, t.now()); err != nil {
		return err
	}
	if t.applier, err = t.session.From(t.peering.Peer, t.unseen); err != nil {
		return err
	}
	t.applier = t.withTargets(t.session, t.applier)
	return nil
}

// finish stores how far the streams have come. If they are halted, the reason for that stays.
func (t *sitting) finish(halted bool) error {
	moved := t.transactions > 0 || t.instruction != nil
	for _, c := range t.active {
		if c.head != nil {
			c.Next = c.place()
		}
		if halted {
			continue
		}
		if c.Cause, c.Remedy = "", ""; moved {
			c.Wait = store.Wait{} // If it waits again, that is for a later transaction.
		}
		t.setWait(c.User, t.wait)
	}
	if t.group != nil && (moved || !t.how.Prompt || t.peering.changed()) {
		if err := t.usher().shareProgress(t.bundle, t.peering); err != nil {
			return err
		}
	}
	if err := t.save(t.peering); err != nil || !moved {
		return err
	}
	for _, c := range t.active {
		if err := c.record(); err != nil {
			return err
		}
	}
	if t.applier == nil {
		return nil
	}
	if err := t.applier.Close(); err != nil {
		return err
	}
	return t.keyKeeper().advanceKeys(false)
}
