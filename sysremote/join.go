package sysremote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/invitation"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A Joining says how a database takes up an invitation.
type Joining struct {
	// Invitation is any text that holds what [Site.Invite] wrote, and Source its name in errors.
	// If Source is a file's path, a new database takes that file's permissions. Otherwise it is private.
	Invitation, Source string
	// Link replaces the default link that the invitation names.
	Link string
	// KeepExisting allows tables that have rows. Those in the share are sent up, and
	// held there if the consolidated site has a row of the same key.
	KeepExisting bool
}

// Joined is what [Join] has made of a database.
type Joined struct {
	Topology
	// Spent is the text of the Invitation without its key, to be stored over it.
	Spent string
}

// Join makes a database the remote that an invitation is for. Its first sending accepts
// the invitation, and its tables and rows then arrive as messages.
// A SQLite file is created if need be; if Join fails, it is left as it was.
func Join(ctx context.Context, database string, j Joining, o Options) (*Joined, error) {
	offer, err := invitation.Parse(j.Invitation)
	if err == nil {
		err = checkAddresses(offer.Remote, offer.Consolidated)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(j.Source, "the text"), err)
	}
	created := engines.MissingFile(database)
	s, err := connectFrom(j.Source, database, o, true)
	if err != nil {
		return nil, err
	}
	joined := &Joined{Spent: invitation.Spend(j.Invitation)}
	if err = s.transact(ctx, s.db.Begin, func() error { return s.shift(ctx, 0).join(offer, j) }); err == nil {
		joined.Topology, err = s.Topology()
	}
	if err = errors.Join(err, s.Close()); err == nil {
		return joined, nil
	}
	if created {
		_ = os.Remove(database) // It holds nothing of anybody's.
	}
	return nil, err
}

func checkAddresses(parties ...invitation.Party) error {
	for _, p := range parties {
		if _, err := siteName(p.Name, p.Address); err != nil {
			return invitation.ErrDamaged
		}
	}
	return nil
}

func (w *shift) join(offer *invitation.Invitation, j Joining) error {
	if name, err := w.existingName(); err != nil {
		return err
	} else if name != "" {
		if same, err := w.justJoined(offer); same || err != nil {
			return err
		}
		return fmt.Errorf("%s is already the site %s: name a new database with -c", w.database, name)
	}
	c := &catalog.Catalog{
		Site: offer.Remote.Name, Address: offer.Remote.Address, Link: cmp.Or(j.Link, offer.Link), LinkType: offer.Terms.LinkName,
		Depth: offer.Depth, Publications: everything(),
		Peers: []*catalog.Peer{{Name: offer.Consolidated.Name, Address: offer.Consolidated.Address, Terms: offer.Terms, Consolidated: true, Extracted: true}},
	}
	if _, err := w.db.Schema().Build(engine.Blueprint{Engine: offer.Engine, Settings: offer.Settings}, w.store.Create); err != nil {
		return err
	}
	if err := w.surveyor().describe(c); err != nil {
		return err
	}
	// What a one-way remote sends never arrives, so the load would simply replace its rows.
	if !j.KeepExisting || offer.OneWay() {
		if err := w.refuseRows(c, offer.OneWay()); err != nil {
			return err
		}
	}
	if err := w.revise(revision{next: c}); err != nil {
		return err
	}
	return w.accept(c.Parent(), offer)
}

var errOccupied = errors.New("a table has rows")

func (w *shift) refuseRows(c *catalog.Catalog, oneWay bool) error {
	remedy := "name a new database with -c, or add --existing keep to send them up"
	if oneWay {
		remedy = "a ONE WAY remote could not send them up, so name a new database with -c"
	}
	for _, t := range c.Tables {
		if t.Unfit != "" {
			continue
		}
		err := w.db.Rows(t).Scan(func(change.Row) error { return errOccupied })
		if errors.Is(err, errOccupied) {
			return fmt.Errorf("table %s of %s has rows: %s", t.Name, w.database, remedy)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// accept stores the remote's key, and the message that will take that to the consolidated site.
func (w *shift) accept(parent *catalog.Peer, offer *invitation.Invitation) (err error) {
	key, kept := message.Key(offer.Key), &store.Invitation{Loaded: offer.Loaded}
	if !offer.OneWay() {
		key = message.NewKey()
		if kept.Secret, err = offer.Accept(key); err != nil {
			return err
		}
	}
	if err := w.startStreams(parent, offsets.Mark{Offset: offer.Start, Tag: offer.Tag}); err != nil {
		return err
	}
	if err := w.store.AddKey(parent.Name, key); err != nil {
		return err
	}
	return w.store.SetInvitation(parent.Name, kept)
}
