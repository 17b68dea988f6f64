package apply

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A keeper is an Applier that makes exceptions of a peer's changes, unless the rows are as those would leave them.
type keeper struct {
	session *Session
	peer    *catalog.Peer
	reason  string
	// mayComeBack is set if another site may have the changes too.
	mayComeBack bool
}

// NewKeeper returns one, for changes that the peer has forgotten. The session has no Log if the peer's database is being replaced.
// mayComeBack says that another site may bring the same changes back, or has done so.
func NewKeeper(s *Session, peer *catalog.Peer, reason string, mayComeBack bool) Applier {
	return keeper{session: s, peer: peer, reason: reason, mayComeBack: mayComeBack}
}

func (k keeper) Apply(changes []change.Change, _ LogPosition) error {
	for i := range changes {
		c, t := &changes[i], k.session.Plan.Table(changes[i].Table)
		if t.Unfit != "" || !identifiesRow(t, c) || c.Op == change.Delete && c.Flags&change.Left != 0 {
			continue
		}
		stored, made, err := findMade(t, c)
		if err == nil && (!made || isCumulative(t, c) && c.Op == change.Update && !k.mayComeBack) {
			err = k.keep(t, c, stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (k keeper) keep(t *route.Table, c *change.Change, stored change.Row) error {
	s := k.session
	e := newException(s, store.Conflict, k.peer.Name, t, c, stored, k.reason)
	if k.peer.Consolidated {
		e.Site = s.siteName()
	}
	// A row that is nowhere else needs a person, as do a count that may be short and all work of a database that is gone.
	// A change with a name is not the peer's own, and the site that made it brings it back.
	counted := isCumulative(t, c)
	if (c.Op == change.Insert && stored == nil || counted && c.Name.Origin == 0 || s.Log == nil) && k.peer.KeepDays == 0 {
		e.Kind = store.Held
	}
	if e.Late, e.ByHand = s.Late, counted && k.mayComeBack; e.ByHand {
		e.Reason += ", and would then count twice" + settleByHand
	}
	return s.keep(e)
}

func (keeper) Commit() error { return nil }

func (k keeper) Close() error { return k.session.Log.Close() }

// findMade returns a change's row, and whether that is as the change would leave it.
func findMade(t *route.Table, c *change.Change) (stored change.Row, made bool, err error) {
	stored, _, err = t.Rows.Find(t.Identity(rowOf(c)[:len(t.Columns)]))
	if c.Op == change.Delete {
		return stored, stored == nil, err
	}
	return stored, stored != nil && t.Keyed(stored) && stored.Matches(c.New[:len(t.Columns)]), err
}

// DropCameBack removes the held exceptions from late messages whose values have since come by another way.
// It reports whether any are left that may. The session needs no Log.
func DropCameBack(s *Session) (left bool, err error) {
	for next := int64(0); ; {
		e, err := s.Store.Exceptions.NextLate(next)
		if e == nil {
			return left, err
		}
		next = e.ID + 1
		t, c, gone := s.changeOf(e)
		if gone != nil || t.Unfit != "" || !identifiesRow(t, c) || isCumulative(t, c) {
			continue
		}
		_, made, err := findMade(t, c)
		if left = left || !made; made && err == nil {
			err = s.Store.Exceptions.Drop(e.ID)
		}
		if err != nil {
			return false, err
		}
	}
}
