package route

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
)

// One filtered table gives each remote a share of its own, although their other tables may be the same. A change to such a
// table is routed, encoded and stored once. Each remote's block then has a segment for its share, and one for each of its audiences.

// An audience is the shares that have the same view of some tables, on one channel.
type audience struct {
	// index is its position in the plan's audiences.
	index   int
	shares  []*Share
	channel string
}

// A cohort is shares whose blocks are cut together, so that they can have segments in common.
type cohort struct {
	terms     cohortTerms
	shares    []*Share
	audiences []*audience
}

// cohortTerms is all that decides how entries are logged for a share, besides its views.
type cohortTerms struct {
	named, standby bool
	messageLimit   int
}

// messageLimitOf returns the least MAX MESSAGE of some peers.
func (p *Plan) messageLimitOf(peers []string) int {
	limit := math.MaxInt32
	for i := 0; len(p.maxMessage) > 0 && i < len(peers); i++ {
		if own, limited := p.maxMessage[peers[i]]; limited {
			limit = min(limit, own)
		}
	}
	return limit
}

// findAudiences gives the views their audiences, the shares their cohorts, and the articles the views to route to.
func (p *Plan) findAudiences() []*audience {
	byTerms, order := map[cohortTerms][]*Share{}, []cohortTerms(nil)
	for _, share := range p.shares {
		if !share.takesSegments() {
			continue
		}
		terms := cohortTerms{named: share.named, standby: share.standby, messageLimit: p.messageLimitOf(share.peers)}
		if byTerms[terms] = append(byTerms[terms], share); len(byTerms[terms]) == 2 {
			order = append(order, terms)
		}
	}
	f := audienceFinder{plan: p, filters: map[*article]int{}, filterTexts: map[string]int{}, counts: make([]int, len(p.shares))}
	for _, terms := range order {
		f.search(&cohort{terms: terms}, byTerms[terms])
	}
	isRepresented := func(v *View) bool { return v.audience != nil && v.audience.shares[0] != v.share }
	for _, t := range p.tables {
		for _, a := range t.articles {
			a.routed = maps.Clone(a.subscribers)
			for label, views := range a.routed {
				if slices.ContainsFunc(views, isRepresented) {
					a.routed[label] = slices.DeleteFunc(slices.Clone(views), isRepresented)
				}
			}
		}
	}
	return f.audiences
}

// takesSegments reports whether the share may be in an audience. Routing a change to a target may restate a row, after
// which the share is no longer sent its audiences' entries: it could miss that change, or get it twice.
func (s *Share) takesSegments() bool {
	for _, v := range s.views {
		if v.Target != nil {
			return false
		}
	}
	return s.upgraded
}

// An audienceFinder compares the views of a plan.
type audienceFinder struct {
	plan      *Plan
	audiences []*audience
	// filters numbers the articles, with one number for those that have the same filterText.
	filters     map[*article]int
	filterTexts map[string]int
	// counts holds how many audiences each share is in.
	counts []int
}

// search fills a cohort with those of some shares that have a view in common.
func (f *audienceFinder) search(c *cohort, shares []*Share) {
	channels := make([]map[change.TableID]string, len(shares))
	for i, share := range shares {
		channels[i] = channelsByTable(f.plan.arrangementOf(share))
	}
	known := map[string]*audience{}
	for _, t := range f.plan.catalog.Tables {
		alike, order := map[string][]*View{}, []string(nil)
		channelOf := map[string]string{}
		for i, share := range shares {
			v := share.views[t.ID]
			if v == nil || v.uploadOnly || v.hidden.names != nil || v.Stopped() {
				continue
			}
			channel := cmp.Or(channels[i][t.ID], catalog.MainChannel)
			key := f.describe(v, channel)
			if alike[key] = append(alike[key], v); len(alike[key]) == 2 {
				order, channelOf[key] = append(order, key), channel
			}
		}
		for _, key := range order {
			f.unite(c, known, alike[key], channelOf[key])
		}
	}
}

// describe returns the same for two views of a table only if they are sent the same entries on the same channel.
func (f *audienceFinder) describe(v *View, channel string) string {
	key := appendText(nil, channel)
	for _, visible := range v.visible {
		if key = append(key, 0); visible {
			key[len(key)-1] = 1
		}
	}
	for _, s := range v.subscriptions {
		if f.filters[s.article] == 0 {
			text := s.article.filterText()
			if f.filterTexts[text] == 0 {
				f.filterTexts[text] = len(f.filterTexts) + 1
			}
			f.filters[s.article] = f.filterTexts[text]
		}
		key = appendText(binary.AppendUvarint(key, uint64(f.filters[s.article])), s.label)
	}
	return string(key)
}

func appendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}

// unite gives equal views the audience of their shares. known holds the cohort's, by channel and shares.
func (f *audienceFinder) unite(c *cohort, known map[string]*audience, views []*View, channel string) {
	key := appendText(nil, channel)
	for _, v := range views {
		key = binary.AppendUvarint(key, uint64(v.share.index))
	}
	a := known[string(key)]
	if a == nil {
		if slices.ContainsFunc(views, func(v *View) bool { return f.counts[v.share.index] == message.MaxSegments-1 }) {
			return
		}
		a = &audience{index: len(f.audiences), channel: channel}
		known[string(key)], f.audiences, c.audiences = a, append(f.audiences, a), append(c.audiences, a)
		for _, v := range views {
			a.shares = append(a.shares, v.share)
			if f.counts[v.share.index]++; v.share.cohort == nil {
				v.share.cohort, c.shares = c, append(c.shares, v.share)
			}
		}
	}
	for _, v := range views {
		v.audience = a
	}
}
