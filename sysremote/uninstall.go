package sysremote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

// A Removal says how [Uninstall] goes about it.
type Removal struct {
	// Force gives up the changes that have not reached a peer or been applied here, and the exceptions.
	Force bool
}

// Uninstall takes out of a database all that made it a site, and leaves the application's
// rows as they are. If it fails, the site is unchanged. The report has only caveats.
func Uninstall(ctx context.Context, database string, how Removal, o Options) (*Report, error) {
	s, err := connect(database, o, false)
	if err != nil {
		return nil, err
	}
	report, err := s.remover().uninstall(ctx, how)
	return report, errors.Join(err, s.Close())
}

// A remover takes dbremote out of a database.
type remover struct{ *Site }

func (s *Site) remover() remover { return remover{s} }

func (r remover) uninstall(ctx context.Context, how Removal) (*Report, error) {
	// This first look locks nothing, so a refusal does not hold up the application.
	var before estate
	err := r.transact(ctx, r.db.BeginRead, func() error { return r.takeStock(&before) })
	damaged := err != nil && before.site && !errors.Is(err, ErrBusy) && ctx.Err() == nil
	switch {
	case damaged && !how.Force:
		return nil, fmt.Errorf("what uninstalling would give up cannot be told (%w); --force goes on without knowing", err)
	case err != nil && !damaged:
		return nil, err
	case len(before.losses) > 0 && !how.Force:
		return nil, r.refuseLosses(before)
	}
	plan := engine.Uninstallation{Approve: func() ([]engine.Leap, error) {
		if how.Force {
			return before.leaps, ctx.Err()
		}
		var now estate
		if err := r.takeStock(&now); err != nil {
			return nil, err
		}
		return now.leaps, errors.Join(r.refuseLosses(now), ctx.Err())
	}}
	if before.site {
		plan.Locks = before.catalog.ChannelNames()
	}
	done, err := r.db.Uninstall(plan)
	if err != nil {
		return nil, err
	} else if !done.Found {
		return nil, fmt.Errorf("%s is not a dbremote site, so there is nothing to uninstall: name the right database with -c", r.database)
	}
	return &Report{Caveats: append(before.farewell(), done.Kept...)}, nil
}

// An estate is what goes with a site. Of a damaged one it has as much as could be read.
type estate struct {
	site    bool
	catalog catalog.Catalog
	leaps   []engine.Leap
	// losses name what would be lost, each with the way to save it.
	losses []loss
}

type loss struct{ what, remedy string }

func (r remover) takeStock(e *estate) (err error) {
	*e = estate{}
	if e.site, err = r.store.Exists(); !e.site {
		return err
	}
	// No plan is made, as that needs a schema which still fits the catalog.
	if _, err := r.store.Stamp(); err != nil {
		return err
	}
	c, err := r.store.Catalog()
	if err != nil {
		return err
	}
	e.catalog = *c
	if e.leaps, err = r.store.Leaps(c); err != nil {
		return err
	}
	for _, step := range []func(*estate) error{r.stockOfCapture, r.stockOfMessages, r.stockOfExceptions} {
		if err := step(e); err != nil {
			return err
		}
	}
	return nil
}

// peers names those that have a database.
func (e *estate) peers(consolidated bool) (names []string) {
	for _, p := range e.catalog.Peers {
		if p.Extracted && p.Consolidated == consolidated {
			names = append(names, p.Name)
		}
	}
	return names
}

const runAgents = "run the agent here, at each peer, and here again"

func (r remover) stockOfCapture(e *estate) error {
	if e.peers(true) == nil && e.peers(false) == nil {
		return nil // Nobody is owed anything.
	}
	capture := r.db.Capture()
	capture.Use(captured(&e.catalog))
	drifts, err := capture.Check()
	if err != nil {
		return err
	}
	if len(drifts) > 0 {
		e.losses = append(e.losses, loss{fmt.Sprintf("any writes to %s that were missed (%s)", drifts[0].Table.Name, cmp.Or(drifts[0].Doubt, "its schema has changed")), runAgents})
		return nil
	}
	waiting, err := capture.Waiting()
	if waiting > 0 {
		e.losses = append(e.losses, loss{quantity(waiting, "change") + " captured since the last run", runAgents})
	}
	return err
}

func (r remover) stockOfMessages(e *estate) error {
	users, err := r.store.Users()
	if err != nil {
		return err
	}
	queues, err := r.store.Queues()
	if err != nil {
		return err
	}
	inboxes, err := r.store.Inboxes()
	var changes, messages tally
	for _, u := range users {
		changes.add(u.Peer, queues[u.Stream].Unsent+queues[u.Stream].Unconfirmed)
		messages.add(u.Peer, inboxes[u.Stream])
	}
	if changes.sum > 0 {
		e.losses = append(e.losses, loss{fmt.Sprintf("%s unconfirmed by %s", quantity(changes.sum, "change"), someOf(changes.peers)), runAgents})
	}
	if messages.sum > 0 {
		e.losses = append(e.losses, loss{fmt.Sprintf("%s from %s, stored but not applied", quantity(messages.sum, "message"), someOf(messages.peers)), runAgents})
	}
	return err
}

func (r remover) stockOfExceptions(e *estate) error {
	var sum int64
	for _, kind := range []string{store.Held, store.Conflict} {
		count, err := r.store.CountExceptions(kind)
		if sum += count; err != nil {
			return err
		}
	}
	if sum > 0 {
		e.losses = append(e.losses, loss{"the values kept in " + quantity(sum, "exception"), "retry or discard them with dbremote exceptions"})
	}
	return nil
}

func (r remover) refuseLosses(e estate) error {
	if len(e.losses) == 0 {
		return nil
	}
	var remedies []string
	for i, l := range e.losses {
		if i == 0 || l.remedy != e.losses[i-1].remedy {
			remedies = append(remedies, l.remedy)
		}
	}
	return fmt.Errorf("%s is not uninstalled, as that would give up %s. First %s; or give --force", r.database, e.lost(), strings.Join(remedies, ", and "))
}

func (e *estate) lost() string {
	var all []string
	for _, l := range e.losses {
		all = append(all, l.what)
	}
	return strings.Join(all, "; ")
}

// farewell says what is given up, and what is left to do at other sites.
func (e *estate) farewell() (sentences []string) {
	if len(e.losses) > 0 {
		sentences = append(sentences, "This gave up "+e.lost()+".")
	}
	for _, parent := range e.peers(true) {
		sentences = append(sentences, fmt.Sprintf(`%s keeps a log for this site until you run there: dbremote sql -e 'REVOKE REMOTE FROM "%s"'`, parent, e.catalog.Site))
	}
	if remotes := e.peers(false); remotes != nil {
		sentences = append(sentences, fmt.Sprintf("Nobody will receive what %s may send: uninstall there too.", someOf(remotes)))
	}
	return sentences
}

// A tally sums a number over streams, and lists the peers that have a part in it.
type tally struct {
	sum   int64
	peers []string
}

// add is called in the order of the peers' names.
func (t *tally) add(peer string, n int64) {
	if t.sum += n; n > 0 && (len(t.peers) == 0 || t.peers[len(t.peers)-1] != peer) {
		t.peers = append(t.peers, peer)
	}
}
