package peers

import (
	"errors"

	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A PostponedError has a stream wait at the transaction that gave it. That is rolled back, and tried
// again in each run. Nothing is wrong, so the peer is not stopped.
type PostponedError struct {
	// Reason ends the sentence "It waits because".
	Reason string
}

func (e *PostponedError) Error() string { return e.Reason }

// Halts reports whether an error only stops or postpones the channels that it was met on.
func Halts(err error) bool {
	_, postpones := errors.AsType[*PostponedError](err)
	_, stops := errors.AsType[*site.StoppedError](err)
	return postpones || stops
}

// SetWait records why a stream waits, if it has anything stored, and since when.
func SetWait(tx *site.ControlTx, st *store.StreamState, wait store.Wait) {
	if wait.Reason == "" || !st.Waiting() {
		st.Wait = store.Wait{}
		return
	}
	if wait.Since = st.Wait.Since; wait != st.Wait {
		wait.Since = tx.Now()
		tx.Logger.InfoAt(st.Stream, st.LogReceived.Offset, "Changes from %s wait because %s.", st.Stream, wait.Reason)
	}
	st.Wait = wait
}

// Wait returns why a stream waits. That was recorded when the stream was last applied, and another
// agent may since have applied the channel that it waited for.
func (p *State) Wait(st *store.StreamState) store.Wait {
	if other := p.Stream(st.Wait.Channel); other == st || other != nil && other.LogReceived.Offset >= max(st.Next, 1) {
		return store.Wait{}
	}
	return st.Wait
}
