package sysremote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/statement"
)

// An Extraction says how a remote's database is made.
type Extraction struct {
	// Link is the remote's default link, by default this site's. Address replaces that of its grant.
	Link, Address string
	// Existing says what becomes of rows that the target has. Without it they are refused.
	Existing Existing
	// Replace allows a remote that was extracted before. Its former database stops replicating.
	Replace bool
}

// Existing is what extraction does with the rows that it finds in a target's table.
type Existing string

const (
	// ReplaceExisting deletes them.
	ReplaceExisting Existing = "replace"
	// KeepExisting sends them up. Where this site has a row of the same key, that
	// wins, and the target's is kept there as an exception.
	KeepExisting Existing = "keep"
)

// Extract fills a database for a remote from one snapshot, and starts its subscriptions.
// An unknown remote is granted and subscribed, if "everything" is the only publication.
// The target is created if need be, no more readable than this site's database; if Extract fails, it is left as it was.
func (s *Site) Extract(ctx context.Context, remote, target string, how Extraction) (*Report, error) {
	name, err := siteName(remote, how.Address)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]Existing{"", ReplaceExisting, KeepExisting}, how.Existing) {
		return nil, usagef("existing rows cannot be %q: choose %s or %s", how.Existing, ReplaceExisting, KeepExisting)
	}
	if engines.Same(s.database, target) {
		return nil, usagef("%s is this site's own database: name another for %s", DatabaseName(target), name)
	}
	created := engines.MissingFile(target)
	to, err := connectFrom(s.database, target, s.options, true)
	if err != nil {
		return nil, err
	}
	x := &extraction{Extraction: how, from: s.shift(ctx, 0), to: to.shift(ctx, 0), remote: name, key: message.NewKey()}
	err = to.transactOnce(ctx, to.db.Begin, func() error { return x.from.caughtUp(x.run) })
	if err = errors.Join(err, to.Close()); err == nil {
		return &x.report, x.handOver()
	}
	if created {
		_ = os.Remove(target) // It is empty, if it is there at all.
	}
	if x.started {
		err = errors.Join(err, x.abandon())
	}
	return nil, err
}

// An extraction is under way in a transaction on each of the two databases.
type extraction struct {
	Extraction
	from, to *shift
	remote   string
	key      message.Key
	// start is the commit that the snapshot holds, and started is set once this site has committed to that.
	start   offsets.Mark
	started bool
	report  Report
	// intakes are the targets of the site that is replaced, whose names depend on the renames that they have been through.
	intakes []*catalog.Intake
}

func (x *extraction) run() error {
	if err := x.checkTarget(); err != nil {
		return final(err)
	}
	if err := x.resume(); err != nil {
		return err
	}
	if err := x.enrol(); err != nil {
		return err
	}
	peer := x.from.catalog().Peer(x.remote)
	def, err := x.from.definer().define(peer)
	if err != nil {
		return err
	}
	if err := x.from.definer().addSequences(def); err != nil {
		return err
	}
	return final(x.fill(def))
}

// final keeps this site's transaction from being run again once the target's has gone too far for that.
func final(err error) error {
	if errors.Is(err, engine.ErrRetry) {
		return busyError(err.Error())
	}
	return err
}

type busyError string

func (e busyError) Error() string { return string(e) }
func (e busyError) Unwrap() error { return ErrBusy }

func (x *extraction) checkTarget() error {
	name, err := x.to.existingName()
	switch {
	case err != nil || name == "":
		return err
	case name != x.remote:
		return fmt.Errorf("%s is already the site %s: name another file for %s", x.to.database, name, x.remote)
	case !x.Replace:
		return fmt.Errorf("%s is already the site %s: add --replace and --existing to extract it anew", x.to.database, name)
	}
	former, err := x.to.store.Catalog()
	if err != nil {
		return err
	}
	if err := x.recallTargets(former); err != nil {
		return err
	}
	if len(former.Peers) > 1 {
		x.report.Caveats = append(x.report.Caveats, fmt.Sprintf(
			"%s had remotes of its own, which are now cut off. Extract each again with --replace --existing keep, after giving %[1]s its statements again:\n%s",
			name, statement.Dump(former)))
	}
	if err := x.to.db.Capture().Clear(); err != nil {
		return err
	}
	return x.to.db.Capture().Install(nil)
}

// enrol gives the remote a new key, and starts its log at the present end of ours.
func (x *extraction) enrol() error {
	w, next := x.from, x.from.catalog().Clone()
	peer, err := x.grant(next)
	if err != nil {
		return err
	}
	if err := w.store.Forget(peer.Name); err != nil {
		return err
	}
	if err := w.revise(revision{next: next}); err != nil {
		return err
	}
	var log *route.Log
	if err := w.logFor("", func(l *route.Log) error { log = l; return nil }); err != nil {
		return err
	}
	x.start = log.Mark()
	if err := w.startStreams(peer, x.start); err != nil {
		return err
	}
	if err := w.store.AddKey(peer.Name, x.key); err != nil {
		return err
	}
	return w.store.SetKeyPending(peer.Name, true)
}

// grant makes the remote an extracted one in the catalog, with started subscriptions.
func (x *extraction) grant(c *catalog.Catalog) (*catalog.Peer, error) {
	peer := c.Peer(x.remote)
	switch {
	case x.remote == c.Site || peer != nil && peer.Consolidated:
		return nil, usagef("%s cannot be a remote of %s: choose another name", x.remote, c.Site)
	case peer != nil && peer.Extracted && !x.Replace:
		return nil, fmt.Errorf("%s has been extracted already: add --replace to do it again, which cuts off its present database", x.remote)
	case peer == nil:
		peer = &catalog.Peer{Name: x.remote, Address: x.remote}
		c.Peers = append(c.Peers, peer)
	}
	peer.Address, peer.Extracted = cmp.Or(x.Address, peer.Address), true
	if peer.Address == c.Address {
		return nil, usagef("%s and %s cannot share the address %q: give another with --address", x.remote, c.Site, c.Address)
	}
	for _, other := range c.Peers {
		if other != peer && other.Extracted && other.Address == peer.Address && other.LinkName == peer.LinkName {
			return nil, usagef("%s has the address %q already: give %s another with --address", other.Name, peer.Address, x.remote)
		}
	}
	subscribed := false
	for i := range c.Subscriptions {
		if s := &c.Subscriptions[i]; s.Remote == x.remote {
			s.State, subscribed = catalog.Started, true
		}
	}
	if subscribed {
		return peer, nil
	}
	if p := c.Publication(catalog.Everything); p != nil && len(c.Publications) == 1 &&
		!slices.ContainsFunc(p.Articles, func(a catalog.Article) bool { return a.SubscribeBy != "" }) {
		c.Subscriptions = append(c.Subscriptions, catalog.Subscription{Remote: x.remote, Publication: p.Name, State: catalog.Started})
		return peer, nil
	}
	return nil, fmt.Errorf("%s has no subscription: first run dbremote sql -e \"GRANT REMOTE TO %[1]s; CREATE SUBSCRIPTION TO publication FOR %[1]s\"", x.remote)
}

// abandon takes back the enrolment of a remote whose database was never finished.
func (x *extraction) abandon() error {
	w := x.from.shift(context.WithoutCancel(x.from.ctx), 0)
	return w.caughtUp(func() error {
		next := w.catalog().Clone()
		if peer := next.Peer(x.remote); peer != nil {
			peer.Extracted = false
		}
		return w.revise(revision{next: next})
	})
}
