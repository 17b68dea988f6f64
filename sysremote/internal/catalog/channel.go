package catalog

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// MainChannel carries every table that no other channel names. It always exists.
const MainChannel = "main"

// MaxChannels counts main too. With the length of their names, it lets the smallest message report on them all.
const MaxChannels = 16

// DefaultInterval is the SYNCHINTERVAL of a group that names none, in milliseconds.
const DefaultInterval = 2000

// A Channel is an ordered stream of messages for some tables.
type Channel struct {
	// Name is in lower case.
	Name   string           `json:"name"`
	Tables []change.TableID `json:"tables,omitempty"`
	// LinkName is its TYPE. Empty means the link of each peer.
	LinkName string `json:"link_name,omitempty"`
	// Inherited channels are the consolidated site's, and only that may change them.
	Inherited bool `json:"inherited,omitempty"`
}

// A Group is a multiple consistency group: channels that are applied together.
type Group struct {
	// Name is in lower case.
	Name     string       `json:"name"`
	Channels []string     `json:"channels,omitempty"`
	Mode     offsets.Mode `json:"mode"`
	// Interval is the SYNCHINTERVAL, and Step the n of IN STEP or else 0, in milliseconds.
	Interval int64 `json:"interval"`
	Step     int64 `json:"step,omitempty"`
	// Inherited groups are the consolidated site's, and only that may change them.
	Inherited bool `json:"inherited,omitempty"`
}

// An Arrangement is the channels, other than main, and the groups of a site, or those that it has in common with one peer.
type Arrangement struct {
	Channels []*Channel `json:"channels,omitempty"`
	Groups   []*Group   `json:"groups,omitempty"`
}

// Channel returns the channel of that name, or nil. Main is not among them.
func (a Arrangement) Channel(name string) *Channel {
	return find(a.Channels, func(ch *Channel) bool { return SameName(ch.Name, name) })
}

// ChannelOf names the channel that carries a table.
func (a Arrangement) ChannelOf(table change.TableID) string {
	if ch := find(a.Channels, func(ch *Channel) bool { return slices.Contains(ch.Tables, table) }); ch != nil {
		return ch.Name
	}
	return MainChannel
}

// ChannelNames returns main and the others.
func (a Arrangement) ChannelNames() []string {
	names := []string{MainChannel}
	for _, ch := range a.Channels {
		names = append(names, ch.Name)
	}
	return names
}

// Group returns the group of that name, or nil.
func (a Arrangement) Group(name string) *Group {
	return find(a.Groups, func(g *Group) bool { return SameName(g.Name, name) })
}

// GroupOf returns the one group that a channel is in, or nil.
func (a Arrangement) GroupOf(channel string) *Group {
	return find(a.Groups, func(g *Group) bool { return slices.Contains(g.Channels, channel) })
}

// Together reports whether a transaction's changes to two tables are always applied in one commit.
func (a Arrangement) Together(first, second change.TableID) bool {
	return a.appliedTogether(a.ChannelOf(first), a.ChannelOf(second))
}

func (a Arrangement) appliedTogether(first, second string) bool {
	g := a.GroupOf(first)
	return first == second || g != nil && g.Mode == offsets.Atomic && g == a.GroupOf(second)
}

// forcedToMain returns the tables that must go to remotes by main, or they could arrive apart from those that they follow
// or are followed by. Statements refuse that, but a middle site has no say in the channels that it inherits.
func (c *Catalog) forcedToMain() map[change.TableID]bool {
	onMain := map[change.TableID]bool{}
	carrier := func(table change.TableID) string {
		if onMain[table] {
			return MainChannel
		}
		return c.ChannelOf(table)
	}
	for before := -1; before < len(onMain); {
		before = len(onMain)
		for _, p := range c.Publications {
			for _, a := range p.Articles {
				if TravelsWithLeader(c, a) && !c.appliedTogether(carrier(a.Table), carrier(a.Leader())) {
					onMain[a.Table], onMain[a.Leader()] = true, true
				}
			}
		}
	}
	return onMain
}

var channelName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9_-]{1,32}$`)
})

// ChannelName returns name in lower case, or an error if no channel or group may have it.
func ChannelName(name string) (string, error) {
	if folded := Fold(name); channelName().MatchString(folded) {
		return folded, nil
	}
	return "", fmt.Errorf("%q cannot name a channel or an MCG: use 1 to 32 letters a to z, digits, _ and -", name)
}

// ArrangementFor returns the part of this site's channels and groups that concerns a remote with some of its tables.
func (c *Catalog) ArrangementFor(has func(change.TableID) bool) (a Arrangement) {
	onMain := c.forcedToMain()
	for _, ch := range c.Channels {
		tables := slices.DeleteFunc(slices.Clone(ch.Tables), func(id change.TableID) bool { return !has(id) || onMain[id] })
		if len(tables) > 0 {
			a.Channels = append(a.Channels, &Channel{Name: ch.Name, Tables: tables, LinkName: ch.LinkName, Inherited: true})
		}
	}
	names := a.ChannelNames()
	for _, g := range c.Groups {
		narrowed := *g
		narrowed.Inherited = true
		narrowed.Channels = slices.DeleteFunc(slices.Clone(g.Channels), func(name string) bool { return !slices.Contains(names, name) })
		if len(narrowed.Channels) > 0 {
			a.Groups = append(a.Groups, &narrowed)
		}
	}
	return a
}

// InheritedArrangement returns the channels and groups that come from the consolidated site.
func (a Arrangement) InheritedArrangement() Arrangement {
	return Arrangement{
		Channels: slices.DeleteFunc(slices.Clone(a.Channels), func(ch *Channel) bool { return !ch.Inherited }),
		Groups:   slices.DeleteFunc(slices.Clone(a.Groups), func(g *Group) bool { return !g.Inherited }),
	}
}

// LinkOf returns a channel's TYPE, or "" if it takes the peer's link.
func (a Arrangement) LinkOf(channel string) string {
	if ch := a.Channel(channel); ch != nil {
		return ch.LinkName
	}
	return ""
}

// InheritArrangement takes the consolidated site's channels and groups in place of its
// former ones. This site's own stay, as far as they do not contradict those.
func (c *Catalog) InheritArrangement(a Arrangement) {
	notOwn := func(id change.TableID) bool { return uint32(id) < c.firstID() || c.TableByID(id) == nil }
	c.Channels = slices.DeleteFunc(c.Channels, func(ch *Channel) bool {
		ch.Tables = slices.DeleteFunc(ch.Tables, notOwn)
		drop := ch.Inherited && len(ch.Tables) == 0
		ch.Inherited = false
		return drop
	})
	for _, given := range a.Channels {
		ch := c.Channel(given.Name)
		if ch == nil {
			ch = &Channel{Name: given.Name}
			c.Channels = append(c.Channels, ch)
		}
		ch.Tables, ch.LinkName, ch.Inherited = slices.Concat(given.Tables, ch.Tables), given.LinkName, true
	}
	names := c.ChannelNames()
	c.Groups = slices.DeleteFunc(c.Groups, func(g *Group) bool {
		g.Channels = slices.DeleteFunc(g.Channels, func(name string) bool { return a.GroupOf(name) != nil || !slices.Contains(names, name) })
		return g.Inherited || slices.ContainsFunc(a.Groups, func(given *Group) bool { return given.Name == g.Name })
	})
	for _, given := range a.Groups {
		g := *given
		g.Channels = slices.Clone(g.Channels)
		c.Groups = append(c.Groups, &g)
	}
	c.Off = slices.DeleteFunc(c.Off, func(name string) bool { return c.GroupOf(name) == nil })
}
