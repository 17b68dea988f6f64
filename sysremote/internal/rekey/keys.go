package rekey

import (
	"errors"

	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// ErrRetired means that a peer has sealed a message with the former key, after it had used the present one.
var ErrRetired = errors.New("it was sealed with a key that has been replaced")

// switchTo makes a key the one that this site seals with.
func switchTo(tx *site.ControlTx, peer string, key message.Key) (x store.KeyExchange, err error) {
	if x.Former, err = peers.Key(tx, peer); err != nil {
		return x, err
	}
	if p := tx.Catalog().Peer(peer); p.Consolidated {
		if err := standby.RetireKey(tx, p); err != nil {
			return x, err
		}
	}
	if err := tx.Store.PeerKeys.Replace(peer, key); err != nil {
		return x, err
	}
	return x, tx.Store.KeyExchanges.Set(peer, x)
}

// Open opens a message that the present key does not, with the next or the former one. The verdict is as
// that of [message.Open], or [ErrRetired]. Only a [Listener] can say whether the message still counts.
func Open(tx *site.ControlTx, peer string, data []byte) (m *message.Message, verdict, err error) {
	x, err := tx.Store.KeyExchanges.Get(peer)
	switch {
	case err != nil:
		return nil, nil, err
	case x.Next.HasSealed(data):
		m, verdict = message.Open(data, x.Next)
	case x.Former.HasSealed(data):
		if m, verdict = message.Open(data, x.Former); m != nil && m.Sender == peer && x.Retired != 0 && m.TimeSealed > x.Retired {
			return nil, ErrRetired, nil
		}
	default:
		verdict = message.ErrOtherKey
	}
	return m, verdict, nil
}

// A Listener learns from the messages of one transaction which keys their senders use.
type Listener struct {
	tx        *site.ControlTx
	exchanges map[string]store.KeyExchange
	// switched holds, for the peers that have now used the present key for the first time, when they last did.
	switched map[string]int64
}

// NewListener returns one, which must be closed.
func NewListener(tx *site.ControlTx) *Listener {
	return &Listener{tx: tx, exchanges: map[string]store.KeyExchange{}, switched: map[string]int64{}}
}

// Hear takes a message that has been opened, and reports whether it counts. One that was on its way when
// its key was retired does not, since whoever has that key could have made it. What it holds is sent again.
func (l *Listener) Hear(m *message.Message, sealed []byte) (counts bool, err error) {
	x, known := l.exchanges[m.Sender]
	if !known {
		if x, err = l.tx.Store.KeyExchanges.Get(m.Sender); err != nil {
			return false, err
		}
	}
	if x.Next.HasSealed(sealed) {
		if x, err = switchTo(l.tx, m.Sender, *x.Next); err != nil {
			return false, err
		}
	}
	if l.exchanges[m.Sender] = x; x.Former.HasSealed(sealed) {
		return x.Retired == 0, nil
	}
	if x.Switching() {
		l.switched[m.Sender] = max(l.switched[m.Sender], m.TimeSealed, 1)
	}
	return true, nil
}

// Close retires the former keys of the peers that have used the new ones. Until now, their messages may come in any order.
func (l *Listener) Close() error {
	for peer, at := range l.switched {
		x := l.exchanges[peer]
		x.Retired = at
		if err := l.tx.Store.KeyExchanges.Set(peer, x); err != nil {
			return err
		}
		l.tx.Logger.Infof("%s and this site have a new key.", peer)
	}
	return nil
}
