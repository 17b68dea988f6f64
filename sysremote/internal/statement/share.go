package statement

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// touch records that the running statement changes what the remote gets from p.
func (s *script) touch(remote string, p *catalog.Publication) {
	if s.changed[remote] == nil {
		s.changed[remote] = map[*catalog.Publication]int{}
	}
	s.changed[remote][p] = s.at
}

func (s *script) touchSubscribers(p *catalog.Publication) {
	for _, sub := range s.catalog.Subscriptions {
		if sub.Publication == p.Name {
			s.touch(sub.Remote, p)
		}
	}
}

// blame returns where the remote's claim on one of the publications last changed,
// or else any claim of its.
func (s *script) blame(remote string, publications ...*catalog.Publication) int {
	changed, at := s.changed[remote], -1
	for _, p := range publications {
		if offset, ok := changed[p]; ok {
			at = max(at, offset)
		}
	}
	if at < 0 {
		return slices.Max(slices.Collect(maps.Values(changed)))
	}
	return at
}

// checkShares judges the shares that the script changed. It waits for the end,
// since the way from one sound share to another may take several statements.
func (s *script) checkShares() error {
	shares := map[string][]catalog.Subscription{}
	for _, sub := range s.catalog.Subscriptions {
		shares[sub.Remote] = append(shares[sub.Remote], sub)
	}
	targets := map[string][]*catalog.Target{}
	for _, t := range s.catalog.Targets {
		targets[t.Remote] = append(targets[t.Remote], t)
	}
	for _, remote := range slices.Sorted(maps.Keys(s.changed)) {
		if err := s.checkValues(shares[remote]); err != nil {
			return err
		}
		if err := s.checkOverlaps(shares[remote]); err != nil {
			return err
		}
		if err := s.checkTargets(targets[remote], shares[remote]); err != nil {
			return err
		}
	}
	return nil
}

func (s *script) checkValues(share []catalog.Subscription) error {
	for _, sub := range share {
		p := s.catalog.Publication(sub.Publication)
		if takesValue(p) == (sub.Value != nil) {
			continue
		}
		cause, remedy := "has SUBSCRIBE BY, so its subscriptions need a value", "'value'"
		if sub.Value != nil {
			cause, remedy = "has no SUBSCRIBE BY, so its subscriptions take no value", "NULL"
		}
		return failf(s.blame(sub.Remote, p), "publication %s %s: in the same script, run ALTER SUBSCRIPTION %s SET VALUE %s, or drop that subscription",
			show(p.Name), cause, describe(sub), remedy)
	}
	return nil
}

// A slice is the rows and columns of one table that one subscription gives.
type slice struct {
	catalog.Article
	publication *catalog.Publication
	// filter is equal in slices that surely have the same rows, and empty for all rows.
	filter string
}

// checkOverlaps refuses a share that would reveal more than its subscriptions
// do: the remote has one table, with every column that any of them gives.
func (s *script) checkOverlaps(share []catalog.Subscription) error {
	if !slices.ContainsFunc(share, func(sub catalog.Subscription) bool { return sub.Publication != share[0].Publication }) {
		return nil
	}
	tables := map[change.TableID][]slice{}
	for _, sub := range share {
		p := s.catalog.Publication(sub.Publication)
		articles := byTable(s.catalog.Articles(p))
		for id, a := range articles {
			tables[id] = append(tables[id], slice{a, p, s.filterOf(a, articles, sub)})
		}
	}
	for _, t := range s.catalog.Tables {
		for _, c := range t.Columns {
			if err := s.checkColumn(share[0].Remote, t, c.ID, "column "+show(c.Name), tables[t.ID]); err != nil {
				return err
			}
		}
		// No list holds column 0, so it stands for those that the table does not have yet.
		if err := s.checkColumn(share[0].Remote, t, 0, "any later column", tables[t.ID]); err != nil {
			return err
		}
	}
	return nil
}

func (s *script) checkColumn(remote string, t *catalog.Table, column change.ColumnID, what string, parts []slice) error {
	var giver *catalog.Publication
	given := map[string]bool{}
	for _, part := range parts {
		if publishes(part.Article, column) {
			giver, given[part.filter] = part.publication, true
		}
	}
	if giver == nil || given[""] {
		return nil
	}
	for _, part := range parts {
		if !given[part.filter] {
			return failf(s.blame(remote, giver, part.publication),
				"%s would get %s of %s, which publication %s gives for some rows, also for the rows of %s, which leaves it out: "+
					"give the table the same column list in both, or the same rows",
				remote, what, show(t.Name), show(giver.Name), show(part.publication.Name))
		}
	}
	return nil
}

// filterOf spells out all that decides which rows of the article the subscription gets.
// Spacing and comments decide nothing, so they are left out.
func (s *script) filterOf(a catalog.Article, articles map[change.TableID]catalog.Article, sub catalog.Subscription) string {
	filter, engine := "", s.check.Dialect()
	if a.Where != "" {
		filter = fmt.Sprintf("where %q ", engine.Scan(a.Where))
	}
	if a.SubscribeBy != "" {
		filter += fmt.Sprintf("by %q = %q", engine.Scan(a.SubscribeBy), *sub.Value)
	}
	if a.Follows != 0 {
		filter += fmt.Sprintf("via %d to %d (%s)", a.Via, a.Follows, s.filterOf(articles[a.Follows], articles, sub))
	}
	return filter
}
