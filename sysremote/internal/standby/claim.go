package standby

import (
	"cmp"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// unheardWithdrawals is how often a standby may have been revoked and granted again, or extracted again, without a remote's hearing of it.
const unheardWithdrawals = 16

// A claim is an authentic message by which a standby says that it is the top.
type claim struct {
	*message.Message
	key message.Key
}

// asClaim returns nil unless the message is sealed with a key that only a standby in good standing can have.
// A remote need not have heard of the grant: the top could make the key only from the one that it shares with the remote.
func asClaim(tx *site.ControlTx, e message.Envelope, data []byte) (*claim, error) {
	roots, err := rootKeys(tx, e.Sender)
	if err != nil {
		return nil, err
	}
	withdrawn := tx.Catalog().Succession.Withdrawn[e.Sender]
	for _, root := range roots {
		for n := withdrawn; n <= withdrawn+unheardWithdrawals; n++ {
			key := root.ForStandby(e.Sender, n)
			if m, err := message.Open(data, &key); err == nil && m.Extra.Promotion != nil {
				return &claim{Message: m, key: key}, nil
			}
		}
	}
	return nil, nil
}

// rootKeys returns the keys from which a standby's may have been made.
func rootKeys(tx *site.ControlTx, sender string) (roots []message.Key, err error) {
	c := tx.Catalog()
	formers, err := tx.Store.FormerTops.All()
	if err != nil {
		return nil, err
	}
	parent := c.Parent()
	if parent == nil {
		return rootKeysAtTop(tx, formers, sender)
	}
	p, err := peers.Load(tx, parent)
	if err != nil {
		return nil, err
	}
	key, err := peers.Key(tx, parent.Name)
	if err != nil {
		return nil, err
	}
	roots = append(roots, *key)
	// The top may have taken a new key, and told its standbys, before this site has heard so.
	if exchange, err := tx.Store.KeyExchanges.Get(parent.Name); err != nil {
		return nil, err
	} else if exchange.Next != nil {
		roots = append(roots, *exchange.Next)
	}
	for _, f := range formers {
		if stillCounts(f, p) {
			roots = append(roots, f.Key)
		}
	}
	// A standby may have been promoted and lost in its turn, all before this site has heard from it.
	for _, name := range c.Succession.Names {
		roots = append(roots, key.ForStandby(name, c.Succession.Withdrawn[name]))
	}
	return roots, nil
}

// rootKeysAtTop is for two standbys that were both promoted. One that has since answered this site has a better key.
func rootKeysAtTop(tx *site.ControlTx, formers []store.FormerTop, sender string) (roots []message.Key, err error) {
	rival := tx.Catalog().Peer(sender)
	if rival == nil || !rival.TakenOver {
		return nil, nil
	}
	p, err := peers.Load(tx, rival)
	if err != nil || p.Main().ReceiveCount > 0 {
		return nil, err
	}
	for _, f := range formers {
		roots = append(roots, f.Key)
	}
	return roots, nil
}

// stillCounts reports whether a standby may have no later key than one made from a former one. It has a later
// one once it has something that this site has logged since, as the top sends it that first.
func stillCounts(f store.FormerTop, parent *peers.State) bool {
	for _, st := range parent.Streams {
		if peers.Droppable(st) > f.Until {
			return false
		}
	}
	return true
}

// outranks reports whether the sender of a message has a better right to the top than the site that has it, as far as this one knows.
func outranks(c *catalog.Catalog, m *message.Message) bool {
	top := c.Site
	if parent := c.Parent(); parent != nil {
		top = parent.Name
	}
	return cmp.Or(cmp.Compare(m.Extra.Promotion.Term, c.Succession.Term), cmp.Compare(m.Sender, top)) > 0
}

// A Stranger is an authentic message that no peer's key opens: a promoted standby's, or a former top's.
type Stranger struct {
	sealed []byte
	claim  *claim
	former *store.FormerTop
}

// Recognize looks again at a message that was refused. It returns nil if that was right.
func Recognize(tx *site.ControlTx, data []byte) (*Stranger, error) {
	e, _ := message.ReadEnvelope(data) // One that is unreadable has no recipient.
	if e.Recipient != tx.Catalog().Site {
		return nil, nil
	}
	if c, err := asClaim(tx, e, data); c != nil || err != nil {
		return &Stranger{sealed: data, claim: c}, err
	}
	formers, err := tx.Store.FormerTops.All()
	for _, f := range formers {
		if parent := tx.Catalog().Parent(); f.Name != e.Sender || parent != nil && parent.Name == f.Name {
			continue
		}
		if _, err := message.Open(data, &f.Key); err == nil {
			return &Stranger{former: &f}, nil
		}
	}
	return nil, err
}

// Receive acts on the message. It returns why that is to be set aside, or "" if it may be deleted.
func (s *Stranger) Receive(tx *site.ControlTx) (refusal string, err error) {
	c := tx.Catalog()
	switch parent := c.Parent(); {
	case s.former != nil:
		if s.former.Owed = parent == nil; s.former.Owed {
			err = tx.Store.FormerTops.Set(*s.former)
		}
		return fmt.Sprintf("%s has been replaced as the consolidated site, and is no longer obeyed", s.former.Name), err
	case !outranks(c, s.claim.Message):
		return fmt.Sprintf("%s was promoted, but another standby was promoted after it", s.claim.Sender), nil
	case parent == nil:
		return stepDown(tx, s.claim.Message)
	case c.Peer(s.claim.Sender) != nil && s.claim.Sender != parent.Name:
		return fmt.Sprintf("%s has been promoted, and this site cannot turn to it while it has a remote of that name: "+
			"revoke that one, and extract it again under another name", s.claim.Sender), nil
	}
	return "", tx.Store.Claims.Add(s.claim.Extra.Promotion.Term, s.sealed)
}
