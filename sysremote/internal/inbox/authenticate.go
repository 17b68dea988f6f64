package inbox

import (
	"cmp"
	"errors"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/rekey"
	"example.org/dbremote/sysremote/internal/site"
)

// authenticate opens a message to this site. It returns the message or a verdict.
func authenticate(tx *site.ControlTx, data []byte) (m *message.Message, verdict, err error) {
	e, verdict := message.ReadEnvelope(data)
	if verdict != nil {
		return nil, verdictOf(verdict), nil
	}
	if here := tx.Catalog().Site; e.Recipient != here {
		return nil, badf("it is for the site %s, and this is %s: move it to the inbox of %[1]s", e.Recipient, here), nil
	}
	if m, verdict, err = open(tx, data, e.Sender); m == nil {
		return nil, verdict, err
	}
	// The consolidated site's messages may overtake the definition that adds their channel. A remote's cannot.
	if sender := tx.Catalog().Peer(e.Sender); m.Channel != catalog.MainChannel && !sender.Consolidated {
		if p, err := peers.Load(tx, sender); err != nil || p.Stream(m.Channel) == nil {
			return nil, badf("it is on the channel %s, which %s was never given", m.Channel, e.Sender), err
		}
	}
	return m, nil, nil
}

// Open opens a message to this site or from it, and stores nothing.
func Open(tx *site.ControlTx, data []byte) (m *message.Message, err error) {
	var verdict error
	if e, unreadable := message.ReadEnvelope(data); unreadable == nil && e.Sender == tx.Catalog().Site {
		m, verdict, err = open(tx, data, e.Recipient)
	} else {
		m, verdict, err = authenticate(tx, data)
	}
	return m, cmp.Or(err, verdict)
}

// open unseals a message with the key that this site shares with a peer.
func open(tx *site.ControlTx, data []byte, peer string) (m *message.Message, verdict, err error) {
	key, err := tx.Store.PeerKeys.Get(peer)
	switch {
	case err != nil:
		return nil, nil, err
	case key == nil:
		return nil, badf("%s is not a peer of %s: it was revoked, was made after the backup that this site is from, "+
			"or belongs to another installation", peer, tx.Catalog().Site), nil
	}
	m, verdict = message.Open(data, key)
	if errors.Is(verdict, message.ErrOtherKey) {
		if m, verdict, err = rekey.Open(tx, peer, data); err != nil {
			return nil, nil, err
		}
	}
	switch {
	case errors.Is(verdict, rekey.ErrRetired):
		return nil, badf("it is sealed with the key that NEW KEY has replaced: either it is forged, or %s was restored "+
			"from a backup of before that, and the remote must be extracted or invited again", peer), nil
	case errors.Is(verdict, message.ErrOtherKey):
		verdict, err = wrongKey(tx, peer)
		return nil, verdict, err
	case verdict != nil:
		return nil, verdictOf(verdict), nil
	}
	return m, nil, nil
}

// wrongKey returns the verdict on a message that a peer's key does not open.
func wrongKey(tx *site.ControlTx, peer string) (verdict, err error) {
	if parent := tx.Catalog().Parent(); parent != nil && parent.Name == peer {
		p, err := peers.Load(tx, parent)
		if err != nil {
			return nil, err
		}
		if stage, _, err := p.JoinStage(tx); err != nil || stage == peers.Invited {
			return badf("it is sealed for another database called %s: an earlier one, or one that used this invitation first; "+
				"if no load arrives, have another invitation made at %s with --replace", tx.Catalog().Site, peer), err
		}
	}
	return badf("it is not sealed with the key of %s: it is forged, comes from another installation or an earlier extraction, "+
		"or this site was restored from a backup of before a NEW KEY", peer), nil
}
