package standby

import (
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// IsReplaced reports whether the site is a former top that has been told so.
func IsReplaced(c *catalog.Catalog) bool { return c.Succession.ReplacedBy != "" }

// Replaced returns why a former top does nothing any more, or nil at any other site. It names the standby as the peer.
func Replaced(c *catalog.Catalog) *site.StoppedError {
	by := c.Succession.ReplacedBy
	if by == "" {
		return nil
	}
	return &site.StoppedError{
		Peer: by, Cause: fmt.Sprintf("it was promoted and has taken the place of %s, so nothing is sent from here or applied here", c.Site),
		Remedy: fmt.Sprintf("have the application use %s. To rejoin with the work that only this database has, take it there as %s.db and "+
			"run at %[1]s: dbremote extract %[2]s %[2]s.db --replace --existing keep", by, c.Site),
	}
}

// IsNotice reports whether a peer's message tells the top that the peer has taken its place.
func IsNotice(c *catalog.Catalog, m *message.Message) bool {
	return m.Extra.Promotion != nil && !c.Peer(m.Sender).Consolidated
}

// HearNotice acts on a message of which [IsNotice] holds. It returns why that is to be set aside, or "" if it may be deleted.
func HearNotice(tx *site.ControlTx, m *message.Message) (refusal string, err error) {
	if !outranks(tx.Catalog(), m) {
		return fmt.Sprintf("%s was promoted, but this site was promoted after it", m.Sender), nil
	}
	return stepDown(tx, m)
}

// stepDown stops the top for good, if the sender is its standby.
func stepDown(tx *site.ControlTx, m *message.Message) (refusal string, err error) {
	c := tx.Catalog()
	if p := c.Peer(m.Sender); p == nil || !p.Standby {
		return fmt.Sprintf("%s says that it was promoted, but it is no standby of %s", m.Sender, c.Site), nil
	}
	err = tx.EditCatalog(func(next *catalog.Catalog) {
		next.Succession.ReplacedBy, next.Succession.Term = m.Sender, m.Extra.Promotion.Term
	})
	if err != nil {
		return "", err
	}
	return "", tx.LoadCatalog()
}

// A Notice tells a former top that this site has taken its place.
type Notice struct {
	To      store.FormerTop
	Message message.Message
}

// NoticesOwed returns those that are due: one at the promotion, and one whenever a former top has been heard from.
func NoticesOwed(tx *site.ControlTx) (notices []Notice, err error) {
	c := tx.Catalog()
	if c.Succession.Term == 0 || c.Parent() != nil || IsReplaced(c) {
		return nil, nil
	}
	formers, err := tx.Store.FormerTops.All()
	for _, f := range formers {
		if f.Owed {
			notices = append(notices, Notice{To: f, Message: message.Message{
				Sender: c.Site, Recipient: f.Name, Channel: catalog.MainChannel, Report: offsets.Report{Part: offsets.Part{Count: 1}},
				Upgraded: true, Extra: message.Extra{Promotion: &message.Promotion{Term: c.Succession.Term, Address: c.Address}},
			}})
		}
	}
	return notices, err
}

// TakeNotices returns those that are owed, and owes them no more. Each is tried only
// once, since the link may have gone with the former top, whose next message asks for another.
func TakeNotices(tx *site.ControlTx) (notices []Notice, err error) {
	notices, err = NoticesOwed(tx)
	for i := 0; err == nil && i < len(notices); i++ {
		notices[i].To.Owed = false
		err = tx.Store.FormerTops.Set(notices[i].To)
	}
	return notices, err
}
