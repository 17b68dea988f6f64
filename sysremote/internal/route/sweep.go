package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/summary"
)

// A Sweep restates all that a remote has of a table, and has it remove the rest.
type Sweep struct {
	Table change.TableID
	// With [change.Answer], the remote keeps what that replaces as exceptions.
	Flags change.Flags
}

// A GroupWriter logs what concerns whole tables, for groups of remotes that have one share.
type GroupWriter struct{ log *LogWriter }

// NewGroupWriter takes over a LogWriter without an origin. It serves one call, and nothing else may be added to the LogWriter.
func NewGroupWriter(l *LogWriter) GroupWriter { return GroupWriter{log: l} }

// Synchronize logs sweeps for many remotes, by their names. It reads a table once for all, and the remotes of one share
// that have the same sweeps get the same blocks.
func (g GroupWriter) Synchronize(sweeps map[string][]Sweep) error {
	l := g.log
	alike := map[string][]string{}
	for _, remote := range slices.Sorted(maps.Keys(sweeps)) {
		group := fmt.Sprint(l.plan.shareOf[remote].index, sweeps[remote])
		alike[group] = append(alike[group], remote)
	}
	destinations := map[Sweep][]*destination{}
	for _, group := range slices.Sorted(maps.Keys(alike)) {
		d := g.destinationFor(alike[group])
		for _, s := range sweeps[d.peers[0]] {
			if !d.share.UploadsOnly(s.Table) {
				destinations[s] = append(destinations[s], d)
			}
		}
	}
	for _, s := range slices.SortedFunc(maps.Keys(destinations), Sweep.compare) {
		if err := s.log(l, destinations[s], nil); err != nil {
			return err
		}
	}
	return nil
}

func (s Sweep) compare(other Sweep) int {
	return cmp.Or(cmp.Compare(s.Table, other.Table), cmp.Compare(s.Flags, other.Flags))
}

// destinationFor returns a destination for some peers of one share, which must be in no other.
func (g GroupWriter) destinationFor(peers []string) *destination {
	l := g.log
	d := l.newDestination("group of "+peers[0], l.plan.shareOf[peers[0]], peers)
	l.destinations = append(l.destinations, d)
	return d
}

// log names each row once, since the remote adds up the numbers of equal rows. Pending restatements therefore wait until Close.
func (s Sweep) log(l *LogWriter, to []*destination, ranges *summary.Ranges) error {
	var readers []*destination
	var views []*View
	for _, d := range to {
		l.advance()
		if err := d.append(&change.Change{Op: change.BeginSweep, Flags: s.Flags, Table: s.Table}); err != nil {
			return err
		}
		if v := d.share.View(s.Table); v != nil {
			readers, views = append(readers, d), append(views, v)
		}
	}
	err := countRows(views, ranges, func(at int, row change.Row, count int64) error {
		return readers[at].appendPresent(views[at], row, count)
	})
	if err != nil {
		return err
	}
	for _, d := range to {
		l.advance()
		if err := d.append(&change.Change{Op: change.EndSweep, Table: s.Table}); err != nil {
			return err
		}
	}
	return nil
}

// appendPresent logs that a view has so many copies of a row.
func (d *destination) appendPresent(v *View, row change.Row, count int64) error {
	b := &d.log.entries
	b.first = change.Change{Op: change.Restate, Table: v.Table.ID, Old: b.setIdentity(v, row), New: row, Count: count}
	d.log.advance()
	return d.append(&b.first)
}
