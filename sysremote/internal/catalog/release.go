package catalog

import "slices"

// A Release is what a peer's messages say of the program that it runs.
type Release struct {
	Upgraded bool `json:"upgraded,omitempty"`
	// Since is when the first message that said so was sealed, in Unix milliseconds by the peer's clock.
	Since int64 `json:"since,omitempty"`
}

// Supersedes reports whether a message's word replaces an earlier one. Messages come in any order, so the later one
// counts, unless the earlier has a time that is still to come: then the peer's clock was wrong.
func (r Release) Supersedes(earlier Release, now int64) bool {
	return r.Upgraded != earlier.Upgraded && (r.Since >= earlier.Since || earlier.Since > now)
}

// ReleaseChanged reports whether a peer has said something of its release that its share does not show yet.
func (p *Peer) ReleaseChanged() bool { return p.Upgraded != p.Said.Upgraded }

// The first release replicates neither virtual tables nor those with a collation of the application's, and stops when it is sent one.

// NewKind reports whether the first release cannot take a table.
func (t *Table) NewKind() bool { return t.Virtual || t.OwnCollation }

// TakesNewKinds reports whether a remote is sent such tables. One that cannot answer is taken to have been upgraded.
func (p *Peer) TakesNewKinds() bool { return p.Upgraded || p.KeepDays > 0 }

// Withheld returns the tables of a remote's subscriptions that wait until it has said that it can take them.
func Withheld(c *Catalog, remote *Peer) (tables []*Table) {
	if remote.Consolidated || !remote.Extracted || remote.TakesNewKinds() {
		return nil
	}
	if remote.Standby {
		for _, t := range CapturedTables(c) {
			if t.NewKind() {
				tables = append(tables, t)
			}
		}
		return tables
	}
	for _, s := range c.Subscriptions {
		if s.Remote != remote.Name || s.State == Created {
			continue
		}
		for _, a := range c.Articles(c.Publication(s.Publication)) {
			if t := c.TableByID(a.Table); t.NewKind() && !slices.Contains(tables, t) {
				tables = append(tables, t)
			}
		}
	}
	return tables
}

// NoteUnreplicated marks the tables that the first release has passed by, when a site that it made is upgraded.
func NoteUnreplicated(c *Catalog) {
	for _, t := range c.Tables {
		t.Unreplicated = WasUnreplicated(c, t)
	}
	c.VirtualTables = true
}

// WasUnreplicated reports whether remotes may have copies of a table that have gone their own ways.
// ALL TABLES passes it by, since their rows would be added to this site's.
func WasUnreplicated(c *Catalog, t *Table) bool {
	return t.Unreplicated || t.NewKind() && !t.Inherited && !c.VirtualTables && len(Remotes(c)) > 0
}

// CopiedOnly returns the virtual tables that an earlier release copied to remotes without replicating them.
// They stay part of a whole share until a person decides, since a remote would otherwise drop their triggers.
func CopiedOnly(c *Catalog) (tables []*Table) {
	for _, t := range c.Tables {
		undecided := func(p *Publication) bool { return p.covers(t) && !p.Names(t) }
		if t.Virtual && t.Unfit != Gone && WasUnreplicated(c, t) && slices.ContainsFunc(c.Publications, undecided) {
			tables = append(tables, t)
		}
	}
	return tables
}
