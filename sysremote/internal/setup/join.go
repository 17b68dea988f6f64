package setup

import (
	"cmp"
	"context"
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// JoinOptions say how a database takes up an invitation.
type JoinOptions struct {
	// Invitation is any text that holds what Invite wrote, and Source its name in errors.
	// If Source is a file's path, a new database takes that file's permissions. Otherwise it is private.
	Invitation, Source string
	// Link replaces the default link that the invitation names.
	Link string
	// KeepExisting allows tables that have rows. Those in the share are sent up, and
	// held there if the consolidated site has another row of the same key. It also allows the remote's former database.
	KeepExisting bool
}

// Join makes a database the remote that an invitation is for, and returns its catalog. If it fails, the database is left as it was.
func Join(ctx context.Context, database string, how JoinOptions, o site.Options) (c *catalog.Catalog, err error) {
	offer, err := invitation.Parse(how.Invitation)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(how.Source, "the text"), err)
	}
	if how.KeepExisting {
		if err := prepareFormer(ctx, nil, offer.Remote.Name, database, o); err != nil {
			return nil, err
		}
	}
	err = inNewSite(database, how.Source, o, func(s *site.Site) error {
		return s.Install(ctx, func(tx *site.Tx) (err error) {
			c, err = join(tx, offer, how)
			return err
		})
	})
	return c, err
}

func join(tx *site.Tx, offer *invitation.Invitation, how JoinOptions) (*catalog.Catalog, error) {
	existing, err := storedCatalog(tx.Store)
	if err != nil {
		return nil, err
	} else if existing == nil {
		return joinAnew(tx, offer, how)
	}
	if same, err := justJoined(tx, offer); same || err != nil {
		return existing, err
	}
	refusal := site.Refusef(site.NeedsNewDatabase, "%s is already the site %s", tx.Site().Database, existing.Site)
	parent, below := existing.Parent(), existing.Peer(offer.Consolidated.Name)
	if parent == nil && below != nil && existing.Site == offer.Remote.Name {
		return nil, fmt.Errorf("%s was the consolidated site of %s, and an invitation cannot take its unsent work: %s",
			existing.Site, below.Name, peers.ExtractAgain(existing, &catalog.Peer{Name: below.Name, Consolidated: true}))
	}
	if offer.OneWay() || existing.Site != offer.Remote.Name || parent == nil {
		return nil, refusal
	}
	if !how.KeepExisting {
		return nil, site.Refusef(site.RowsAtJoin, "%s is already the site %s, and may have unsent changes", tx.Site().Database, existing.Site)
	}
	switch former, err := readFormer(tx, offer.Former, offer.Removed); {
	case err != nil:
		return nil, err
	case former.InStep:
		return rejoin(tx, offer, former.Unsent, cmp.Or(how.Link, offer.Link))
	case len(existing.Peers) > 1:
		return nil, refusal
	default:
		// The consolidated site has lost some of this one's past, so no row here is known to be only old.
		if err := removeCapture(tx); err != nil {
			return nil, err
		}
		c, err := joinAnew(tx, offer, how)
		if err != nil {
			return nil, err
		}
		err = tx.Store.Recoveries.Edit(c.Parent().Name, func(notes *store.RecoveryNotes) { notes.OutOfStep = former.OutOfStep })
		if err != nil || former.OutOfStep != nil && former.OutOfStep.Forgotten {
			return c, err // The first load shows which rows are back.
		}
		return c, former.Unsent.KeepDeletes(tx.NewSession(nil))
	}
}

func removeCapture(tx *site.Tx) error {
	if err := tx.DB.Capture().Clear(); err != nil {
		return err
	}
	return tx.DB.Capture().Install(nil)
}

func joinAnew(tx *site.Tx, offer *invitation.Invitation, how JoinOptions) (*catalog.Catalog, error) {
	parent := &catalog.Peer{
		Name: offer.Consolidated.Name, Address: offer.Consolidated.Address, Terms: offer.Terms, Consolidated: true, Extracted: true,
	}
	c := &catalog.Catalog{
		Site: offer.Remote.Name, Address: offer.Remote.Address, Link: cmp.Or(how.Link, offer.Link), LinkType: offer.Terms.LinkName,
		Depth: offer.Depth, Publications: everything(), Peers: []*catalog.Peer{parent}, VirtualTables: true,
	}
	if _, err := tx.DB.Schema().Build(engine.SchemaDump{Engine: offer.Engine, Settings: offer.Settings}, tx.Store.Create); err != nil {
		return nil, err
	}
	if err := schema.Describe(tx.ControlTx, c); err != nil {
		return nil, err
	}
	// What a ONE WAY remote sends never arrives, so the load would simply replace its rows.
	if !how.KeepExisting || offer.OneWay() {
		if err := refuseRows(tx, c, offer.OneWay()); err != nil {
			return nil, err
		}
	}
	if err := schema.Revise(tx, schema.Revision{Next: c}); err != nil {
		return nil, err
	}
	return c, accept(tx, parent, offer)
}

// justJoined reports whether this site was made from the invitation, and has applied nothing
// since. A join that was killed before it could spend the invitation leaves it so.
func justJoined(tx *site.Tx, offer *invitation.Invitation) (bool, error) {
	if invited, err := tx.Store.Invitations.Get(offer.Consolidated.Name); invited == nil {
		return false, err
	}
	streams, err := tx.Store.Peers.Streams(offer.Consolidated.Name)
	return err == nil && streams[0].LogReceived == offsets.Mark{Offset: offer.Start, Tag: offer.Tag}, err
}

func refuseRows(tx *site.Tx, c *catalog.Catalog, oneWay bool) error {
	for _, t := range c.Tables {
		if t.Unfit != "" {
			continue
		}
		switch found, err := hasRows(tx, t); {
		case err != nil:
			return err
		case found && oneWay:
			return site.Refusef(site.NeedsNewDatabase, "table %s of %s has rows, and a ONE WAY remote could not send them up", t.Name, tx.Site().Database)
		case found:
			return site.Refusef(site.RowsAtJoin, "table %s of %s has rows", t.Name, tx.Site().Database)
		}
	}
	return nil
}

// accept stores the remote's key, and the message that will take that to the consolidated site.
func accept(tx *site.Tx, parent *catalog.Peer, offer *invitation.Invitation) (err error) {
	key, invited := message.Key(offer.Key), &store.Invitation{Loaded: offer.Loaded}
	if !offer.OneWay() {
		key = message.NewKey()
		if invited.Secret, err = offer.Accept(key); err != nil {
			return err
		}
	}
	if err := peers.Start(tx.ControlTx, parent, offsets.Mark{Offset: offer.Start, Tag: offer.Tag}, key); err != nil {
		return err
	}
	return tx.Store.Invitations.Set(parent.Name, invited)
}
