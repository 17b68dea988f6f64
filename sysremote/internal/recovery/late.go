package recovery

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/words"
)

// A message of the time that a restored peer has forgotten may be the only copy of its changes. If it does not continue what
// this site has, it waits among the late ones until the recovery is over. By then the tags show which of its commits have come otherwise.

// HasLate reports whether [TakeLate] has anything to do.
func HasLate(p *peers.State) bool {
	inDoubt := InProgress(p) || Paused(p) || factsOf(p).Diverged || p.Main().Recovery.LateInDoubt
	return !inDoubt && p.Any(func(st *store.StreamState) bool { return st.Recovery.Late })
}

// TakeLate applies a remote's late changes. Those of a site with several peers may have come
// back within another's rows, so they are kept as exceptions, unless this site has their values.
func TakeLate(tx *site.Tx, name string) error {
	peer := tx.Catalog().Peer(name)
	if peer == nil || !peer.Extracted {
		return nil
	}
	p, err := peers.Load(tx.ControlTx, peer)
	if err != nil || !HasLate(p) {
		return err
	}
	notes, err := tx.Store.Recoveries.Get(name)
	if err != nil {
		return err
	}
	log, err := tx.OpenLog(name)
	if err != nil {
		return err
	}
	r := &lateReader{tx: tx, changes: tx.Store.Temp.Spool()}
	unseen := apply.NewUnseenIndex(tx.Store, p.Streams)
	session := tx.NewSession(log)
	session.HeldWhole, session.Late = new(apply.HeldWhole), true
	session.PickID = globalkey.Picker(tx)
	reason, mayComeBack := name+" sent this before it was restored, and has forgotten it", notes.Relays || !peer.Upgraded
	if mayComeBack {
		reason += ". It may come back by another way, or have done so"
	}
	if r.applier = apply.NewKeeper(session, peer, reason, mayComeBack); !p.Consolidated && !mayComeBack {
		if r.applier, err = session.NewApplier(peer, unseen); err != nil {
			return err
		}
	}
	for _, st := range p.Streams {
		st.Recovery.Late = false
		if err := r.readStream(st.Stream); err != nil {
			return err
		}
	}
	if r.taken > 0 {
		p.Main().Recovery.LateKept = p.Main().Recovery.LateKept || mayComeBack
		tx.Logger.Warnf("%s of %s from before its restore came late. What was not applied is among the exceptions.",
			words.Count(r.taken, "change"), name)
	}
	return r.close(p, unseen)
}

// KeepsLate reports whether [DropCameBack] may have anything to do.
func KeepsLate(p *peers.State) bool { return p.Main().Recovery.LateKept }

// DropCameBack removes the exceptions from late messages whose changes have since come by another way.
func DropCameBack(tx *site.Tx) error {
	if left, err := apply.DropCameBack(tx.NewSession(nil)); left || err != nil {
		return err
	}
	all, err := peers.Extracted(tx.ControlTx)
	if err != nil {
		return err
	}
	for _, p := range all {
		p.Main().Recovery.LateKept = false
	}
	return peers.Save(tx.ControlTx, all...)
}

// A lateReader gives an applier the late transactions that this site has not had.
type lateReader struct {
	tx      *site.Tx
	applier apply.Applier
	// changes holds the writes of the present transaction, whose tag comes only with its end.
	changes  *store.Spool
	expander *backlog.Expander
	taken    int64
}

func (r *lateReader) close(p *peers.State, unseen *apply.UnseenIndex) error {
	tx := r.tx
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	}
	if err := r.applier.Close(); err != nil {
		return err
	}
	if err := unseen.Close(); err != nil {
		return err
	}
	if err := tx.Store.Late.DropOld(p.Name, tx.Now()); err != nil {
		return err
	}
	return globalkey.Advance(tx)
}

func (r *lateReader) readStream(stream store.Stream) error {
	r.expander = backlog.NewExpander(r.tx.ControlTx, stream.Channel, r.tx.Plan.DescribeWide)
	for {
		span, err := r.tx.Store.Late.First(stream)
		if span == nil {
			return err
		}
		err = r.readRange(*span)
		if _, tooLarge := errors.AsType[*message.TooLargeError](err); tooLarge || errors.Is(err, message.ErrDamaged) {
			err = r.passOver(stream, err)
		}
		if err != nil {
			return err
		}
		if err := r.tx.Store.Late.Drop(*span); err != nil {
			return err
		}
	}
}

// passOver gives up on a message that cannot be read, and holds the tables that it may have had changes to.
func (r *lateReader) passOver(stream store.Stream, cause error) error {
	reason := fmt.Sprintf("a message that %s had forgotten cannot be read (%v), so some changes to this table may be lost", stream.Peer, cause)
	arrangement, doubts := r.tx.Plan.Arrangement(stream.Peer), r.tx.NewSession(nil).Doubts()
	for _, v := range r.tx.Plan.Share(stream.Peer).Views() {
		if arrangement.ChannelOf(v.Table.ID) != stream.Channel {
			continue
		}
		if err := doubts.Table(v.Table, reason); err != nil {
			return err
		}
	}
	return r.changes.Clear()
}

func (r *lateReader) readRange(span store.Range) error {
	payload, limit := r.tx.Store.Late.Payload(span), message.Limit(r.tx.Site().Options.MaxUnpacked)
	for {
		var block message.Decoded
		var err error
		if block.Frame, err = message.ReadFrame(payload, limit); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = block.DecodeFrame(r.tx.Plan.DescribeWide, true)
		}
		for i := 0; err == nil && i < len(block.Transactions); i++ {
			err = r.add(span.Stream, &block.Transactions[i], block.Frame.Seen)
		}
		if err != nil {
			return err
		}
	}
}

func (r *lateReader) add(stream store.Stream, t *message.Transaction, seen offsets.Vector) error {
	for i := range t.Changes {
		if c := &t.Changes[i]; c.Op <= change.Delete && r.tx.Plan.Table(c.Table) != nil {
			if err := r.changes.Add(c.PackNamed()); err != nil {
				return err
			}
		}
	}
	if t.Commit.Offset == 0 || r.changes.Len() == 0 {
		return nil
	}
	isNew, err := r.claim(stream, t)
	if err != nil {
		return err
	} else if !isNew {
		return r.changes.Clear()
	}
	repeated, err := r.repeated(stream, t.Commit.Tag)
	if err != nil {
		return err
	}
	from := apply.LogPosition{Channel: stream.Channel, Commit: t.Commit.Offset, Time: t.Time, Seen: seen, Continues: true}
	err = r.changes.Drain(func(packed change.Row) error {
		c := change.UnpackNamed(packed)
		if repeated[backlog.Checksum(r.tx.Plan.DescribeWide(c.Table), c)] {
			return nil
		}
		r.taken++
		if left, err := r.expander.ExpandLast(c, stream.Peer, r.tx.Now()); !left || err != nil {
			return err
		}
		return r.applier.Apply([]change.Change{*c}, from)
	})
	if err != nil {
		return err
	}
	return r.applier.Commit()
}

// claim reports whether a transaction is new here, and records that it is no longer. Late ones come in
// any order, so each is recorded under a tag of its own.
func (r *lateReader) claim(stream store.Stream, t *message.Transaction) (bool, error) {
	tags := r.tx.Store.AppliedTags
	const odd = 0x9e3779b97f4a7c15
	alone := offsets.Mark{Offset: t.Commit.Offset, Tag: t.Commit.Tag ^ offsets.Tag(t.Commit.Offset)*odd}
	for _, mark := range []offsets.Mark{t.Commit, alone} {
		if foreign, err := tags.Foreign(stream, mark, t.Time); !foreign || err != nil {
			return false, err
		}
	}
	return true, tags.Add(stream, store.AppliedTag{Mark: alone, Time: t.Time})
}

// repeated returns the checksums of the changes that were applied from the same capture as a tag.
func (r *lateReader) repeated(stream store.Stream, tag offsets.Tag) (map[uint32]bool, error) {
	runs, err := r.tx.Store.AppliedTags.ChecksumsLike(stream, tag)
	all := map[uint32]bool{}
	for _, run := range runs {
		for ; len(run) >= backlog.ChecksumSize; run = run[backlog.ChecksumSize:] {
			all[binary.BigEndian.Uint32([]byte(run[:backlog.ChecksumSize]))] = true
		}
	}
	return all, err
}
