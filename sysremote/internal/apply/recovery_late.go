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
	reason  string
}

// NewKeeper returns one, for changes that the peer has forgotten. The session has no Log if the peer's database is being replaced.
func NewKeeper(s *Session, peer *catalog.Peer, reason string) Applier {
	return keeper{session: s, peer: peer, reason: reason}
}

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
		// A row that is nowhere else needs a person, as does all work of a database that is gone.
		kind := store.Conflict
		if (c.Op == change.Insert && stored == nil || k.session.Log == nil) && k.peer.KeepDays == 0 {
			kind = store.Held
		}
		site := k.session.siteName()
		if !k.peer.Consolidated {
			site = k.peer.Name
		}
		if err := k.session.addException(kind, site, t, c, stored, k.reason); err != nil {
			return err
		}
	}
	return nil
}

func (keeper) Commit() error { return nil }

func (k keeper) Close() error { return k.session.Log.Close() }
