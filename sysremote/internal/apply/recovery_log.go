package apply

import (
	"cmp"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A loggedChange is an entry of this site's log.
type loggedChange struct {
	*change.Change
	table *route.Table
	// place is the offset of its commit, or of its block if the transaction goes on.
	place offsets.Offset
}

// writesRow reports whether it is an insert, update or delete of a known row, in a table that the site has.
func (c loggedChange) writesRow() bool {
	return c.table != nil && isWrite(c.Change) && identifiesRow(c.table, c.Change)
}

// nameUnder returns its name. own is the origin of the log's own changes.
func (c loggedChange) nameUnder(own change.Origin) change.Name {
	return cmp.Or(c.Name, change.Name{Origin: own, Offset: int64(c.place)})
}

// eachLogged calls each for the entries of a stream's log after a commit, in order. Their table is nil if this site has no such.
func eachLogged(s *Session, stream store.Stream, after offsets.Offset, each func(loggedChange) error) error {
	var block message.Block
	return s.Store.Log.Queue(stream, after, func(e store.Entry) (bool, error) {
		encoded, err := s.Store.Log.Block(e)
		if err == nil {
			err = block.Decode(memory.Bytes(encoded), s.Plan.Describe, true)
		}
		for _, tx := range block.Transactions {
			place := cmp.Or(tx.Commit.Offset, e.Mark.Offset)
			for i := 0; place > after && err == nil && i < len(tx.Changes); i++ {
				c := &tx.Changes[i]
				if block.HasLarge {
					err = s.Plan.ExpandLogged(c)
				}
				if err == nil {
					err = each(loggedChange{Change: c, table: s.Plan.Table(c.Table), place: place})
				}
			}
		}
		return true, err
	})
}

// eachFormer calls each for the writes that this site has of a lost log, and that a remote with more of that log may lack.
func eachFormer(s *Session, each func(loggedChange) error) error {
	former, err := s.Store.Recoveries.Get(store.Former)
	for channel, own := range former.Origins {
		if err != nil {
			break
		}
		err = eachLogged(s, store.Stream{Peer: store.Former, Channel: channel}, former.After[channel], func(c loggedChange) error {
			if !c.writesRow() {
				return nil
			}
			c.Name = c.nameUnder(own)
			return each(c)
		})
	}
	return err
}

// EachTouched calls each for the rows of a peer's share on which its log has an entry, as the peer would have them.
// The row is nil where the entry is on the whole table. With former, it includes what this site has of a lost log.
func EachTouched(s *Session, streams []*store.StreamState, former bool, each func(*route.View, change.Row)) error {
	share := s.Plan.Share(streams[0].Peer)
	visit := func(c loggedChange) error {
		switch v := share.View(c.Table); {
		case v == nil:
		case c.Op == change.BeginSweep:
			each(v, nil)
		case c.Op <= change.Restate && identifiesRow(c.table, c.Change):
			for _, row := range rowsOf(c.table, c.Change) {
				each(v, v.Project(row))
			}
		}
		return nil
	}
	for _, st := range streams {
		if err := eachLogged(s, st.Stream, st.Recovery.Fork, visit); err != nil {
			return err
		}
	}
	if !former {
		return nil
	}
	return eachFormer(s, visit)
}
