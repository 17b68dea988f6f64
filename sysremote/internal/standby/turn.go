package standby

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A remote does not turn as soon as it reads a claim. It first applies what its consolidated site had sent before the promotion,
// which may be all that is left of some changes, and may say that the standby was revoked.

// Claimed reports whether a promoted standby's messages wait for this site to turn to it.
func Claimed(tx *site.ControlTx) (bool, error) {
	if tx.Catalog().Parent() == nil {
		return false, nil
	}
	term, err := tx.Store.Claims.Term()
	return term != 0, err
}

// DropLate removes the messages that the consolidated site has sealed after it was replaced.
// Should the claim turn out to be void, they are asked for again.
func DropLate(tx *site.ControlTx) error {
	term, err := tx.Store.Claims.Term()
	if err != nil || term <= tx.Catalog().Succession.Term {
		return err
	}
	p, err := peers.Load(tx, tx.Catalog().Parent())
	if err != nil {
		return err
	}
	if err := tx.Store.Inbox.DropSealedAfter(p.Name, term); err != nil {
		return err
	}
	for _, st := range p.Streams {
		st.Stored = 0
		if err := peers.AdvanceStored(tx, st, 0); err != nil {
			return err
		}
	}
	return peers.Save(tx, p)
}

// NextClaim takes one waiting message, and turns to its sender if that is still right. It returns the
// message, which is then an ordinary one of the consolidated site's or is refused; or nil if there is none.
func NextClaim(tx *site.ControlTx) ([]byte, error) {
	sealed, err := tx.Store.Claims.Take()
	if sealed == nil || err != nil {
		return nil, err
	}
	e, err := message.ReadEnvelope(sealed)
	if err != nil {
		return nil, err
	}
	c, err := asClaim(tx, e, sealed)
	if c == nil || !outranks(tx.Catalog(), c.Message) {
		return sealed, err
	}
	return sealed, turn(tx, c)
}

// turn makes the claim's sender the consolidated site. The streams and the log stay, for the recovery that the claim begins.
func turn(tx *site.ControlTx, c *claim) error {
	parent := tx.Catalog().Parent()
	tx.Logger.Warnf("%s has taken the place of %s, and is this site's consolidated site from now on.", c.Sender, parent.Name)
	if err := RetireKey(tx, parent); err != nil {
		return err
	}
	if err := tx.Store.Invitations.Drop(parent.Name); err != nil {
		return err
	}
	if err := tx.Store.RenamePeer(parent.Name, c.Sender); err != nil {
		return err
	}
	if err := tx.Store.PeerKeys.Replace(c.Sender, c.key); err != nil {
		return err
	}
	err := tx.EditCatalog(func(next *catalog.Catalog) {
		if next.Succession.Term = c.Extra.Promotion.Term; parent.Name != c.Sender {
			next.Succession.Withdraw(parent.Name)
		}
		p := next.Parent()
		p.Name, p.Address, p.Upgraded, p.Said = c.Sender, c.Extra.Promotion.Address, true, catalog.Release{Upgraded: true}
	})
	if err != nil {
		return err
	}
	if err := tx.LoadCatalog(); err != nil {
		return err
	}
	return peers.SyncWithCatalog(tx)
}

// RetireKey is due before a site gives up the key that it shares with its consolidated site. A standby
// may for a while have only a key that was made from that one, and a former top is known by it.
func RetireKey(tx *site.ControlTx, parent *catalog.Peer) error {
	key, err := peers.Key(tx, parent.Name)
	if err != nil {
		return err
	}
	end, err := tx.Store.Log.End()
	if err != nil {
		return err
	}
	if err := keepEarlierKey(tx, parent); err != nil {
		return err
	}
	return tx.Store.FormerTops.Set(store.FormerTop{
		Name: parent.Name, Address: parent.Address, LinkName: parent.LinkName, Key: *key, Until: end.Offset,
	})
}

// keepEarlierKey moves a key that was retired before, and still counts, to a name that no site can have.
// A standby may be out of reach for as long as several new keys take.
func keepEarlierKey(tx *site.ControlTx, parent *catalog.Peer) error {
	formers, err := tx.Store.FormerTops.All()
	if err != nil {
		return err
	}
	p, err := peers.Load(tx, parent)
	for _, f := range formers {
		if err == nil && f.Name == parent.Name && stillCounts(f, p) {
			f.Name = fmt.Sprintf("%s until %d", f.Name, f.Until)
			return tx.Store.FormerTops.Set(f)
		}
	}
	return err
}
