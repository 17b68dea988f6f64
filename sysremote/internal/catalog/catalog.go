// Package catalog holds what a site knows of its tables, publications and peers,
// as plain values. Their JSON is stored in sites and travels in messages.
package catalog

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/change"
)

// A Catalog is one site's topology.
type Catalog struct {
	Site string `json:"site"`
	// Address is this site's inbox, and Link the URL that it stores.
	Address string `json:"address"`
	Link    string `json:"link,omitempty"`
	// LinkType is the TYPE that the consolidated site was reached by when Link was stored.
	LinkType string `json:"link_type,omitempty"`
	// Depth is 0 at the top of the tree, 1 at its remotes, and so on.
	Depth int `json:"depth,omitempty"`
	// Exclude holds the patterns that init --exclude was given.
	Exclude []string `json:"exclude,omitempty"`
	// GlobalKeys is set if the tables and sequences that this site shares get global keys without a statement.
	GlobalKeys bool `json:"global_keys,omitempty"`
	// VirtualTables is set once a release that replicates virtual tables has described the site.
	VirtualTables bool `json:"virtual_tables,omitempty"`
	// Spelling is that of a remote. It is fixed when the remote gets its first tables.
	Spelling Spelling `json:"spelling,omitempty"`
	// Amounts is fixed with it. It is set if the remote stores [Money] as its amount, and not as it travels.
	Amounts bool `json:"amounts,omitempty"`
	// Computed is set once a remote needs the values of generated columns. Rows hold them from then on.
	Computed bool `json:"computed,omitempty"`
	// Tables are all of the application's, published or not.
	Tables        []*Table       `json:"tables"`
	Publications  []*Publication `json:"publications,omitempty"`
	Subscriptions []Subscription `json:"subscriptions,omitempty"`
	Rules         []Rule         `json:"rules,omitempty"`
	Peers         []*Peer        `json:"peers,omitempty"`
	Arrangement
	// Off lists the channels that this site has taken out of their groups for the time being.
	Off []string `json:"off,omitempty"`
	Targeting
	Migrations
	// Keys are this site's key blocks.
	Keys KeyBlocks `json:"keys"`
	// Dealing is how this site deals key blocks to its remotes.
	Dealing Dealing `json:"key_dealing"`
	// Fixed is set in a catalog of format 1, until [UpgradeKeys].
	Fixed *FixedDealing `json:"dealing,omitempty"`
	// Sequences are the global ones that are no table's counter.
	Sequences []Sequence `json:"sequences,omitempty"`
	// Succession is about standbys.
	Succession Succession `json:"succession,omitzero"`
	// Restored is set while a site that has remotes recovers from a restore. Its log then says more of each change.
	Restored bool `json:"restored,omitempty"`
	// LastTable is the highest table id that this site has given out.
	LastTable change.TableID `json:"last_table"`
}

// A Peer is this site's consolidated site or one of its remotes.
type Peer struct {
	// Name is in lower case.
	Name         string `json:"name"`
	Consolidated bool   `json:"consolidated,omitempty"`
	Address      string `json:"address"`
	Terms
	// KeyBlocks is how many key blocks in a row the remote is to be dealt; 0 means 1.
	KeyBlocks int64 `json:"key_blocks,omitempty"`
	// Spelling is the one that a statement has chosen for the remote, if any.
	Spelling Spelling `json:"spelling,omitempty"`
	// Computed is set if the remote is sent the values of generated columns, since it is of another engine.
	Computed bool `json:"computed,omitempty"`
	// Triggers are the remote's on the tables that it has from here, if it TellsTriggers. One of a released version does not.
	// For the consolidated site, they are this site's as that one knows them.
	Triggers      []Trigger `json:"triggers,omitempty"`
	TellsTriggers bool      `json:"tells_triggers,omitempty"`
	// ExpectedSince is when the remote was given its ExpectEvery, or its database. No silence before that counts.
	ExpectedSince time.Time `json:"expected_since,omitzero"`
	// AskedBlocks is how many it has asked for, to share with remotes of its own.
	AskedBlocks int64 `json:"asked_blocks,omitempty"`
	// Extracted is set once a remote has a database. Until then it gets nothing.
	Extracted bool `json:"extracted,omitempty"`
	// Upgraded is set while the peer is known to run a later release than the first, and so reads all that this one writes.
	Upgraded bool `json:"upgraded,omitempty"`
	// Said is what its messages have last said of that. A remote's Upgraded follows with the next revision, as its share depends on it.
	Said Release `json:"said,omitzero"`
	// Standby is set if the remote may take this site's place. TakenOver is set if it was a remote of the site whose place this one took.
	Standby   bool `json:"standby,omitempty"`
	TakenOver bool `json:"taken_over,omitempty"`
	// NewKey counts the times that NEW KEY was given since a key was last agreed with the remote.
	NewKey int64 `json:"new_key,omitempty"`
	// Keys are the key blocks that the remote was dealt.
	Keys KeyBlocks `json:"keys,omitzero"`
}

// Terms say how and when messages travel between two peers.
type Terms struct {
	// LinkName is the TYPE: a link of the configuration file. Empty means the default.
	LinkName string `json:"link_name,omitempty"`
	// SendEvery is the least time between sendings, or 0.
	SendEvery time.Duration `json:"send_every,omitempty"`
	// SendAt, if set, allows one sending a day: the first run that long after local midnight.
	SendAt *time.Duration `json:"send_at,omitempty"`
	// ExpectEvery, if not 0, is the longest that the remote may be silent.
	ExpectEvery time.Duration `json:"expect_every,omitempty"`
	// MaxMessage limits a message's bytes on the link, or is 0.
	MaxMessage int `json:"max_message,omitempty"`
	// KeepDays, if not 0, makes the link one way: no confirmation is expected,
	// and the log is kept this long.
	KeepDays int `json:"keep_days,omitempty"`
}

// MinMessage is the least that a message's size may be limited to.
const MinMessage = 1000

// Table returns the table of that name, or nil.
func (c *Catalog) Table(name string) *Table {
	return find(c.Tables, func(t *Table) bool { return SameName(t.Name, name) })
}

// TableByID returns the table with that id, or nil.
func (c *Catalog) TableByID(id change.TableID) *Table {
	return find(c.Tables, func(t *Table) bool { return t.ID == id })
}

// Publication returns the publication of that name, or nil.
func (c *Catalog) Publication(name string) *Publication {
	return find(c.Publications, func(p *Publication) bool { return SameName(p.Name, name) })
}

// Peer returns the peer of that name, or nil.
func (c *Catalog) Peer(name string) *Peer {
	return find(c.Peers, func(p *Peer) bool { return SameName(p.Name, name) })
}

// Parent returns the consolidated site, or nil at the top of the tree.
func (c *Catalog) Parent() *Peer {
	return find(c.Peers, func(p *Peer) bool { return p.Consolidated })
}

func find[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

var siteName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)
})

// SiteName returns name in lower case, or an error if no site may have it.
func SiteName(name string) (string, error) {
	if folded := Fold(name); siteName().MatchString(folded) {
		return folded, nil
	}
	return "", fmt.Errorf("%q cannot name a site: use 1 to 64 letters a to z, digits, _ and -", name)
}

// Clone returns a copy that shares nothing with c.
func (c *Catalog) Clone() *Catalog {
	clone := new(Catalog)
	encoded, err := json.Marshal(c)
	if err == nil {
		err = json.Unmarshal(encoded, clone)
	}
	if err != nil {
		panic(err) // A catalog holds only plain values.
	}
	return clone
}

// Remotes returns the remotes that have a database.
func Remotes(c *Catalog) []*Peer {
	return slices.DeleteFunc(slices.Clone(c.Peers), func(p *Peer) bool { return p.Consolidated || !p.Extracted })
}
