package apply

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// repeatRules passes over a remote's changes that this site has already: a restored remote has passed them
// on before, or this site was restored, and has them back within the rows of another source.
type repeatRules struct {
	session *Session
	remote  *remote
	sources *sources
	// known holds how far each origin's changes have come, and last is the entry for the origin that was asked for last.
	known map[change.Origin]*originProgress
	last  *originProgress
	// passed holds, by name, what the changes that were passed over have left of each row at the remote. rows lists them.
	passed *store.SpillMap
	rows   *store.Spool
}

// An originProgress is how far one origin's changes have come, on each stream.
type originProgress struct {
	origin change.Origin
	// relayed has what the remote itself has passed on, and recovered what the sources have had.
	relayed, recovered map[store.Stream]int64
	// furthest is the greatest of them all.
	furthest int64
}

func newRepeatRules(s *Session, r *remote) *repeatRules {
	return &repeatRules{
		session: s, remote: r, sources: newSources(s), known: map[change.Origin]*originProgress{}, last: new(originProgress),
		passed: s.Store.Temp.SpillMap(), rows: s.Store.Temp.Spool(),
	}
}

// mayRepeat reports whether a change needs a closer look. It needs none unless some site was restored.
func (r *repeatRules) mayRepeat(c *change.Change) (_ bool, err error) {
	if origin := c.Name.Origin; origin != r.last.origin {
		if r.known[origin] == nil {
			r.known[origin], err = r.load(origin)
		}
		r.last = r.known[origin]
	}
	return c.Name.Origin != 0 && c.Name.Offset <= r.last.furthest || !r.passed.Empty(), err
}

func (r *repeatRules) load(origin change.Origin) (p *originProgress, err error) {
	p = &originProgress{origin: origin}
	if p.relayed, p.recovered, err = r.session.Store.Origins.Of(origin); err != nil {
		return p, err
	}
	for stream, offset := range p.relayed {
		// What another remote claims to have passed on must not keep out this one's changes.
		if stream.Peer == r.remote.name {
			p.furthest = max(p.furthest, offset)
		}
	}
	for _, offset := range p.recovered {
		p.furthest = max(p.furthest, offset)
	}
	return p, nil
}

// rest returns what is new of a change that mayRepeat was just asked about, or nil.
func (r *repeatRules) rest(t *route.Table, c *change.Change) (*change.Change, error) {
	v := r.remote.share.View(t.ID)
	if v == nil || c.Name.Origin == 0 {
		return c, nil
	}
	if c.Name.Offset <= r.last.relayed[store.Stream{Peer: r.remote.name, Channel: r.remote.channel}] {
		return nil, r.restate(t, c)
	}
	stored, covered, err := r.cover(v, c)
	if err != nil {
		return nil, err
	} else if covered == nil {
		return c, r.settle(t, rowOf(c))
	}
	if err := r.restate(t, c); err != nil {
		return nil, err
	}
	// A source that lacks some columns has not had what was written to those.
	rest := change.Change{Op: change.Update, Table: t.ID, Old: c.Old, New: slices.Clone(c.New), Time: c.Time, Name: c.Name}
	had := slices.Clone(c.New)
	for i := range rest.New {
		if covered.has(i) {
			rest.New[i] = change.Value{}
		} else {
			had[i] = change.Value{}
		}
	}
	if err := r.notePassed(t, c, had); err != nil || !hasValues(rest.New) || stored == nil || !t.Keyed(stored) {
		return nil, err
	}
	if c.Op == change.Insert {
		rest.Old = v.Project(stored)
	} else {
		rest.Old = c.Old.With(t.Identity(stored))
	}
	return &rest, nil
}

// cover returns the row that a change has left here, and what the sources that had the change had of it.
func (r *repeatRules) cover(v *route.View, c *change.Change) (stored change.Row, covered coverage, err error) {
	t := v.Table
	var names []string
	for stream, offset := range r.last.recovered {
		if channel, err := r.sources.channelOf(stream.Peer, t); err != nil {
			return nil, nil, err
		} else if channel == stream.Channel && c.Name.Offset <= offset {
			names = append(names, stream.Peer)
		}
	}
	if names == nil {
		return nil, nil, nil
	}
	rows := rowsOf(t, c)
	row := rows[len(rows)-1]
	if stored, _, err = v.FindForRemote(t.Identity(row)); err != nil {
		return nil, nil, err
	} else if stored != nil {
		row = stored
	}
	covered, err = r.sources.cover(r.sources.setOf(t, names), t, row)
	return slices.Clone(stored), covered, err
}

// restate has the rows restated, as the remote may have been sent its own change back.
func (r *repeatRules) restate(t *route.Table, c *change.Change) error {
	for _, row := range rowsOf(t, c) {
		if err := r.session.toPeer().Restate(t, row, false); err != nil {
			return err
		}
	}
	return nil
}

// notePassed remembers the values that a change has written. If it was held or has lost, the exception went with the lost log.
func (r *repeatRules) notePassed(t *route.Table, c *change.Change, values change.Row) error {
	rows := rowsOf(t, c)
	if !t.Keyed(rows[0]) {
		if err := r.countPassed(t, c.Old, -1); err != nil {
			return err
		}
		return r.countPassed(t, writtenRow(c), +1)
	}
	sofar, _, _, err := getCounted(r.passed, t.RowName(rows[0]))
	if err == nil {
		err = r.passed.Put(t.RowName(rows[0]), "")
	}
	if err != nil || c.Op == change.Delete {
		return err
	}
	if sofar == nil {
		sofar = make(change.Row, len(t.Columns))
	}
	identity := t.Identity(rows[len(rows)-1])
	for i, v := range values {
		if v.Present() && !t.BySum(i) {
			sofar[i] = v
		}
	}
	if err := r.rows.Add(append(change.Row{change.Int(t.ID)}, identity...)); err != nil {
		return err
	}
	return putCounted(r.passed, t.RowName(identity), sofar.With(identity), 0)
}

// countPassed keeps how many rows without a key the remote has added with these values. The row may be nil.
func (r *repeatRules) countPassed(t *route.Table, row change.Row, step int64) error {
	if row == nil || t.Keyed(row) {
		return nil
	}
	_, count, listed, err := getCounted(r.passed, t.RowName(row))
	if err == nil && !listed {
		err = r.rows.Add(append(change.Row{change.Int(t.ID)}, row...))
	}
	if err != nil {
		return err
	}
	return putCounted(r.passed, t.RowName(row), row, max(count+step, 0))
}

// settle keeps what the remote has written to a row, and this site has passed over and does not have.
func (r *repeatRules) settle(t *route.Table, row change.Row) error {
	name := t.RowName(row)
	written, added, found, err := getCounted(r.passed, name)
	if !found {
		return err
	}
	stored, count, err := t.Rows.Find(t.Identity(row))
	if err == nil {
		err = r.passed.Put(name, "")
	}
	if !t.Keyed(row) {
		for ; err == nil && count < added; count++ {
			err = r.keepLost(t, &change.Change{Op: change.Insert, New: written}, nil)
		}
		return err
	}
	if err != nil || stored != nil && stored.Matches(written) {
		return err
	}
	return r.keepLost(t, changeBackTo(t, stored, written), stored)
}

func (r *repeatRules) keepLost(t *route.Table, lost *change.Change, stored change.Row) error {
	reason := fmt.Sprintf("%s wrote this in the time that this site has lost, and it was then held, or replaced by a later write", r.remote.name)
	return r.session.addException(store.Conflict, r.remote.name, t, lost, stored, reason)
}

func (r *repeatRules) close() error {
	err := r.rows.Drain(func(row change.Row) error {
		return r.settle(r.session.Plan.Table(change.TableID(row[0].Int())), row[1:])
	})
	if err != nil {
		return err
	}
	return r.passed.Clear()
}
