package recovery

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// offerRows sends a restored consolidated site all that this remote has of it, and then the work that it has not confirmed.
// Its changes are discarded until it says to resume, as it sends the whole share once it has merged these rows.
func offerRows(tx *site.Tx, p *peers.State) error {
	main := p.Main()
	offer, seen := step{Kind: stepOffer, AsOf: main.Recovery.AsOf, Had: map[string]int64{}}, offsets.Vector{}
	for _, st := range p.Streams {
		f, err := forkOf(tx, st)
		if err != nil {
			return err
		}
		offer.Had[st.Channel] = f.repeated
		for channel, offset := range f.seen {
			seen[channel] = max(seen[channel], offset)
		}
	}
	// Rows may have left the share since the backup, without being deleted.
	offer.KeepMissing = main.Recovery.KeepMissing || p.Any(func(st *store.StreamState) bool { return st.Swept > st.LogReceived.Offset })
	if main.Defined > main.LogReceived.Offset {
		offer.Tables = outlinesOf(tx.Catalog())
	}
	if main.Recovery.Stage = store.Discarding; peers.Unreachable(p.Peer) && offer.Tables != nil {
		cause := "it was restored to before a change of this site's share, and this site cannot tell it what that was"
		return &site.StoppedError{Peer: p.Name, Cause: cause, Remedy: peers.ExtractAgain(tx.Catalog(), p.Peer)}
	}
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	} else if peers.Unreachable(p.Peer) {
		return tx.Store.Log.DropQueued(p.Name)
	}
	pending, err := tx.NewSession(nil).UnconfirmedChanges(p.Streams, seen)
	if err != nil {
		return err
	}
	if err := tx.Store.Log.DropQueued(p.Name); err != nil {
		return err
	}
	if err := logStep(tx, p, offer); err != nil {
		return err
	}
	if err := tx.InSession(p.Name, pending.SendRows); err != nil {
		return err
	}
	if err := tx.InSession(p.Name, pending.SendWork); err != nil {
		return err
	}
	return logStep(tx, p, step{Kind: stepOffered})
}

// An outline is the ids and names of one table.
type outline struct {
	ID      change.TableID             `json:"id"`
	Name    string                     `json:"name"`
	Columns map[change.ColumnID]string `json:"columns"`
}

// outlinesOf covers the tables that a remote has from above, and the sources of its targets.
func outlinesOf(c *catalog.Catalog) []outline {
	tables := []outline{}
	add := func(t *catalog.Table, fromAbove func(change.ColumnID) bool) {
		o := outline{ID: t.ID, Name: t.Name, Columns: map[change.ColumnID]string{}}
		for _, column := range t.Columns {
			if fromAbove(column.ID) {
				o.Columns[column.ID] = column.Name
			}
		}
		tables = append(tables, o)
	}
	for _, t := range c.Tables {
		if t.Inherited {
			add(t, c.Inherits)
		}
	}
	for _, in := range c.LocalTargets {
		add(in.Source, func(change.ColumnID) bool { return true })
	}
	return tables
}

// checkOffer refuses a remote's rows while they could be mistaken for newer ones, or for those of other tables.
func checkOffer(tx *site.Tx, remote *catalog.Peer, tables []outline) error {
	if parent := tx.Catalog().Parent(); parent != nil && !peers.Unreachable(parent) {
		above, err := peers.Load(tx.ControlTx, parent)
		if err != nil {
			return err
		}
		if InProgress(above) || above.Main().Diverged {
			return &peers.PostponedError{Reason: fmt.Sprintf("this site must first recover with %s, which may have newer rows", parent.Name)}
		}
	}
	var lost []string
	for _, o := range tables {
		t := tx.Plan.DescribeWide(o.ID)
		if t == nil || !catalog.SameName(t.Name, o.Name) && t.Unfit != catalog.Gone {
			lost = append(lost, "the table "+o.Name)
			continue
		}
		for _, id := range slices.Sorted(maps.Keys(o.Columns)) {
			if at := t.Position(id); at < 0 || !catalog.SameName(t.Columns[at].Name, o.Columns[id]) {
				lost = append(lost, fmt.Sprintf("the column %s of %s", o.Columns[id], o.Name))
			}
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return &site.StoppedError{
		Peer: remote.Name, Cause: "it has what this site added or renamed after the backup: " + strings.Join(lost, ", "),
		Remedy: "make those changes to the schema here again, in their order and before any other; every run tries again. Or " +
			peers.ExtractAgain(tx.Catalog(), remote),
	}
}
