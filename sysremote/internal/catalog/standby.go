package catalog

import (
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// A Succession is what a site knows of those that may take the place of the top of its tree, or have done so.
type Succession struct {
	Standbys
	// Ready is set at a standby.
	Ready bool `json:"ready,omitempty"`
	// Term rises with each promotion. Of two sites that claim the top, the one with the higher term has it.
	Term int64 `json:"term,omitempty"`
	// Took says whose place this site has taken, if any.
	Took Takeover `json:"took,omitzero"`
	// ReplacedBy names the standby that has taken this site's place.
	ReplacedBy string `json:"replaced_by,omitempty"`
}

// A Takeover names a former top, and how far the standby had its log on each channel when it was promoted.
type Takeover struct {
	From  string                  `json:"from"`
	Marks map[string]offsets.Mark `json:"marks"`
}

// Standbys is what the top of a tree tells its remotes of its standbys.
type Standbys struct {
	// Names are set only at a remote, since the top has them in its peers.
	Names []string `json:"names,omitempty"`
	// Withdrawn counts how often the site of each name has lost the right to take over. Its keys depend on that number.
	Withdrawn map[string]int64 `json:"withdrawn,omitempty"`
}

// Withdraw makes worthless the keys that a standby was given so far.
func (s *Standbys) Withdraw(name string) {
	if s.Withdrawn == nil {
		s.Withdrawn = map[string]int64{}
	}
	s.Withdrawn[name]++
}

// StandbysOf returns a site's standbys that have a database.
func StandbysOf(c *Catalog) (standbys []*Peer) {
	for _, p := range c.Peers {
		if p.Standby && p.Extracted {
			standbys = append(standbys, p)
		}
	}
	return standbys
}

// StandbysToTell returns what a site's remotes are to know. Those of a middle site need nothing.
func StandbysToTell(c *Catalog) (told Standbys) {
	if c.Parent() != nil {
		return told
	}
	for _, p := range StandbysOf(c) {
		told.Names = append(told.Names, p.Name)
	}
	told.Withdrawn = maps.Clone(c.Succession.Withdrawn)
	return told
}

// PublicationsInForce returns the catalog's and, if there is a standby, one without a name that is for standbys alone.
func PublicationsInForce(c *Catalog) []*Publication {
	if len(StandbysOf(c)) == 0 {
		return c.Publications
	}
	return append(slices.Clip(c.Publications), standbyPublication(c))
}

// SubscriptionsInForce returns those that decide each remote's share. A standby's own have no effect while it is one.
func SubscriptionsInForce(c *Catalog) map[string][]Subscription {
	inForce := map[string][]Subscription{}
	for _, s := range c.Subscriptions {
		if s.State != Created {
			inForce[s.Remote] = append(inForce[s.Remote], s)
		}
	}
	for _, p := range StandbysOf(c) {
		inForce[p.Name] = []Subscription{{Remote: p.Name, State: Started}}
	}
	return inForce
}

// standbyPublication has each table that a publication needs, whole.
func standbyPublication(c *Catalog) *Publication {
	p := new(Publication)
	for id, needed := range TablesToCapture(c) {
		if needed && c.TableByID(id).Unfit != Gone {
			p.Articles = append(p.Articles, Article{Table: id})
		}
	}
	slices.SortFunc(p.Articles, func(a, b Article) int { return int(a.Table) - int(b.Table) })
	return p
}

// The ids that a standby has given out are in the range of its depth, where its new remotes give out theirs.
// At promotion they move to the upper half of the top's range, which the top's own never reach.
const firstPromotedID = idsPerDepth / 2

func isPromotedID[T change.TableID | change.ColumnID](id T) bool {
	return id >= firstPromotedID && id <= idsPerDepth
}
