// Package inbox authenticates the messages that arrive, and stores them until they are applied.
package inbox

import (
	"context"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/rekey"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// Receive authenticates messages and stores them, in one transaction. It returns a verdict on each: nil if it
// may now be deleted from the link, else [message.ErrForeign] or a [*BadMessageError].
func Receive(ctx context.Context, s *site.Site, messages [][]byte) (verdicts []error, err error) {
	verdicts = make([]error, len(messages))
	// A stranger's file must not make a run wait for the write lock.
	authentic, err := site.Get(s, func(tx *site.ControlTx) (bool, error) { return anyAuthentic(tx, messages, verdicts) })
	if err == nil && authentic {
		err = s.Write(ctx, func(tx *site.ControlTx) error { return receive(tx, messages, verdicts) })
	}
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

// anyAuthentic fills in verdicts until it meets a message that may have to be stored, and reports whether it did.
func anyAuthentic(tx *site.ControlTx, messages [][]byte, verdicts []error) (found bool, err error) {
	for i, data := range messages {
		if _, verdicts[i], err = authenticate(tx, data); verdicts[i] == nil || err != nil {
			return true, err
		}
		if sender, err := unknownSender(tx, data); sender != "" || err != nil {
			return true, err
		}
		if a, err := asAcceptance(tx, data); a != nil || err != nil {
			return true, err
		}
		if stranger, err := standby.Recognize(tx, data); stranger != nil || err != nil {
			return true, err
		}
	}
	return false, nil
}

func receive(tx *site.ControlTx, messages [][]byte, verdicts []error) error {
	w := &writer{
		tx: tx, peers: map[string]*peers.State{}, early: map[store.Stream]*earlyMessages{},
		continued: map[*store.StreamState]offsets.Offset{}, releases: map[string]catalog.Release{},
	}
	keys := rekey.NewListener(tx)
	for i, data := range messages {
		m, verdict, err := authenticate(tx, data)
		if m != nil {
			if counts, err := keys.Hear(m, data); err != nil {
				return err
			} else if !counts {
				m = nil
			}
		}
		if verdict != nil && err == nil {
			m, verdict, err = tryAcceptance(tx, data, verdict)
		}
		if verdict != nil && err == nil {
			verdict, err = tryStranger(tx, data, verdict)
		} else if m != nil && err == nil && standby.IsNotice(tx.Catalog(), m) {
			verdict, err = hearNotice(tx, m)
			m = nil
		}
		if verdicts[i] = verdict; m != nil && err == nil {
			err = w.add(m)
		}
		if err != nil {
			return err
		}
	}
	if err := keys.Close(); err != nil {
		return err
	}
	return w.close()
}
