package catalog

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// Promoted returns the catalog of a standby that takes the place of the top, whose catalog it was given. It has the top's
// statements and remotes, beside the standby's own. translated is set if the two are of different engines.
func Promoted(standby, top *Catalog, translated bool) (*Catalog, error) {
	here, next := standby.Clone(), top.Clone()
	ownTables, ownColumns := renumberOwn(here, next)
	keepOwnBack(here, next, ownTables, ownColumns)
	mergeTables(here, next, translated)
	if err := mergeRemotes(here, next); err != nil {
		return nil, err
	}
	mergePublications(here, next)
	for _, r := range here.Rules {
		if slices.Contains(ownTables, r.Table) {
			next.Rules = append(next.Rules, r)
		}
	}
	mergeArrangements(here, next)

	// These describe the database and the machine. Whatever else a catalog holds comes from the top.
	next.Site, next.Address, next.Link, next.LinkType = here.Site, here.Address, here.Link, here.LinkType
	next.Spelling, next.Amounts, next.VirtualTables = here.Spelling, here.Amounts, here.VirtualTables
	next.Computed = next.Computed || here.Computed
	next.Off, next.LocalTargets, next.Idle = here.Off, nil, nil
	next.Migrations = Migrations{LocalVersion: next.LocalVersion}
	if next.Sequences = here.Sequences; !translated {
		for i := range next.Sequences {
			next.Sequences[i].Inherited = false
		}
	}
	next.Succession.Term = max(next.Succession.Term, here.Succession.Term)
	next.Succession.Withdraw(here.Parent().Name)
	return next, nil
}

// renumberOwn gives the standby's own tables and columns ids that no remote has. It returns those tables, and the others that have such columns.
func renumberOwn(here, top *Catalog) (ownTables, withOwnColumns []change.TableID) {
	last := change.TableID(firstPromotedID)
	for _, t := range top.Tables {
		if isPromotedID(t.ID) {
			last = max(last, t.ID)
		}
	}
	for _, t := range slices.Clone(here.Tables) {
		p := Pair{Here: t, Defined: new(*t), ids: map[change.ColumnID]change.ColumnID{}}
		p.Defined.Columns = slices.Clone(t.Columns)
		lastColumn := lastPromotedColumn(top.TableByID(t.ID))
		for i, column := range t.Columns {
			if p.ids[column.ID] = column.ID; !here.Inherits(column.ID) {
				lastColumn++
				p.ids[column.ID], p.Defined.Columns[i].ID = lastColumn, lastColumn
			}
		}
		switch {
		case t.Unfit == Gone:
			continue
		case here.MadeHere(t):
			last++
			p.Defined.ID, ownTables = last, append(ownTables, last)
		case lastColumn > lastPromotedColumn(top.TableByID(t.ID)):
			withOwnColumns = append(withOwnColumns, t.ID)
		default:
			continue
		}
		renumberTable(here, p)
	}
	return ownTables, withOwnColumns
}

func lastPromotedColumn(t *Table) change.ColumnID {
	last := change.ColumnID(firstPromotedID)
	if t != nil {
		for _, column := range slices.Concat(t.Columns, t.Former) {
			if isPromotedID(column.ID) {
				last = max(last, column.ID)
			}
		}
	}
	return last
}

// renumberTable gives a table the ids of p.Defined, as when the consolidated site takes a table over, and keeps its settings.
func renumberTable(c *Catalog, p Pair) {
	from, to, rules, keys := p.Here.ID, p.Defined.ID, slices.Clone(c.Rules), p.Here.ForeignKeys
	c.Inherit(p)
	c.Rules, p.Here.ForeignKeys, p.Here.LastColumn = rules, keys, 0
	for i, r := range rules {
		if r.Table == from {
			rules[i].Table, rules[i].Column = to, p.ids[r.Column]
		}
	}
	for _, ch := range c.Channels {
		if at := slices.Index(ch.Tables, from); at >= 0 {
			ch.Tables[at] = to
		}
	}
}

// keepOwnBack keeps the top's publications from taking in the tables and columns that only the standby has.
func keepOwnBack(here, top *Catalog, ownTables, withOwnColumns []change.TableID) {
	for _, p := range top.Publications {
		for _, a := range top.Articles(p) {
			if !slices.Contains(withOwnColumns, a.Table) || len(a.Columns) > 0 {
				continue
			}
			for _, column := range top.TableByID(a.Table).Columns {
				if !column.Computed {
					a.Columns = append(a.Columns, column.ID)
				}
			}
			p.Articles = append(slices.DeleteFunc(p.Articles, func(b Article) bool { return b.Table == a.Table }), a)
		}
		for _, t := range here.Tables {
			// A table that has left the standby's share is as much its own as one that it has made.
			isOwn := slices.Contains(ownTables, t.ID) || !t.Inherited && t.Unfit != Gone
			if isOwn && p.All && !MatchAny(p.Except, t.Name) {
				p.LeaveOut(t.Name)
			}
		}
	}
}

// mergeTables gives next the standby's tables, with what the top had settled for each.
// Those that only the top had are gone, and stay listed for the changes that remotes may still send.
func mergeTables(here, next *Catalog, translated bool) {
	tables := here.Tables
	for _, theirs := range next.Tables {
		t := here.TableByID(theirs.ID)
		if t == nil {
			theirs.Drop()
			theirs.Captured, theirs.Lineage, tables = false, Lineage{}, append(tables, theirs)
			continue
		}
		t.LastColumn, t.Rekeyed, t.Superseded = theirs.LastColumn, theirs.Rekeyed, theirs.Superseded
		t.Excluded, t.KeysByStatement, t.NoGlobalKeys = theirs.Excluded, theirs.KeysByStatement, theirs.NoGlobalKeys
		t.Provenance, t.Translated = theirs.Provenance, t.Inherited && (translated || theirs.Translated)
		takeComputed(t, theirs)
		t.Former = (&Table{Former: slices.Concat(theirs.Former, t.Former)}).formerBeside(t.Columns)
	}
	next.Tables = tables
	for _, t := range tables {
		t.Inherited, t.Ahead, t.ConvertedAt = false, false, nil
		for i := range t.ForeignKeys {
			t.ForeignKeys[i].Inherited = false
		}
		if t.Unfit != Gone {
			next.freeName(t)
		}
	}
}

// takeComputed gives a table the generated columns whose values the top has sent to remotes of another engine, under the same ids.
// A standby that is itself of that engine has them as plain columns, which must still not be sent to the remotes that generate them.
func takeComputed(t, theirs *Table) {
	for _, column := range theirs.Columns {
		switch at := t.Column(column.Name); {
		case !column.Computed:
		case at >= 0 && t.Translated:
			t.Columns[at].Computed, t.Computations = true, theirs.Computations
		case at >= 0:
			t.Columns[at].ID = column.ID
		case t.Computation(column.Name).Expression != "":
			t.Columns = append(t.Columns, column)
		}
	}
}

// mergeRemotes gives next the top's remotes and the standby's own, but for the standby and the site that it replaces.
func mergeRemotes(here, next *Catalog) error {
	leaves := func(name string) bool { return name == here.Site || name == here.Parent().Name }
	next.Peers = slices.DeleteFunc(next.Peers, func(p *Peer) bool { return leaves(p.Name) })
	next.Subscriptions = slices.DeleteFunc(next.Subscriptions, func(s Subscription) bool { return leaves(s.Remote) })
	next.Targets = append(slices.DeleteFunc(next.Targets, func(t *Target) bool { return leaves(t.Remote) }), here.Targets...)
	for _, p := range next.Peers {
		p.TakenOver = p.Extracted
	}
	for _, p := range here.Peers {
		if p.Consolidated {
			continue
		} else if next.Peer(p.Name) != nil {
			return fmt.Errorf("both %s and %s have a remote called %s: revoke the one here first, and extract it again under another name",
				here.Site, next.Site, p.Name)
		}
		next.Peers = append(next.Peers, p)
	}
	return nil
}

// mergePublications adds those of the standby's own that are in use, under another name where the top has the same.
func mergePublications(here, next *Catalog) {
	for _, p := range here.Publications {
		name, subscribed := p.Name, false
		for next.Publication(name) != nil {
			name += "_" + here.Site
		}
		for _, s := range here.Subscriptions {
			if s.Publication == p.Name {
				s.Publication, subscribed = name, true
				next.Subscriptions = append(next.Subscriptions, s)
			}
		}
		if subscribed || p.Name != Everything {
			p.Name, next.Publications = name, append(next.Publications, p)
		}
	}
}

// mergeArrangements gives next the standby's channels and groups, which include the top's, and those of the top's that carry nothing.
func mergeArrangements(here, next *Catalog) {
	top := next.Arrangement
	next.Arrangement = here.Arrangement
	for _, ch := range top.Channels {
		if next.Channel(ch.Name) == nil {
			next.Channels = append(next.Channels, &Channel{Name: ch.Name, LinkName: ch.LinkName})
		}
	}
	for _, g := range top.Groups {
		if next.Group(g.Name) == nil {
			next.Groups = append(next.Groups, new(*g))
			next.Group(g.Name).Channels = nil
		}
		for _, channel := range g.Channels {
			if next.GroupOf(channel) == nil {
				next.Group(g.Name).Channels = append(next.Group(g.Name).Channels, channel)
			}
		}
	}
	for _, ch := range next.Channels {
		ch.Inherited = false
	}
	for _, g := range next.Groups {
		g.Inherited = false
	}
}
