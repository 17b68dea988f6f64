package route

import (
	"errors"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A large value is logged as an edit of one that the peer has. The peer may have replaced that meanwhile, and so may this site
// when an edit of the peer's comes. So each site keeps a large value that it replaces, until the peer has confirmed that.

// An editor is what a LogWriter remembers for making edits.
type editor struct {
	// made holds those of the change that is being routed, by column, for all its destinations.
	made map[int]*columnEdit
	// theirs names the values that the origin has, in rows that are to be restated to it.
	theirs map[cell]delta.Hash
}

// A cell is one column of one row at one peer.
type cell struct {
	peer, row string
	column    int
}

// maxTheirs bounds the memory for them. Further rows are restated whole.
const maxTheirs = 4096

// A columnEdit is what a change does to one large value. Each form is absent until it is needed.
type columnEdit struct {
	hash         delta.Hash
	old, updated change.Value
}

// takesEdits reports whether a view's peers read edits, and could ask for a base that they lack.
func (v *View) takesEdits() bool { return v.share.named && v.Target == nil }

// editable reports whether a column may be logged as an edit. Those that name a row may not, so the log is indexed without any base.
func (t *Table) editable(column int) bool {
	return !slices.Contains(t.Key, column) &&
		!slices.ContainsFunc(t.References, func(r *Reference) bool { return slices.Contains(r.Columns, column) }) &&
		!slices.ContainsFunc(t.ReferredBy, func(r *Reference) bool { return slices.Contains(r.Targets, column) })
}

// appendWrite is append for the entries that an update or a delete has become, whose large values it makes edits of the old row's.
func (d *destination) appendWrite(v *View, c *change.Change, entries ...*change.Change) error {
	if slices.ContainsFunc(c.Old, delta.Large) && v.takesEdits() && v.Table.Keyed(c.Old) && (c.New == nil || v.Table.Keyed(c.New)) {
		for _, i := range v.columns {
			if !delta.Large(c.Old[i]) || !v.Table.editable(i) {
				continue
			}
			if err := d.editColumn(v, c, i, entries); err != nil {
				return err
			}
		}
	}
	return d.append(entries...)
}

func (d *destination) editColumn(v *View, c *change.Change, column int, entries []*change.Change) error {
	l, old := d.log, c.Old[column]
	isBase := false
	// While this site recovers, its remotes may have other values than it has.
	for i := 0; i < len(entries) && !l.Recovering && !l.plan.catalog.Restored; i++ {
		e := entries[i]
		if e.Old != nil && e.Old[column].Present() {
			e.Old, isBase = withValue(e.Old, column, l.edits.of(column, old).same(old)), true
		}
		if e.New != nil && delta.Large(e.New[column]) {
			e.New = withValue(e.New, column, l.edits.of(column, old).to(old, e.New[column]))
			isBase = isBase || e.New[column].Kind() == change.Edit
		}
	}
	if replaced := c.New == nil || c.New[column] != old; !isBase && !replaced {
		return nil
	}
	use := d.use(c.Table, l.edits.of(column, old).hash, store.OurBase)
	if !isBase {
		use.Purpose = store.TheirBase
	}
	if use.Peers = d.peersFor(v, isBase); len(use.Peers) == 0 {
		return nil
	}
	return l.plan.store.Values.Keep(use, old.Bytes())
}

// peersFor returns those that get a view's entries by this destination: all, or only those that may write it.
func (d *destination) peersFor(v *View, all bool) (peers []string) {
	wanted := func(s *Share) bool { return all || s.upward || !s.View(v.Table.ID).ReadOnly() }
	if v.audience != nil && d == d.log.audiences[v.audience.index] {
		for _, share := range v.audience.shares {
			if wanted(share) {
				peers = append(peers, share.peersBut(d.log.origin)...)
			}
		}
	} else if wanted(d.share) {
		peers = d.peers
	}
	return peers
}

func (d *destination) use(table change.TableID, hash delta.Hash, purpose store.Purpose) store.Use {
	return store.Use{Hash: hash, Purpose: purpose, Peers: d.peers, Channel: d.channelOf(table).name, Offset: d.log.end.Offset}
}

// withValue copies the row, which may be the caller's.
func withValue(row change.Row, column int, v change.Value) change.Row {
	row = slices.Clone(row)
	row[column] = v
	return row
}

func (e *editor) of(column int, old change.Value) *columnEdit {
	if e.made[column] == nil {
		if e.made == nil {
			e.made = map[int]*columnEdit{}
		}
		e.made[column] = &columnEdit{hash: delta.HashOf(old.Bytes())}
	}
	return e.made[column]
}

func (e *columnEdit) same(old change.Value) change.Value {
	if !e.old.Present() {
		e.old = delta.Same(old, e.hash)
	}
	return e.old
}

// to returns an edit that makes the updated value, or else that value.
func (e *columnEdit) to(old, updated change.Value) change.Value {
	if !e.updated.Present() {
		edit, saves := delta.Make(old.Bytes(), e.hash, updated)
		if e.updated = updated; saves {
			e.updated = edit
		}
	}
	return e.updated
}

// KeepTheirs keeps the large values that the origin has written to a row, and this site has not stored as they are. The
// origin's next edits start from them. If it will still have them when the row is restated, that starts from them too.
func (o OriginLog) KeepTheirs(t *Table, written, stored change.Row, stillTheirs bool) error {
	l, d := o.log, o.log.toOrigin
	if v := d.share.View(t.ID); v == nil || !v.takesEdits() || v.UploadOnly() {
		return nil
	}
	for i, value := range written[:min(len(written), len(t.Columns))] {
		if !delta.Large(value) || !t.editable(i) || stored != nil && stored[i] == value {
			continue
		}
		hash := delta.HashOf(value.Bytes())
		// The restatement or the answer comes after all that is logged so far.
		use := d.use(t.ID, hash, store.TheirBase)
		use.Offset++
		if err := l.plan.store.Values.Keep(use, value.Bytes()); err != nil {
			return err
		}
		if stored != nil && t.Keyed(stored) {
			l.edits.noteTheirs(cell{peer: l.origin, row: t.exactName(stored), column: i}, hash, stillTheirs)
		}
	}
	return nil
}

func (e *editor) noteTheirs(at cell, hash delta.Hash, stillTheirs bool) {
	if e.theirs == nil {
		e.theirs = map[cell]delta.Hash{}
	}
	if delete(e.theirs, at); stillTheirs && len(e.theirs) < maxTheirs {
		e.theirs[at] = hash
	}
}

func (d *destination) appendRestatement(c *change.Change) error {
	if err := d.editRestatement(c); err != nil {
		return err
	}
	return d.append(c)
}

// editRestatement makes edits of the values that [OriginLog.KeepTheirs] was told of.
func (d *destination) editRestatement(c *change.Change) error {
	l := d.log
	if len(l.edits.theirs) == 0 || d != l.toOrigin || !slices.ContainsFunc(c.New, delta.Large) {
		return nil
	}
	row := l.plan.tables[c.Table].exactName(c.New)
	for i, value := range c.New {
		at := cell{peer: l.origin, row: row, column: i}
		hash, known := l.edits.theirs[at]
		if delete(l.edits.theirs, at); !known || !delta.Large(value) {
			continue
		}
		base, err := l.plan.store.Values.Get(hash)
		if err != nil {
			return err
		}
		if edit, saves := delta.Make(base, hash, value); saves && base != "" {
			c.New = withValue(c.New, i, edit)
			if err := l.plan.store.Values.Note(d.use(c.Table, hash, store.OurBase)); err != nil {
				return err
			}
		}
	}
	return nil
}

var errBaseLost = errors.New("the log is incomplete, as rows of sysremotevalue were deleted: restore the database")

// ExpandLogged replaces the edits in an entry of this site's log by their results.
func (p *Plan) ExpandLogged(c *change.Change) error {
	var last delta.Hash
	var base string
	for _, row := range []change.Row{c.Old, c.New} {
		for i := range row {
			e, isEdit := delta.Parse(row[i])
			if !isEdit {
				continue
			}
			var err error
			if e.Base != last {
				if base, err = p.store.Values.Get(e.Base); err != nil {
					return err
				}
			}
			if last = e.Base; base == "" {
				return errBaseLost
			}
			if row[i], err = e.Apply(base); err != nil {
				return err
			}
		}
	}
	return nil
}

// ExpandBlock returns a block of this site's log in a form that needs no base. Its commits have the tag.
func (p *Plan) ExpandBlock(encoded string, tag offsets.Tag) ([]byte, error) {
	var block message.Block
	if err := block.Decode([]byte(encoded), p.Describe, true); err != nil || !block.HasLarge {
		return []byte(encoded), err
	}
	var whole message.Builder
	for _, tx := range block.Transactions {
		for i := range tx.Changes {
			if c := &tx.Changes[i]; p.tables[c.Table] != nil || c.Op.Instructs() {
				if err := p.ExpandLogged(c); err != nil {
					return nil, err
				}
				whole.Add(c)
			}
		}
		if tx.Commit.Offset != 0 {
			whole.Commit(tx.Commit.Offset, tx.Time, 0)
		}
	}
	return whole.Take().Encode(tag, p.Describe), nil
}
