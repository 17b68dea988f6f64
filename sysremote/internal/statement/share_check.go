package statement

import (
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// markChanged records that the running statement changes what the remote gets from p.
func (s *script) markChanged(remote string, p *catalog.Publication) {
	if s.shareOffsets[remote] == nil {
		s.shareOffsets[remote] = map[*catalog.Publication]int{}
	}
	s.shareOffsets[remote][p] = s.offset
}

func markSubscribersChanged(s *script, p *catalog.Publication) {
	for _, sub := range s.catalog.Subscriptions {
		if sub.Publication == p.Name {
			s.markChanged(sub.Remote, p)
		}
	}
}

// lastChangeOffset returns the last statement that changed what the remote gets from one of the
// publications. If none did, it returns the last that changed anything for the remote.
func (s *script) lastChangeOffset(remote string, publications ...*catalog.Publication) int {
	changed, at := s.shareOffsets[remote], -1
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

// checkShares checks the shares that the script changed. It waits for the end,
// since the way from one valid share to another may take several statements.
func checkShares(s *script) error {
	shares := map[string][]catalog.Subscription{}
	for _, sub := range s.catalog.Subscriptions {
		shares[sub.Remote] = append(shares[sub.Remote], sub)
	}
	targets := map[string][]*catalog.Target{}
	for _, t := range s.catalog.Targets {
		targets[t.Remote] = append(targets[t.Remote], t)
	}
	for _, remote := range slices.Sorted(maps.Keys(s.shareOffsets)) {
		if err := checkSubscriptionValues(s, shares[remote]); err != nil {
			return err
		}
		if err := checkOverlaps(s, shares[remote]); err != nil {
			return err
		}
		if err := checkTargets(s, targets[remote], shares[remote]); err != nil {
			return err
		}
	}
	return nil
}

func checkSubscriptionValues(s *script, share []catalog.Subscription) error {
	for _, sub := range share {
		p := s.catalog.Publication(sub.Publication)
		if takesValue(p) == (sub.Value != nil) {
			continue
		}
		cause, remedy := "has SUBSCRIBE BY, so its subscriptions need a value", "'value'"
		if sub.Value != nil {
			cause, remedy = "has no SUBSCRIBE BY, so its subscriptions take no value", "NULL"
		}
		return failf(s.lastChangeOffset(sub.Remote, p),
			"publication %s %s: in the same script, run ALTER SUBSCRIPTION %s SET VALUE %s, or drop that subscription",
			show(p.Name), cause, subscriptionText(sub), remedy)
	}
	return nil
}

// A subscribedArticle is the rows and columns of one table that one subscription gives.
type subscribedArticle struct {
	catalog.Article
	remote      string
	publication *catalog.Publication
	// filter is equal in articles that surely have the same rows, and empty for all rows.
	filter string
}

// checkOverlaps refuses a share that would reveal more than its subscriptions
// do: the remote has one table, with every column that any of them gives.
func checkOverlaps(s *script, share []catalog.Subscription) error {
	if !slices.ContainsFunc(share, func(sub catalog.Subscription) bool { return sub.Publication != share[0].Publication }) {
		return nil
	}
	tables := map[change.TableID][]subscribedArticle{}
	for _, sub := range share {
		p := s.catalog.Publication(sub.Publication)
		articles := byTable(s.catalog.Articles(p))
		for id, a := range articles {
			tables[id] = append(tables[id], subscribedArticle{a, sub.Remote, p, filterOf(s, a, articles, sub)})
		}
	}
	for _, t := range s.catalog.Tables {
		if err := checkDirections(s, t, tables[t.ID]); err != nil {
			return err
		}
		for _, c := range t.Columns {
			if err := checkColumnOverlap(s, t, c.ID, "column "+show(c.Name), tables[t.ID]); err != nil {
				return err
			}
		}
		// No column list holds the id 0, so it stands for the columns that the table may gain later.
		if err := checkColumnOverlap(s, t, 0, "any later column", tables[t.ID]); err != nil {
			return err
		}
	}
	return nil
}

// checkDirections refuses a table that one subscription gives UPLOAD ONLY, and another not: a delete could mean either.
func checkDirections(s *script, t *catalog.Table, parts []subscribedArticle) error {
	up := slices.IndexFunc(parts, func(part subscribedArticle) bool { return part.UploadOnly })
	both := slices.IndexFunc(parts, func(part subscribedArticle) bool { return !part.UploadOnly })
	if up < 0 || both < 0 {
		return nil
	}
	return failf(s.lastChangeOffset(parts[up].remote, parts[up].publication, parts[both].publication),
		"%s would have %s UPLOAD ONLY by publication %s, and get its rows by %s: make it UPLOAD ONLY in both, or drop it from one",
		parts[up].remote, show(t.Name), show(parts[up].publication.Name), show(parts[both].publication.Name))
}

func checkColumnOverlap(s *script, t *catalog.Table, column change.ColumnID, what string, parts []subscribedArticle) error {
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
			return failf(s.lastChangeOffset(part.remote, giver, part.publication),
				"%s would get %s of %s, which publication %s gives for some rows, also for the rows of %s, which leaves it out: "+
					"give the table the same column list in both, or the same rows",
				part.remote, what, show(t.Name), show(giver.Name), show(part.publication.Name))
		}
	}
	return nil
}

// filterOf returns as text all that decides which rows of the article the subscription gets.
// Spacing and comments decide nothing, so they are left out.
func filterOf(s *script, a catalog.Article, articles map[change.TableID]catalog.Article, sub catalog.Subscription) string {
	filter, engine := "", s.check.Dialect()
	if a.Where != "" {
		filter = fmt.Sprintf("where %q ", engine.Scan(a.Where))
	}
	if a.SubscribeBy != "" {
		filter += fmt.Sprintf("by %q = %q", engine.Scan(a.SubscribeBy), *sub.Value)
	}
	if a.Joins != 0 {
		filter += fmt.Sprintf("via %d to %d %d by %d = %q", a.Via, a.Joins, a.To, a.Selects, *sub.Value)
	}
	if a.Follows != 0 {
		filter += fmt.Sprintf("via %d to %d (%s)", a.Via, a.Follows, filterOf(s, articles[a.Follows], articles, sub))
	}
	return filter
}
