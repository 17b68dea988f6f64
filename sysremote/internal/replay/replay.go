// Package replay applies the peers' stored changes, in the order of their logs.
//
// [Apply] goes through the peers, many remotes at a time where it can (batch.go).
// For each, a peerApplier (peer.go) runs one transaction after another. In each of
// those an applyTx (tx.go) merges a set of channels and hands their changes to package apply, which decides conflicts.
// Between two of those, a workerPool (pool.go) may apply batches of the peer's transactions on further connections.
package replay

import (
	"cmp"
	"context"
	"errors"

	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/inbox"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/rekey"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify"
)

// Options tune what is applied.
type Options struct {
	// Polls is how many calls must see a gap before a resend is asked for. Zero means 1.
	Polls int
	// Prompt is set if this call was made early, on an event, and so is not a poll.
	Prompt bool
	// Limit is the size that messages will be sent with. Zero means DefaultMessage.
	Limit int
	// Channels picks those to apply. An ATOMIC group is applied whole if one of its channels is picked.
	Channels peers.ChannelFilter
	// Workers is on how many connections a PostgreSQL site applies one peer's changes at once. Zero means 1.
	Workers int
	// OnApplied, if set, is told the tables that a peer's changes were for, once those are committed. It may be called twice for a peer.
	OnApplied func(peer string, tables []string)
}

// A Result counts the changes that were applied and, among them, those that were held.
type Result struct {
	Changes, Held int64
	// Waiting is set if stored changes have to wait, as for another channel of their group, or for a row that the application keeps locked.
	Waiting bool
}

// Apply applies the stored messages that continue each peer's log, and notices gaps.
// A peer whose changes cannot be applied is stopped, and the others go on.
func Apply(ctx context.Context, s *site.Site, o Options) (Result, error) {
	if claimed, err := site.Get(s, standby.Claimed); err != nil {
		return Result{}, err
	} else if !claimed {
		return applyStored(ctx, s, o)
	}
	if err := s.Write(ctx, standby.DropLate); err != nil {
		return Result{}, err
	}
	// What the former top has sent comes first, on every channel.
	last, err := applyStored(ctx, s, Options{Prompt: true, Limit: o.Limit, Workers: o.Workers})
	if err == nil {
		err = inbox.ReceiveClaims(ctx, s)
	}
	if err != nil {
		return last, err
	}
	result, err := applyStored(ctx, s, o)
	result.Changes, result.Held = result.Changes+last.Changes, result.Held+last.Held
	return result, err
}

func applyStored(ctx context.Context, s *site.Site, o Options) (result Result, err error) {
	work, err := site.Get(s, func(tx *site.ControlTx) (workList, error) { return findWork(tx, o) })
	if err == nil && work.startGroups {
		err = s.Write(ctx, channels.StartGroups)
	}
	if err == nil && work.forgetCopies {
		err = s.Write(ctx, schema.ForgetCopies)
	}
	if err == nil && len(work.jobs) > 0 {
		err = schema.AuditAhead(s)
	}
	if err != nil {
		return result, err
	}
	w := schema.NewWriter(ctx, s, o.Limit)
	// The cause of a failure may lie in one peer's changes, which must not hold up the others'.
	var failure error
	if work.followReleases {
		if err := w.InTx(schema.FollowReleases); !schema.IsObstacle(err) {
			failure = err
		}
	}
	if work.offerKeys {
		if err := w.InTx(rekey.Offer); !schema.IsObstacle(err) {
			failure = cmp.Or(failure, err)
		}
	}
	for _, peer := range work.recoveries {
		failure = cmp.Or(failure, w.InTx(func(tx *site.Tx) error { return recovery.Continue(tx, peer) }))
	}
	jobs := newBatcher(schema.NewApplyingWriter(ctx, s, o.Limit), work.jobs, &result)
	defer jobs.close()
	for len(jobs.queue) > 0 {
		err := jobs.next()
		if errors.Is(err, schema.ErrCopying) {
			result.Waiting, failure = true, cmp.Or(failure, schema.AwaitCopies(ctx, s))
		}
		if schema.IsObstacle(err) {
			return result, failure
		}
		rowLocked := errors.Is(err, engine.ErrRowLocked)
		result.Waiting, failure = result.Waiting || rowLocked, cmp.Or(failure, err)
		if databaseLocked := errors.Is(err, engine.ErrBusy) && !rowLocked; databaseLocked || err != nil && ctx.Err() != nil {
			break
		}
	}
	if failure == nil && work.keepsLate && result.Changes > 0 {
		failure = w.InTx(recovery.DropCameBack)
	}
	if failure == nil && work.recovering {
		failure = endRecoveries(w)
	}
	if failure == nil {
		failure = verify.RunTasks(w)
	}
	if o.Prompt || failure != nil {
		return result, failure
	}
	return result, poll(ctx, s, o)
}

// poll asks for resends where gaps have lasted.
func poll(ctx context.Context, s *site.Site, o Options) error {
	asked, err := peers.UpdateAll(ctx, s, func(_ *site.ControlTx, p *peers.State) (asked []*store.StreamState, _ error) {
		for _, st := range p.Streams {
			// What waits behind a stop is no gap, and on a link that runs one way a request cannot arrive.
			shown := st.Shown
			if peers.Picks(o.Channels, st.Channel) && st.Cause == "" && !peers.Unreachable(p.Peer) && st.Poll(int64(o.Polls)) {
				asked, st.Recovery.Missed = append(asked, st), shown
			}
		}
		return asked, nil
	})
	for _, st := range asked {
		s.Logger.InfoAt(st.Stream, st.Received(),
			"A message from %s is missing after offset %d, and is asked for again.", st.Stream, st.Received())
	}
	return err
}
