package sysremote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A backlog is one peer's stored messages while they are applied.
type backlog struct {
	*shift
	peer     string
	how      ApplyOptions
	total    *Applied
	unseen   *apply.Unseen
	dangling *apply.Dangling
	// progress is in the bytes of the messages.
	progress Progress
	// halted holds the bundles that have met a stop or must wait, by name, and how many transactions lie before that.
	halted map[string]int64
	// fresh is set if unseen can serve another turn.
	fresh bool

	// These last for one turn.
	peering *peering
	sitting *sitting
}

// apply applies all that may be, a turn at a time.
func (b *backlog) apply() (err error) {
	b.dangling, b.halted = new(apply.Dangling), map[string]int64{}
	crew := b.crew(b.how.Workers)
	defer func() { err = cmp.Or(err, crew.dismiss(err == nil)) }()
	for more := true; more; {
		if err := crew.rounds(); err != nil {
			return err
		}
		b.sitting = nil
		err := b.caughtUp(func() (err error) {
			more, err = b.turn()
			return err
		})
		if err == nil {
			b.committed()
		} else if more, err = b.halt(err); err != nil {
			return err
		}
	}
	return b.reportDangling()
}

// turn applies whole transactions of the first bundle that has any to apply, and records
// LogReceived with them: a crash loses both or neither.
func (b *backlog) turn() (more bool, err error) {
	peer := b.catalog().Peer(b.peer)
	if b.sitting = nil; peer == nil || !peer.Extracted {
		return false, nil // It was revoked meanwhile.
	}
	if err := b.begin(peer); err != nil {
		return false, err
	}
	if b.peering.main().Recovery.Stage == store.Seeking {
		more, err = b.seekFork()
		return more, b.blame(err)
	}
	bundles, err := b.due()
	if err != nil {
		return false, err
	}
	for _, bundle := range bundles {
		b.sitting = b.sit(bundle)
		over, err := b.sitting.run()
		if err != nil {
			return false, b.blame(err)
		}
		if b.sitting.transactions > 0 || over {
			more = over || len(bundles) > 1
			break
		}
	}
	if !more {
		err = b.unseen.Close()
	}
	return more, err
}

// due returns the bundles that have something to apply, the smallest backlog first so that it overtakes.
func (b *backlog) due() ([]bundle, error) {
	bundles := b.bundles(b.peering, b.how.Channels)
	// What is applied here is logged for the other peers, to whom half a transaction would be a whole one.
	relays := slices.ContainsFunc(b.catalog().Peers, func(p *catalog.Peer) bool { return p.Extracted && p.Name != b.peer })
	for i, u := range bundles {
		if relays && len(u.served) > 0 {
			bundles[i].served = u.streams
		}
	}
	bundles = slices.DeleteFunc(bundles, func(u bundle) bool {
		left, halted := b.halted[u.name()]
		return !u.waiting() || halted && left == 0
	})
	if len(bundles) < 2 {
		return bundles, nil
	}
	bytes := map[string]int64{}
	for _, u := range bundles {
		for _, stream := range u.served {
			_, size, err := b.store.Waiting(stream.Stream)
			if bytes[u.name()] += size; err != nil {
				return nil, err
			}
		}
	}
	slices.SortStableFunc(bundles, func(x, y bundle) int { return cmp.Compare(bulkOf(bytes[x.name()]), bulkOf(bytes[y.name()])) })
	return bundles, nil
}

func (b *backlog) begin(peer *catalog.Peer) (err error) {
	former := b.peering
	if b.peering, err = b.Site.peering(peer); err != nil {
		return err
	}
	reusable := b.fresh && len(former.streams) == len(b.peering.streams)
	if b.fresh = false; reusable {
		return nil
	}
	b.unseen, b.progress = apply.NewUnseen(b.store, b.peering.streams), Progress{Task: "Applying changes from " + b.peer}
	for _, u := range b.peering.streams {
		_, size, err := b.store.Waiting(u.Stream)
		if b.progress.Total += size; err != nil {
			return err
		}
	}
	return nil
}

func (b *backlog) noteRead(bytes int) {
	b.progress.Done = min(b.progress.Done+int64(bytes), b.progress.Total)
	b.options.Progress(b.progress)
}

// committed counts a turn, now that it cannot be run again.
func (b *backlog) committed() {
	t := b.sitting
	if b.fresh = t != nil; t == nil {
		return
	}
	if b.total.Changes += t.changes; t.session != nil {
		b.total.Held += t.session.Held
	}
	b.total.Waiting = b.total.Waiting || slices.ContainsFunc(b.peering.streams, func(u *store.User) bool { return u.Wait.Channel != "" })
	if _, halted := b.halted[t.name()]; halted {
		b.halted[t.name()] -= t.transactions
	}
}

// halts reports whether an error concerns only the channels that it was met on.
func halts(err error) bool {
	_, waits := errors.AsType[*postponed](err)
	_, stops := errors.AsType[*StoppedError](err)
	return waits || stops
}

// halt records why a turn failed. The transactions before the cause were rolled back
// with it, and are applied once more; the peer's other channels go on too.
func (b *backlog) halt(cause error) (more bool, err error) {
	t := b.sitting
	if t == nil || !halts(cause) {
		return false, b.stop(b.peer, nil, cause)
	}
	if _, again := b.halted[t.name()]; again {
		b.halted[t.name()] = 0 // On a server, a failure may show only some transactions later.
	} else {
		b.halted[t.name()] = t.transactions
	}
	return true, b.stop(b.peer, t.serves, cause)
}

func (b *backlog) lastApplied() offsets.Offset {
	if b.sitting == nil {
		return b.peering.main().LogReceived.Offset
	}
	return b.sitting.reached()
}

// blame turns an error in the peer's changes themselves into a stop.
func (b *backlog) blame(err error) error {
	if _, tooLarge := errors.AsType[*message.TooLargeError](err); tooLarge {
		cause := fmt.Sprintf("a change after offset %d is too large for this site (%v)", b.lastApplied(), err)
		remedy := "raise max_unpacked (DBREMOTE_MAX_UNPACKED) at " + b.catalog().Site + ", if so large a value is expected"
		return &StoppedError{Peer: b.peer, Cause: cause, Remedy: remedy}
	}
	if _, unknown := errors.AsType[*message.UnknownError](err); !unknown && !errors.Is(err, message.ErrDamaged) {
		return err
	}
	cause := fmt.Sprintf("its message after offset %d is authentic but cannot be read (%v)", b.lastApplied(), err)
	return &StoppedError{Peer: b.peer, Cause: cause, Remedy: b.extractAgain(b.peering.Peer)}
}
