package sysremote

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// A revision is a change of catalog. Statements, extraction, a changed schema and
// word from the consolidated site all come to one.
type revision struct {
	next *catalog.Catalog
	// synchronize lists, by remote, tables to restate even if its share is the same.
	synchronize map[string][]change.TableID
	// carried is set if only the schema has changed: a remote keeps the rows that it has, though its share is spelt otherwise.
	carried bool
	// local is set if each site makes the change by itself, to new tables too.
	local bool
	// regroup is set if what follows what has to be worked out anew.
	regroup bool
}

// keeps reports whether a remote's rows of a table stay valid, given the digests of its share before and after.
func (r revision) keeps(before, after string) bool {
	return before == after || r.carried && (before != "" || r.local)
}

// revise stores the next catalog, makes the database follow it, and logs what each
// peer needs in order to. The log must have caught up.
func (w *shift) revise(r revision) error {
	for _, step := range []func(revision) error{w.reviseKeys, w.reviseCapture, w.revisePlan, w.revisePeers, w.tellRemotes, w.tellParent} {
		if err := step(r); err != nil {
			return err
		}
	}
	return w.keyKeeper().advanceKeys(false)
}

// wanted returns the tables whose writes some peer may need.
func wanted(c *catalog.Catalog) map[change.TableID]bool {
	tables := map[change.TableID]bool{}
	for _, t := range c.Tables {
		tables[t.ID] = t.Inherited && t.Unfit != catalog.Gone
	}
	// A remote that has none of its own should not pay for capturing its private tables.
	if c.Depth == 0 || len(c.Peers) > 1 {
		for _, p := range c.Publications {
			for _, a := range c.Articles(p) {
				tables[a.Table] = true
			}
		}
	}
	return tables
}

func (w *shift) reviseCapture(r revision) error {
	tables := wanted(r.next)
	for _, t := range r.next.Tables {
		t.Captured = tables[t.ID]
		t.Timed = slices.ContainsFunc(r.next.Rules, func(rule catalog.Rule) bool { return rule.Table == t.ID && rule.Method == catalog.ByLatest })
	}
	if err := w.db.Capture().Install(captured(r.next)); err != nil {
		return err
	}
	r.next.Marked = true
	return w.db.Schema().Mark(r.next.Tables, provenance.Traced(r.next))
}

func (w *shift) revisePlan(r revision) error {
	fingerprint, err := w.db.Schema().Fingerprint()
	if err != nil {
		return err
	}
	if err := w.store.SetCatalog(r.next, fingerprint); err != nil {
		return err
	}
	if w.stamp, err = w.store.Stamp(); err != nil {
		return err
	}
	former := w.plan
	if w.plan, err = route.NewPlan(r.next, w.db, w.store, w.options.Logger); err != nil {
		return err
	}
	if former != nil && former.Structure() == w.plan.Structure() && !r.regroup {
		return nil
	}
	return w.plan.RebuildMembership()
}

// logFor logs one transaction, with the peer as its origin.
func (w *shift) logFor(origin string, fill func(*route.Log) error) error {
	log, err := w.plan.Open(origin, w.limit, w.now())
	if err != nil {
		return err
	}
	if err := fill(log); err != nil {
		return err
	}
	return log.Close()
}
