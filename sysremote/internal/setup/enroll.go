package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/store"
)

// An enrollment is the consolidated site's part in making a remote, by extraction or by invitation.
//
// The remote is enrolled here before its database or invitation exists, and no transaction spans both. So its
// key is pending until it has been handed over, and an enrollment that was killed in between can be made again without Replace.
type enrollment struct {
	remote, address string
	replace         bool
	key             message.Key
	// engine is the remote's, if it is being extracted. One that joins says for itself what it needs.
	engine string
	// start is the commit that the remote's first rows are as of.
	start offsets.Mark
	// former is what this site knew of the database that is replaced. resends is set if that one sends its unsettled changes again.
	former  *invitation.Former
	resends bool
	// committed is set once this site has committed the enrollment.
	committed bool
	report    Report
	// scannedBy has read the remote's first rows, and knows those on which a filter has failed.
	scannedBy *route.Plan
}

var errSuperseded = errors.New("the remote was revoked, extracted or invited anew meanwhile")

func newEnrollment(remote, address string, replace bool) (*enrollment, error) {
	name, err := siteName(remote, address)
	return &enrollment{remote: name, address: address, replace: replace, key: message.NewKey()}, err
}

// replaceUnfinished lets this enrollment take the place of one that was cut short.
func (e *enrollment) replaceUnfinished(tx *site.Tx) error {
	pending, err := tx.Store.PeerKeys.Pending(e.remote)
	if !pending {
		return err
	}
	streams, err := tx.Store.Peers.Streams(e.remote)
	// A remote that has sent a message did get its key, just before the kill.
	if !slices.ContainsFunc(streams, func(st *store.StreamState) bool { return st.ReceiveCount > 0 }) {
		e.replace = true
	}
	return err
}

// enroll gives the remote a new key, starts its log at the present end of ours, and returns its definition.
func (e *enrollment) enroll(tx *site.Tx) (*definition.Definition, error) {
	if replaced := standby.Replaced(tx.Catalog()); replaced != nil {
		return nil, replaced
	}
	next := tx.Catalog().Clone()
	peer, err := e.grant(next)
	if err != nil {
		return nil, err
	}
	if err := standby.Enroll(tx.ControlTx, next, peer); err != nil {
		return nil, err
	}
	if err := subscribe(next, e.remote); err != nil {
		return nil, err
	}
	if err := e.forgetFormer(tx); err != nil {
		return nil, err
	}
	peer.Computed, peer.Triggers, peer.TellsTriggers = false, nil, e.engine != ""
	wider := e.engine != "" && e.engine != tx.DB.Schema().Engine() && catalog.SupplyComputed(next, peer)
	if err := schema.Revise(tx, schema.Revision{Next: next, RebuildMembership: wider}); err != nil {
		return nil, err
	}
	log, err := tx.OpenLog("")
	if err != nil {
		return nil, err
	}
	if err := log.Close(); err != nil {
		return nil, err
	}
	e.start = log.Mark()
	if err := peers.Start(tx.ControlTx, peer, e.start, e.key); err != nil {
		return nil, err
	}
	if err := tx.Store.PeerKeys.SetPending(peer.Name, true); err != nil {
		return nil, err
	}
	builder := definition.NewBuilder(tx.ControlTx)
	def, err := builder.Build(peer)
	if err != nil {
		return nil, err
	}
	def.Spelling, def.Amounts = builder.SpellingFor(peer)
	if _, err := builder.AddBriefing(def, peer); err != nil {
		return nil, err
	}
	return def, builder.AddSequences(def)
}

// grant makes the remote an extracted one in the catalog.
func (e *enrollment) grant(c *catalog.Catalog) (*catalog.Peer, error) {
	peer := c.Peer(e.remote)
	switch {
	case e.remote == c.Site || peer != nil && peer.Consolidated:
		return nil, site.Usagef("%s cannot be a remote of %s: choose another name", e.remote, c.Site)
	case peer != nil && peer.Extracted && !e.replace:
		return nil, site.Refusef(site.AlreadyExtracted, "%s has been extracted already", e.remote)
	case peer == nil:
		peer = &catalog.Peer{Name: e.remote, Address: e.remote}
		c.Peers = append(c.Peers, peer)
	}
	peer.Address, peer.Extracted, peer.Upgraded = cmp.Or(e.address, peer.Address), true, e.engine != ""
	peer.Said, peer.ExpectedSince = catalog.Release{Upgraded: peer.Upgraded}, time.Time{}
	// Links find an inbox in any letter case.
	if strings.EqualFold(peer.Address, c.Address) {
		return nil, site.Refusef(site.AddressTaken, "%s and %s cannot share the address %q", e.remote, c.Site, c.Address)
	}
	for _, other := range c.Peers {
		if other != peer && other.Extracted && strings.EqualFold(other.Address, peer.Address) && other.LinkName == peer.LinkName {
			return nil, site.Refusef(site.AddressTaken, "%s has the address %q already, so %s cannot", other.Name, other.Address, e.remote)
		}
	}
	return peer, nil
}

// subscribe starts a remote's subscriptions. One that has none gets "everything", if that is the only publication and takes no value.
func subscribe(c *catalog.Catalog, remote string) error {
	subscribed := false
	for i := range c.Subscriptions {
		if s := &c.Subscriptions[i]; s.Remote == remote {
			s.State, subscribed = catalog.Started, true
		}
	}
	if subscribed || c.Peer(remote).Standby {
		return nil
	}
	if p := c.Publication(catalog.Everything); p != nil && len(c.Publications) == 1 && !slices.ContainsFunc(p.Articles, catalog.Article.TakesValue) {
		c.Subscriptions = append(c.Subscriptions, catalog.Subscription{Remote: remote, Publication: p.Name, State: catalog.Started})
		return nil
	}
	return fmt.Errorf("%s has no subscription: first give it one, with GRANT REMOTE TO %[1]s and CREATE SUBSCRIPTION TO publication FOR %[1]s. "+
		"To see the publications, run: dbremote sql --dump", remote)
}

// commit makes the enrollment durable. tx goes on as a read of exactly that state, while the application may write again.
func (e *enrollment) commit(tx *site.Tx) error {
	if err := tx.Err(); err != nil {
		return err
	}
	e.scannedBy = tx.Plan
	err := tx.DB.Snapshot()
	e.committed = e.committed || err == nil
	return err
}

// handOver records that the remote has its key. It fails only if another enrollment has taken this one's place.
func (e *enrollment) handOver(ctx context.Context, s *site.Site) error {
	err := s.Write(context.WithoutCancel(ctx), func(tx *site.ControlTx) error {
		if same, err := peers.HasKey(tx, e.remote, e.key); !same {
			return cmp.Or(err, errSuperseded)
		}
		if e.scannedBy != nil {
			if err := e.scannedBy.HoldFailures(tx.Store.Exceptions, tx.Now()); err != nil {
				return err
			}
		}
		return tx.Store.PeerKeys.SetPending(e.remote, false)
	})
	if errors.Is(err, errSuperseded) {
		return fmt.Errorf("what was made for %s cannot be used, so delete it: %w", e.remote, err)
	}
	return nil // The remote works without this, and its first message says the same.
}

// abandon takes back the enrollment of a remote that was never finished, and returns the failure that has caused that.
func (e *enrollment) abandon(ctx context.Context, s *site.Site, failure error) error {
	if !e.committed || errors.Is(failure, errSuperseded) {
		return failure
	}
	return errors.Join(failure, schema.NewWriter(context.WithoutCancel(ctx), s, 0).InTx(func(tx *site.Tx) error {
		next := tx.Catalog().Clone()
		if peer := next.Peer(e.remote); peer != nil {
			peer.Extracted = false
		}
		return schema.Revise(tx, schema.Revision{Next: next})
	}))
}

// collisionCaveat warns of the tables in which two sites would pick the same id.
func (e *enrollment) collisionCaveat(tx *site.Tx) []string {
	var names []string
	for _, v := range tx.Plan.Share(e.remote).Views() {
		if v.Table.AutoKey && !v.Table.GlobalKeys && !v.ReadOnly() {
			names = append(names, v.Table.Name)
		}
	}
	if len(names) > 4 {
		names = append(names[:3], fmt.Sprintf("%d more", len(names)-3))
	} else if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Two sites that let the database pick ids will pick the same ones (%s), and one of the rows is then held. "+
		"To prevent it, give the statement SET GLOBAL AUTOINCREMENT ON each table whose ids may leap.", strings.Join(names, ", "))}
}

// zoneCaveat names what is assumed of a Django project, since neither database shows its settings.
func (e *enrollment) zoneCaveat(tx *site.Tx, spelling catalog.Spelling) []string {
	c := tx.Catalog()
	if spelling != catalog.DjangoSpelling || c.Spelling != "" || c.Peer(e.remote).Spelling != "" || !tx.DB.Facts().Typed {
		return nil
	}
	return []string{fmt.Sprintf("In SQLite, %s holds times in UTC, as Django does with USE_TZ = True. If the project has USE_TZ = False, "+
		"give ALTER REMOTE %[1]s SPELLING DJANGO TIME ZONE 'its TIME_ZONE', and make %[1]s again in a new file.", e.remote)}
}
