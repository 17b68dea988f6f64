// Package rekey agrees a new key with a remote, over the link.
//
// The steps are instructions in the log, so they arrive once and in order whatever is lost. The consolidated site offers an X25519
// public key, and the remote answers with its own (exchange.go). The consolidated site then seals with the new key, and the remote
// does once it has seen that. Each accepts the former key until the other has used the new one (keys.go).
package rekey

import (
	"bytes"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A step has the consolidated site's public key and, coming back, the remote's too.
// One with neither is only there to be confirmed, which has each site use the new key.
type step struct {
	Offer  []byte `json:"offer,omitempty"`
	Answer []byte `json:"answer,omitempty"`
}

func (s step) log(tx *site.Tx, peer string) error {
	encoded, _ := json.Marshal(s) // Plain values always encode.
	return tx.Log(peer, func(log *route.LogWriter) error {
		return log.AddInstruction(catalog.MainChannel, change.Compare, append([]byte(change.KeyStep), encoded...))
	})
}

// OfferDue reports whether a remote is to get a new key, can agree one now, and has no offer that counts.
// One of an earlier epoch does not, since a recovery may have dropped it or its answer.
func OfferDue(tx *site.ControlTx, p *peers.State) (bool, error) {
	if p.NewKey == 0 || !p.Upgraded || peers.Silent(p.Peer) || recovery.InProgress(p) || p.Main().Diverged {
		return false, nil
	}
	if stage, _, err := p.JoinStage(tx); stage != "" || err != nil {
		return false, err
	}
	x, err := tx.Store.KeyExchanges.Get(p.Name)
	return err == nil && (x.Request != p.NewKey || x.Epoch != recovery.Epoch(p)), err
}

// Offer logs the offers that are due.
func Offer(tx *site.Tx) error {
	for _, peer := range tx.Catalog().Peers {
		if peer.NewKey == 0 || !peer.Extracted {
			continue
		}
		p, err := peers.Load(tx.ControlTx, peer)
		if err != nil {
			return err
		}
		due, err := OfferDue(tx.ControlTx, p)
		if due {
			err = offer(tx, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func offer(tx *site.Tx, p *peers.State) error {
	x, err := tx.Store.KeyExchanges.Get(p.Name)
	if err != nil {
		return err
	}
	private, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return err
	}
	x.Private, x.Request, x.Epoch = private.Bytes(), p.NewKey, recovery.Epoch(p)
	if err := tx.Store.KeyExchanges.Set(p.Name, x); err != nil {
		return err
	}
	return step{Offer: private.PublicKey().Bytes()}.log(tx, p.Name)
}

// HandleStep carries out a peer's step.
func HandleStep(tx *site.Tx, p *catalog.Peer, in backlog.Instruction) error {
	var s step
	if json.Unmarshal([]byte(strings.TrimPrefix(in.Blob, change.KeyStep)), &s) != nil {
		return message.ErrDamaged
	}
	x, err := tx.Store.KeyExchanges.Get(p.Name)
	switch {
	case err != nil:
		return err
	case p.Consolidated && s.Offer != nil:
		return answer(tx, p.Name, x, s)
	case p.Consolidated:
		// Keys that a standby has from the former one count until something that is logged now has reached it.
		return step{}.log(tx, p.Name)
	case s.Answer != nil && x.Private != nil:
		return takeAnswer(tx, p.Name, x, s)
	}
	return nil
}

func answer(tx *site.Tx, consolidated string, x store.KeyExchange, s step) error {
	private, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return err
	}
	s.Answer = private.PublicKey().Bytes()
	if x.Next, err = s.derive(private, s.Offer); err != nil {
		return err
	}
	if err := tx.Store.KeyExchanges.Set(consolidated, x); err != nil {
		return err
	}
	return s.log(tx, consolidated)
}

func takeAnswer(tx *site.Tx, remote string, x store.KeyExchange, s step) error {
	private, err := ecdh.X25519().NewPrivateKey(x.Private)
	if err != nil || !bytes.Equal(private.PublicKey().Bytes(), s.Offer) {
		return err // It answers an offer that a later one has replaced.
	}
	key, err := s.derive(private, s.Answer)
	if err != nil {
		return err
	}
	if _, err := switchTo(tx.ControlTx, remote, *key); err != nil {
		return err
	}
	err = tx.EditCatalog(func(c *catalog.Catalog) {
		if p := c.Peer(remote); p.NewKey == x.Request {
			p.NewKey = 0
		}
	})
	if err != nil {
		return err
	}
	if err := tx.LoadCatalog(); err != nil {
		return err
	}
	return step{}.log(tx, remote)
}

// derive returns the key that the two halves agree on. Both have come in messages that the former key has authenticated.
func (s step) derive(own *ecdh.PrivateKey, others []byte) (*message.Key, error) {
	public, err := ecdh.X25519().NewPublicKey(others)
	if err != nil {
		return nil, message.ErrDamaged
	}
	shared, err := own.ECDH(public)
	if err != nil {
		return nil, message.ErrDamaged
	}
	key, err := hkdf.Key(sha256.New, shared, slices.Concat(s.Offer, s.Answer), "dbremote new key", len(message.Key{}))
	if err != nil {
		return nil, err
	}
	return (*message.Key)(key), nil
}

// Advice is a sentence on how far a new key has come, or "". switching is what [store.KeyExchanges.Switching] says of the peer.
func Advice(p *catalog.Peer, switching bool) string {
	switch {
	case p.NewKey != 0 && peers.Silent(p):
		return "Its new key waits while it is ONE WAY, since it cannot answer."
	case p.NewKey != 0 && !p.Upgraded:
		return "Its new key waits until it has said that it can agree one: upgrade dbremote there, if it has the first release."
	case p.NewKey != 0:
		return "A new key is being agreed. Until it answers, the present one is used."
	case switching:
		return "A new key is agreed. The former one is accepted until a message arrives that is sealed with the new."
	}
	return ""
}
