package apply

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A keeper is an Applier that makes exceptions of a peer's changes, unless the rows are as those would leave them.
type keeper struct {
	session *Session
	peer    *catalog.Peer
}

// NewKeeper returns one, for changes that the peer has forgotten, and that may have come back by another way.
func NewKeeper(s *Session, peer *catalog.Peer) Applier { return keeper{session: s, peer: peer} }

func (k keeper) Apply(changes []change.Change, _ LogPosition) error {
	for i := range changes {
		c, t := &changes[i], k.session.Plan.Table(changes[i].Table)
		if t.Unfit != "" || !identifiesRow(t, c) || c.Op == change.Delete && c.Flags&change.Left != 0 {
			continue
		}
		stored, _, err := t.Rows.Find(t.Identity(rowOf(c)[:len(t.Columns)]))
		if err != nil {
			return err
		}
		if c.Op == change.Delete && stored == nil || c.Op != change.Delete && stored != nil && t.Keyed(stored) && stored.Matches(c.New[:len(t.Columns)]) {
			continue
		}
		// A row that is nowhere else needs a person.
		kind := store.Conflict
		if c.Op == change.Insert && stored == nil && k.peer.KeepDays == 0 {
			kind = store.Held
		}
		reason := k.peer.Name + " sent this before it was restored, and has forgotten it. Check that it has not come back by another way"
		if err := k.session.addException(kind, k.session.siteName(), t, c, stored, reason); err != nil {
			return err
		}
	}
	return nil
}

func (keeper) Commit() error { return nil }

func (k keeper) Close() error { return k.session.Log.Close() }
