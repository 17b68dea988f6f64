package replay

import (
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A worker applies some of the consolidated site's channels on a connection of its own.
type worker struct {
	fork     *site.Fork
	prompt   bool
	dangling *apply.DanglingCheck

	// The rest is about its present transaction.
	channels []string
	last     *applyTx
	// interrupted is set if it has stopped short of a change that only the main connection can apply.
	interrupted bool
	err         error
}

// apply applies the worker's channels for one time slice, or up to the first change that is not plain.
func (w *worker) apply(tx *site.Tx) error {
	p, err := peers.Load(tx.ControlTx, tx.Catalog().Parent())
	if err != nil {
		return err
	}
	sets := channels.Sets(tx.ControlTx, p, func(channel string) bool { return slices.Contains(w.channels, channel) })
	at := slices.IndexFunc(sets, func(set channels.Set) bool { return set.Picks(w.channels[0]) })
	if at < 0 {
		return apply.ErrNotPlain
	}
	t, session := newApplyTx(tx, p, sets[at], nil), tx.NewSession(nil)
	defer t.close()
	unsettled := p.Any(func(st *store.StreamState) bool { return st.Settlement.Settled < st.LogSent.Offset })
	if unconfirmed, err := peers.Unconfirmed(tx.ControlTx, p.Streams); err != nil {
		return err
	} else if len(unconfirmed) > 0 {
		unsettled = true
	}
	needsMain := func(id change.TableID) bool {
		table := tx.Plan.Table(id)
		return table.Summed && unsettled || tx.Catalog().LocalTarget(id) != nil || table.Ahead || table.Screening == catalog.AwaitsWrites
	}
	w.last, t.prompt, session.Dangling = t, w.prompt, w.dangling
	t.applier = session.Plain(p.Peer, needsMain)
	for next := goOn; next == goOn; {
		c, err := t.oldest(0)
		if err != nil {
			return err
		}
		if w.interrupted = c != nil && !isPlain(c.Head); c == nil || w.interrupted {
			break
		}
		if next, err = t.step(); err != nil {
			return err
		}
	}
	if err := t.applier.Close(); err != nil {
		return err
	}
	if err := w.fork.Serialize(); err != nil {
		return err
	}
	return t.finish(false)
}

// isPlain reports whether a transaction starts with nothing but inserts, updates and deletes, or is a wait.
func isPlain(t *message.Transaction) bool {
	for i, c := range t.Changes {
		// A row that leaves the share is put on record.
		if c.Op > change.Delete && c.Op != change.Wait || apply.Leaves(t.Changes[i:]) {
			return false
		}
	}
	return true
}
