package sysremote

import (
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// A mending makes the catalog follow the schema, and logs what became of the rows meanwhile.
// Peers hear of the schema first, then of the rows known to differ, and last get whole tables.
type mending struct {
	*shift
	survey
	former *route.Plan
	// how has the catalog that is to be.
	how revision
	// quiet is set if what became of the rows is nobody else's business.
	quiet bool
	// compared are the tables whose copies tell how their rows have changed, and unsure those of which nothing does.
	compared, unsure []change.TableID
	// regrouped is set if rows that follow others may have moved between shares unseen.
	regrouped bool
}

func (w *shift) mending(found survey) *mending {
	m := &mending{shift: w, survey: found, former: w.plan, how: revision{next: found.next, carried: true}}
	if running := w.catalog().Migration; running != nil && running.Local {
		// Once a migration is broken off, the application's writes cannot be told from its own.
		m.how.local, m.quiet = true, w.migrating
	}
	return m
}

func (m *mending) run() error {
	former, next := m.former.Catalog(), m.next
	running := next.Migration
	if next.Migration = nil; m.how.local {
		end, err := m.store.End()
		if next.Migrated = end.Offset; err != nil {
			return err
		}
	}
	m.keyKeeper().extendGlobalKeys(former, next, m.how.local)
	if err := m.classify(running != nil && running.Copied); err != nil {
		return err
	}
	if err := m.noteUnlogged(); err != nil {
		return err
	}
	if err := m.noteOwnIDs(running); err != nil {
		return err
	}
	if err := m.keepBaselines(); err != nil {
		return err
	}
	m.how.regroup = len(m.drifts) > 0
	for _, step := range []func() error{func() error { return m.revise(m.how) }, m.reportMigration, m.logDifferences} {
		if err := step(); err != nil {
			return err
		}
	}
	if err := m.restateTables(); err != nil {
		return err
	}
	m.warn()
	if err := m.dropBaselines(former); err != nil || running == nil {
		return err
	}
	for _, t := range captured(former) {
		if err := m.store.DropCopy(int64(t.ID)); err != nil {
			return err
		}
	}
	return nil
}

// classify decides for each changed table how its rows are to be brought in step.
func (m *mending) classify(copied bool) error {
	stays := wanted(m.next)
	for _, d := range m.drifts {
		t := m.next.TableByID(d.Table.ID)
		if !stays[t.ID] {
			continue
		}
		if err := m.findFillings(d.Table, t); err != nil {
			return err
		}
		switch {
		case m.quiet:
		case copied && m.how.carried && recognizable(d.Table, t):
			m.compared = append(m.compared, t.ID)
		case d.Doubt != "":
			m.unsure = append(m.unsure, t.ID)
			m.infof("Table %s is compared anew with each peer: %s.", t.Name, d.Doubt)
		}
	}
	return nil
}

// recognizable reports whether the rows of a changed table can still be told by what they were.
func recognizable(was, now *catalog.Table) bool {
	added, removed := now.Beyond(was), was.Beyond(now)
	if len(now.Key) == 0 && len(added)+len(removed) > 0 || !catalog.SameKey(was, now) {
		return false
	}
	// A filter on a column that was replaced by one of its name means something else.
	return !slices.ContainsFunc(added, func(c catalog.Column) bool {
		return slices.ContainsFunc(removed, func(gone catalog.Column) bool { return catalog.SameName(gone.Name, c.Name) })
	})
}

// restateTables has whole tables restated to remotes, and sent up to the consolidated site.
func (m *mending) restateTables() error {
	all := slices.Clone(m.unsure)
	for _, t := range captured(m.next) {
		// No remote's own migration can give it what the application wrote to a new table meanwhile.
		if was := m.former.Describe(t.ID); m.how.local && !m.quiet && (was == nil || !was.Captured) {
			all = append(all, t.ID)
		}
	}
	var widened []*catalog.Table
	for _, d := range m.drifts {
		t := m.plan.Table(d.Table.ID)
		if m.quiet || slices.Contains(m.compared, t.ID) {
			continue
		}
		if widened = append(widened, d.Table); !recognizable(d.Table, t.Table) {
			all = append(all, t.ID)
		}
		// Followers could not be restated while their table could not be read.
		m.regrouped = m.regrouped || t.InFollows() && (m.fed || d.Doubt != "")
	}
	if err := m.restateBelow(all, widened, m.regrouped); err != nil {
		return err
	}
	for _, id := range m.unsure {
		if !m.plan.Table(id).Inherited {
			continue
		}
		if err := m.inSession(m.next.Parent().Name, func(session *apply.Session) error { return session.SendUp(id) }); err != nil {
			return err
		}
	}
	return nil
}

// restateBelow restates to each remote the tables in all, and those that
// have columns in its share beyond their former states. With following, it adds all under FOLLOWS.
func (w *shift) restateBelow(all []change.TableID, former []*catalog.Table, following bool) error {
	c, restate := w.catalog(), map[string][]change.TableID{}
	for _, remote := range c.Peers {
		if remote.Consolidated || !remote.Extracted {
			continue
		}
		for _, v := range w.plan.Share(remote.Name).Views() {
			widened := slices.ContainsFunc(former, func(was *catalog.Table) bool {
				return was.ID == v.ID && slices.ContainsFunc(v.Beyond(was), func(added catalog.Column) bool { return v.Visible(v.Position(added.ID)) })
			})
			if widened || following && v.InFollows() || slices.Contains(all, v.ID) {
				restate[remote.Name] = append(restate[remote.Name], v.ID)
			}
		}
	}
	if len(restate) == 0 {
		return nil
	}
	return w.tellRemotes(revision{next: c, synchronize: restate})
}

func (m *mending) warn() {
	for _, note := range m.notes {
		m.options.Logger.Warn(note)
	}
	for _, t := range m.next.Tables {
		was := m.former.Describe(t.ID)
		if asked := question(m.next, t); asked != "" && (was == nil || question(m.former.Catalog(), was) == "") {
			m.warnf("For now %s", asked)
		}
	}
	for _, d := range m.drifts {
		if t := m.next.Table(d.Table.Name); d.Now != nil && t != nil && t.ID != d.Table.ID && t.Unfit == "" && !t.Captured {
			m.warnf("Table %s was renamed to %s, and publications have followed it. The new table %[1]s is in none.", d.Table.Name, d.Now.Name)
		}
	}
	if !m.db.Facts().SharedSchema {
		return
	}
	// On a server, others than the site's keeper make tables. Each that would be replicated if it could is named once.
	ideal := m.next.Clone()
	for _, t := range ideal.Tables {
		t.Unfit = ""
	}
	missed := wanted(ideal)
	for _, t := range m.next.Tables {
		if known := m.former.Describe(t.ID); missed[t.ID] && leftOut(t) && (known == nil || known.Unfit != t.Unfit) {
			m.options.Logger.Warn(unfitSentence(t))
		}
	}
}
