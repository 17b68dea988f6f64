package backlog

import (
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A MissingError is an edit whose base this site does not have. Its stream waits until the peer has sent that.
type MissingError struct {
	Channel string
	Base    delta.Hash
}

func (e *MissingError) Error() string {
	return "a large value came as an edit of one that this site no longer has, which is asked for"
}

func (e *MissingError) Unwrap() error { return &peers.PostponedError{Reason: e.Error()} }

// An Expander replaces the edits in a peer's changes by their results, so that those are applied as if they had come whole.
// It must be given all changes with large values, in order, and each only once those before it have gone to their applier.
type Expander struct {
	plan    *route.Plan
	store   *store.Store
	tables  message.Tables
	limit   message.Limit
	channel string
	// recent holds the last large values, oldest first, since an applier may not have written them yet.
	recent      []recentValue
	recentBytes int
	// made counts the bytes of the results since the block began.
	made int64
}

// A recentValue is hashed only once an edit has a base of its size.
type recentValue struct {
	content string
	hash    delta.Hash
}

// maxRecentBytes is more than any applier holds back.
const maxRecentBytes = 16 << 20

// NewExpander returns one for the changes on a channel, which are laid out as the tables are.
func NewExpander(tx *site.ControlTx, channel string, tables message.Tables) *Expander {
	return &Expander{plan: tx.Plan, store: tx.Store, tables: tables, limit: message.Limit(tx.Site().Options.MaxUnpacked), channel: channel}
}

func (x *Expander) beginBlock() { x.made = 0 }

// forget drops the values that will be in their tables before the next change is expanded.
func (x *Expander) forget() {
	n := 0
	for ; x.recentBytes > maxRecentBytes; n++ {
		x.recentBytes -= len(x.recent[n].content)
	}
	x.recent = slices.Delete(x.recent, 0, n)
}

// expand gives a [*MissingError] at the first base that is not here.
func (x *Expander) expand(changes []change.Change) error {
	defer x.forget()
	for i := range changes {
		c, identity := &changes[i], changes[i].Old
		if c.Op == change.Insert && i > 0 && changes[i-1].Table == c.Table {
			identity = changes[i-1].Old // It may be the second half of a key change.
		}
		err := x.expandChange(c, identity, func(_ int, base delta.Hash) error { return &MissingError{Channel: x.channel, Base: base} })
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *Expander) expandChange(c *change.Change, identity change.Row, missing func(column int, base delta.Hash) error) error {
	for _, row := range []change.Row{c.Old, c.New} {
		for i := range row {
			e, isEdit := delta.Parse(row[i])
			if !isEdit {
				continue
			}
			base, err := x.find(e, c.Table, identity, i)
			if err == nil && base == "" {
				row[i], err = change.Value{}, missing(i, e.Base)
			} else if err == nil {
				row[i], err = x.apply(e, base)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, v := range c.New {
		if delta.Large(v) && !c.Op.Instructs() {
			x.remember(recentValue{content: v.Bytes()})
		}
	}
	return nil
}

func (x *Expander) apply(e delta.Edit, base string) (change.Value, error) {
	if x.made += int64(e.Size); e.Size > len(base) || e.Changes() {
		if err := x.limit.Allows(x.made-int64(len(base)), len(base)); err != nil {
			return change.Value{}, err
		}
	}
	v, err := e.Apply(base)
	if err != nil {
		return v, message.ErrDamaged
	}
	return v, nil
}

func (x *Expander) remember(v recentValue) {
	x.recent, x.recentBytes = append(x.recent, v), x.recentBytes+len(v.content)
}

// find returns an edit's base, or "". Only the hash says what that is: the row is merely the likeliest place.
func (x *Expander) find(e delta.Edit, table change.TableID, identity change.Row, column int) (string, error) {
	for i := range slices.Backward(x.recent) {
		v := &x.recent[i]
		if len(v.content) == e.BaseSize && v.hash == (delta.Hash{}) {
			v.hash = delta.HashOf(v.content)
		}
		if v.hash == e.Base {
			return v.content, nil
		}
	}
	base, err := x.stored(table, identity, column)
	if err == nil && (len(base) != e.BaseSize || delta.HashOf(base) != e.Base) {
		base, err = x.store.Values.Get(e.Base)
	}
	if base != "" {
		x.remember(recentValue{content: base, hash: e.Base})
	}
	return base, err
}

// stored returns the content of a column in the row with an identity, or "".
func (x *Expander) stored(table change.TableID, identity change.Row, column int) (string, error) {
	t, laidOut := x.plan.Table(table), x.tables(table)
	if t == nil || t.Unfit != "" || laidOut != t.Table && laidOut != t.Wide || column >= len(t.Columns) || identity == nil {
		return "", nil
	}
	identity = identity[:len(t.Columns)]
	unknown := func(i int) bool { return !identity[i].Present() || identity[i].Kind() == change.Edit }
	if !t.Keyed(identity) || slices.ContainsFunc(t.Key, unknown) {
		return "", nil
	}
	row, _, err := t.Rows.Find(t.Identity(identity))
	if row == nil {
		return "", err
	}
	return row[column].Bytes(), err
}

// ExpandLast is for a change whose sender can no longer be asked for a base. It leaves out the values that it cannot make.
// If a new value is among them, it says so in an exception. It reports whether anything is left to apply.
func (x *Expander) ExpandLast(c *change.Change, peer string, now time.Time) (left bool, err error) {
	x.beginBlock()
	defer x.forget()
	t, before := x.tables(c.Table), slices.Clone(c.New)
	if err := x.expandChange(c, c.Old, func(int, delta.Hash) error { return nil }); err != nil {
		return false, err
	}
	var lost []string
	for i, v := range before {
		if v.Present() && !c.New[i].Present() {
			lost = append(lost, t.Columns[i].Name)
		}
	}
	if lost == nil {
		return true, nil
	}
	return c.Op != change.Update || slices.ContainsFunc(c.New, change.Value.Present), x.keepLoss(t, c, lost, peer, now)
}

func (x *Expander) keepLoss(t *catalog.Table, c *change.Change, columns []string, peer string, now time.Time) error {
	return x.store.Exceptions.Add(store.Exception{
		Time: now, Kind: store.Held, Site: peer, Table: t.Name, TableID: t.ID, Op: c.Op,
		Old: store.CellsOf(t, c.Old), New: store.CellsOf(t, c.New),
		Reason: peer + " sent " + strings.Join(columns, ", ") + " as an edit of a value that neither site has any more. " +
			"Check the row, and write the value again",
	})
}
