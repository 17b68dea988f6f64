package replay

import (
	"errors"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/fetch"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
)

// noteMissing remembers the cause of a halt, if that is an edit without its base.
func (a *peerApplier) noteMissing(cause error) {
	if missing, is := errors.AsType[*backlog.MissingError](cause); is {
		a.missing[missing.Channel] = missing
	}
}

// handleFetchStep has the halted channels tried again once an answer has ended.
func (a *peerApplier) handleFetchStep(tx *site.Tx, blob string) error {
	ended, err := fetch.HandleStep(tx, a.peer, blob)
	if ended && len(a.missing) > 0 {
		clear(a.missing)
		clear(a.halted)
	}
	return err
}

// fetchMissing asks for the bases that channels have halted for. If any has come, they are tried again.
func (a *peerApplier) fetchMissing() (again bool, err error) {
	if len(a.missing) == 0 {
		return false, nil
	}
	err = a.writer.InTx(func(tx *site.Tx) error {
		again = false
		p, err := peers.Find(tx.ControlTx, a.peer)
		if err != nil {
			return err
		}
		// A peer that was restored has forgotten the edit, and its answer would never continue what is stored here.
		if err := recovery.CheckWaiting(tx, p); err != nil {
			return err
		}
		for _, st := range p.Streams {
			if missing := a.missing[st.Channel]; missing != nil && !st.Diverged {
				fetched, err := fetch.Base(tx, p, missing)
				if again = again || fetched; err != nil {
					return stopIfUnreadable(tx, p, p.Streams[:1], err)
				}
			}
		}
		return peers.Save(tx.ControlTx, p)
	})
	clear(a.missing)
	if err != nil {
		return false, a.recordStop(nil, err)
	}
	if again {
		clear(a.halted)
	}
	return again, nil
}
