package replay

import (
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// halt records why a database transaction has failed, and reports whether to go on. The peer's transactions
// before the cause were rolled back with it, and are applied once more. Its other channels go on too.
func (a *peerApplier) halt(cause error) (more bool, err error) {
	a.noteMissing(cause)
	t := a.current
	if t == nil || !peers.Halts(cause) {
		return false, a.recordStop(nil, cause)
	}
	if _, again := a.halted[t.set.Name()]; again {
		a.halted[t.set.Name()] = 0 // An engine that batches its writes may show a failure only some transactions later.
	} else {
		a.halted[t.set.Name()] = t.transactions
	}
	return true, a.recordStop(t.set.Picks, cause)
}

// recordStop stores why some of the peer's channels cannot be applied, or not yet. Any other error it returns.
func (a *peerApplier) recordStop(filter peers.ChannelFilter, cause error) error {
	if !peers.Halts(cause) && !errors.Is(cause, backlog.ErrDiverged) {
		return cause
	}
	return peers.Update(a.writer.Context(), a.writer.Site(), a.peer, func(tx *site.ControlTx, p *peers.State) error {
		for _, st := range p.Streams {
			if !peers.Picks(filter, st.Channel) || !st.Waiting() {
				continue
			}
			if stopped, stops := errors.AsType[*site.StoppedError](cause); stops {
				st.Cause, st.Remedy, st.Wait = stopped.Cause, stopped.Remedy, store.Wait{}
			} else if postponed, waits := errors.AsType[*peers.PostponedError](cause); waits {
				st.Cause, st.Remedy = "", ""
				peers.SetWait(tx, st, store.Wait{Reason: postponed.Reason})
			} else {
				st.Diverge()
			}
		}
		return nil
	})
}

// stopIfUnreadable turns an error in the messages on some streams into a stop. Any other error it returns.
func stopIfUnreadable(tx *site.Tx, p *peers.State, streams []*store.StreamState, err error) error {
	if _, tooLarge := errors.AsType[*message.TooLargeError](err); tooLarge {
		cause := fmt.Sprintf("a change after offset %d is too large for this site (%v)", peers.LastApplied(streams), err)
		remedy := "raise max_unpacked (DBREMOTE_MAX_UNPACKED) at " + tx.Catalog().Site + ", if so large a value is expected"
		return &site.StoppedError{Peer: p.Name, Cause: cause, Remedy: remedy}
	}
	if _, unknown := errors.AsType[*message.UnknownError](err); !unknown && !errors.Is(err, message.ErrDamaged) {
		return err
	}
	cause := fmt.Sprintf("its message after offset %d is authentic but cannot be read (%v)", peers.LastApplied(streams), err)
	return &site.StoppedError{Peer: p.Name, Cause: cause, Remedy: peers.ExtractAgain(tx.Catalog(), p.Peer)}
}
