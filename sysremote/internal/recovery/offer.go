package recovery

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/summary"
)

// sendOffer sends a restored consolidated site what this remote has of its lost log, and then the work that is not settled.
// Its changes are discarded until it says to resume, as it restates their rows once it has merged these.
func (a actor) sendOffer() error {
	tx, p := a.tx, a.peer
	offer, err := a.describeOffer()
	switch {
	case err != nil:
		return err
	case peers.Unreachable(p.Peer) && offer.Tables != nil:
		cause := "it was restored to before a change of this site's share, and this site cannot tell it what that was"
		return &site.StoppedError{Peer: p.Name, Cause: cause, Remedy: peers.ExtractAgain(tx.Catalog(), p.Peer)}
	case peers.Unreachable(p.Peer):
		return tx.Store.Log.DropQueued(p.Name)
	}
	work, err := apply.NewOffer(tx.NewSession(nil), p.Streams, a.seen, a.got.Uploads)
	if err != nil {
		return err
	}
	scan := func(v *route.View, each func(change.Row)) error {
		return work.Scan(v, func(row change.Row) error {
			each(row)
			return nil
		})
	}
	if offer.Scope, err = a.compare(a.got.Summary, scan); err != nil {
		return err
	}
	if err := work.Widen(offer.Scope); err != nil {
		return err
	}
	for _, st := range p.Streams {
		// Where no rows are offered, the changes that the peer has applied leave the log for good. A second restore may lose them.
		if st.Settlement = (store.Settlement{}); st.Recovery.Position == 0 {
			st.Settlement.Settled = a.seen[st.Channel]
		}
	}
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	}
	if err := tx.Store.Log.DropQueued(p.Name); err != nil {
		return err
	}
	return a.logOffer(offer, work)
}

func (a actor) describeOffer() (offer instruction, err error) {
	tx, p, main := a.tx, a.peer, a.peer.Main()
	offer = instruction{Kind: stepOffer, Wary: main.Recovery.Wary, Had: map[string]int64{}, Position: offsets.Vector{}}
	if offer.Partial, err = isPartial(tx, p, a.before); err != nil {
		return offer, err
	}
	for _, st := range p.Streams {
		if offer.Had[st.Channel], err = countRepeated(tx, st); err != nil {
			return offer, err
		}
		st.Recovery.Position = max(st.Recovery.Position, positionOf(st, a.seen[st.Channel]))
		offer.Position[st.Channel] = st.Recovery.Position
	}
	if offer.AsOf = main.Recovery.AsOf; main.Defined > main.LogReceived.Offset {
		offer.Tables = outlinesOf(tx.Catalog())
	}
	if !p.Upgraded {
		// The first release cannot be told which rows have only left the share, as they may have in a sweep.
		offer.Wary = offer.Wary || p.Any(func(st *store.StreamState) bool { return st.Swept > st.LogReceived.Offset })
		return offer, nil
	}
	offer.Origins, err = tx.Store.Origins.All(p.Name)
	return offer, err
}

// positionOf returns how far a stream that stands at the fork has had the peer's lost log, or 0 if it has had none of it.
// seen is how far the peer has applied our log since its restore.
func positionOf(st *store.StreamState, seen offsets.Offset) (position offsets.Offset) {
	if st.Recovery.Reached > st.LogReceived.Offset {
		position = st.Recovery.Reached
	}
	if st.Settlement.Settled > seen {
		// A confirmation is all that a site hears of its own changes. The first release does not say where in its log that is.
		// The fork then has to do, though it is too far on if this site has applied what the peer logged after its restore.
		position = max(position, cmp.Or(st.Settlement.At, st.LogReceived.Offset+1))
	}
	return position
}

func (a actor) logOffer(offer instruction, work *apply.Offer) error {
	tx, p, exact := a.tx, a.peer, offer.Origins != nil
	var views []*route.View
	// A row whose id was picked again gets another with the rows that refer to it, among which none of the remote's must be yet.
	for _, v := range tx.Plan.Share(p.Name).ParentsFirst() {
		channel := tx.Plan.Arrangement(p.Name).ChannelOf(v.Table.ID)
		if exact && offer.Position[channel] == 0 {
			continue
		}
		if views = append(views, v); exact {
			if err := a.sendLeft(v, work, p.Open(channel).LogReceived.Offset); err != nil {
				return err
			}
		}
	}
	if err := a.send(offer); err != nil {
		return err
	}
	if err := tx.InSession(p.Name, func(s *apply.Session) error { return work.SendRows(s, views, offer.Scope, exact) }); err != nil {
		return err
	}
	if err := tx.InSession(p.Name, work.SendWork); err != nil {
		return err
	}
	if err := a.sendSalts(exact); err != nil {
		return err
	}
	return a.send(instruction{Kind: stepOffered})
}

const (
	hashSize = 8
	// hashesPerStep bounds the memory for the rows that have left a share.
	hashesPerStep = 1 << 15
)

// sendLeft tells which rows of a table have left the share since the fork, and have not come back.
func (a actor) sendLeft(v *route.View, work *apply.Offer, fork offsets.Offset) error {
	left, id := a.tx.Store.LeftRows, v.Table.ID
	if found, err := left.Any(id); !found {
		return err
	}
	var back []uint64
	err := work.Scan(v, func(row change.Row) (err error) {
		if back = append(back, summary.KeyHash(v.Table.Table, row)); !v.Table.Keyed(row) {
			back = back[:len(back)-1] // An equal row may have left.
		} else if len(back) == hashesPerStep {
			err, back = left.Drop(a.peer.Name, id, back), back[:0]
		}
		return err
	})
	if err == nil {
		err = left.Drop(a.peer.Name, id, back)
	}
	if err != nil {
		return err
	}
	if err := left.Unplace(a.peer.Name, id, fork); err != nil {
		return err
	}
	in := instruction{Kind: stepLeft, Table: id}
	err = left.Each(a.peer.Name, id, fork, func(hash uint64) (err error) {
		if in.Left = binary.BigEndian.AppendUint64(in.Left, hash); len(in.Left) == hashesPerStep*hashSize {
			err, in.Left = a.send(in), nil
		}
		return err
	})
	if err != nil || in.Left == nil {
		return err
	}
	return a.send(in)
}

// placeLeft is due when a recovery ends. Only a backup from then on knows what became of the rows that left in the lost log.
func placeLeft(tx *site.Tx, p *peers.State) error {
	return tx.Store.LeftRows.Place(p.Name, peers.LastApplied(p.Streams)+1)
}

func (a actor) takeLeft() error {
	var hashes []uint64
	for rest := a.got.Left; len(rest) >= hashSize; rest = rest[hashSize:] {
		hashes = append(hashes, binary.BigEndian.Uint64(rest))
	}
	return a.tx.Store.LeftRows.Add(a.peer.Name, a.got.Table, hashes, 0, a.tx.Now())
}

// takeOffer records what the remote has had, for merging its rows and those of the remotes that come after it.
func (a actor) takeOffer() error {
	tx, p, offer := a.tx, a.peer, a.got
	if err := checkOffer(tx, p.Peer, offer.Tables); err != nil {
		return err
	}
	for _, st := range p.Streams {
		r := &st.Recovery
		r.Had, r.Fork, r.Position, r.AsOf = offer.Had[st.Channel], a.seen[st.Channel], offer.Position[st.Channel], offer.AsOf
		if r.Position == 0 && offer.Origins != nil {
			// It has nothing that this site lacks, and sends no rows.
			r.AsOf = 0
			delete(offer.Origins, st.Channel)
		}
	}
	p.Main().Recovery.Wary = offer.Wary
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return err
	}
	if err := tx.Store.RecoveredOrigins.AddAll(p.Name, offer.Origins); err != nil {
		return err
	}
	if err := passLostLog(tx, offer.Position); err != nil {
		return err
	}
	if err := notePartial(tx, p.Name, offer.Partial); err != nil {
		return err
	}
	return tx.Store.Recoveries.Edit(p.Name, func(notes *store.RecoveryNotes) { notes.Scope, notes.Exact = offer.Scope, offer.Origins != nil })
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
