package route

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A Log appends changes of one origin to the log, within one database transaction.
// Its commits share one tag.
type Log struct {
	// Leaving lists tables that cannot be read any more, and leave every share in this transaction.
	Leaving []change.TableID
	// Reclaiming is set while the changes that are added are [change.Reclaimed].
	Reclaiming bool

	plan *Plan
	// origin is the peer that the changes came from, and which is not sent them; or "".
	origin string
	tag    offsets.Tag
	end    store.End
	limit  int
	// Each peer is in one audience, so that it gets each transaction in one piece:
	// the origin is in its own, and every other peer in that of its share.
	audiences []*audience
	own       *audience
	opened    []*audience
	blocks    blockWriter
	// uncommitted is set if something was added since the last commit.
	uncommitted bool
	lastCommit  offsets.Offset

	touched []*View
	places  [][2]place
	out     outgoing
}

// Open starts appending at the end of the log. Blocks that hold several commits are
// kept small enough for messages of limit bytes.
func (p *Plan) Open(origin string, limit int, now time.Time) (*Log, error) {
	end, err := p.store.End()
	if err != nil {
		return nil, err
	}
	end.Time = max(end.Time, now.UnixMilli())
	tag, err := p.newTag(origin == "" && end.Capture == 0)
	if err != nil {
		return nil, err
	}
	l := &Log{
		plan: p, origin: origin, tag: tag, end: end, limit: limit,
		audiences: make([]*audience, len(p.shares)), blocks: blockWriter{plan: p},
	}
	if origin != "" {
		l.own = l.newAudience("peer "+origin, p.shareOf[origin], []string{origin})
	}
	if end.Capture != 0 {
		return l, l.resume()
	}
	return l, nil
}

// newTag returns a random one. For a Log that begins on captured changes, its upper half is their salt.
func (p *Plan) newTag(captured bool) (_ offsets.Tag, err error) {
	var random [8]byte
	rand.Read(random[:])
	var salt uint32
	if captured {
		salt, err = p.capture.Salt()
	}
	if salt != 0 {
		binary.BigEndian.PutUint32(random[:], salt)
	}
	return offsets.Tag(binary.BigEndian.Uint64(random[:])), err
}

// resume takes up a transaction that [Log.Pause] left open.
func (l *Log) resume() error {
	waiting, err := l.plan.store.RestateAudiences()
	if err != nil {
		return err
	}
	for _, share := range l.plan.shares {
		a := l.audienceOf(share)
		if a.restating = slices.Contains(waiting, a.name); a.restating {
			l.open(a)
		}
		for _, n := range a.lanes {
			last, err := l.plan.store.Last(store.Stream{Peer: share.peers[0], Channel: n.channel})
			if err != nil {
				return err
			}
			if last.Block != 0 && !last.Committed {
				n.open, n.spilled = true, true
				l.open(a)
			}
		}
	}
	l.uncommitted = true
	return nil
}

// Capture returns how far captured changes had been moved to the log.
func (l *Log) Capture() int64 { return l.end.Capture }

// Mark returns the end of the log.
func (l *Log) Mark() offsets.Mark { return offsets.Mark{Offset: l.end.Offset, Tag: l.tag} }

// LastCommit returns the offset of the last commit that this Log made, or 0.
func (l *Log) LastCommit() offsets.Offset { return l.lastCommit }

// Add logs what has happened to a row: an insert, update or delete with whole rows.
func (l *Log) Add(c *change.Change) error {
	l.step()
	t := l.plan.tables[c.Table]
	if t.up != nil && l.origin != t.up.share.peers[0] {
		if err := l.sendUp(l.audienceOf(t.up.share), t.up, c); err != nil {
			return err
		}
	}
	if t.Timed && t.Routed() {
		if err := l.recordTimes(t, c); err != nil {
			return err
		}
	}
	if err := l.locate(t, c); err != nil {
		return err
	}
	for _, v := range l.touched {
		if err := l.sendDown(v, c); err != nil {
			return err
		}
	}
	for i, a := range t.articles {
		if err := l.track(a, c, l.places[i][0], l.places[i][1]); err != nil {
			return err
		}
	}
	return nil
}

// locate finds the row's places before and after, and the views that they concern.
func (l *Log) locate(t *Table, c *change.Change) error {
	for _, v := range l.touched {
		v.had, v.has = false, false
	}
	l.touched, l.places = l.touched[:0], l.places[:0]
	for _, a := range t.articles {
		before, err := a.place(c.Old)
		if err != nil {
			return err
		}
		after, err := a.place(c.New)
		if err != nil {
			return err
		}
		l.places = append(l.places, [2]place{before, after})
		for _, v := range a.viewers(before) {
			l.touch(v).had = true
		}
		for _, v := range a.viewers(after) {
			l.touch(v).has = true
		}
	}
	return nil
}

func (l *Log) touch(v *View) *View {
	if !v.had && !v.has {
		l.touched = append(l.touched, v)
	}
	return v
}

// recordTimes keeps what LATEST will need to know of this site's values.
func (l *Log) recordTimes(t *Table, c *change.Change) error {
	moved := c.Old == nil || c.New == nil || t.Moved(c.Old, c.New)
	if c.Old != nil && moved {
		if err := l.plan.store.DropWritten(t.RowName(c.Old)); err != nil {
			return err
		}
	}
	for i, v := range c.New {
		id := t.Columns[i].ID
		if c.Time != 0 && (moved || v != c.Old[i]) && l.plan.catalog.Rule(t.ID, id).Method == catalog.ByLatest {
			if err := l.plan.store.SetWritten(t.RowName(c.New), id, c.Time); err != nil {
				return err
			}
		}
	}
	return nil
}

// Tell logs an entry for the origin alone, as it is.
func (l *Log) Tell(c *change.Change) error {
	l.step()
	return l.append(l.own, c)
}

// step moves the offset on, so that no two blocks of a peer end at the same one.
func (l *Log) step() {
	l.end.Offset++
	l.uncommitted = true
}

// Commit ends a transaction. For peers that wait for a restatement it goes on until
// Close, since a row must not be seen without the rows that follow it.
func (l *Log) Commit() error {
	if !l.uncommitted {
		return nil
	}
	l.end.Offset++
	l.uncommitted, l.lastCommit = false, l.end.Offset
	still := l.opened[:0]
	for _, a := range l.opened {
		if a.restating {
			still, l.uncommitted = append(still, a), true
		} else if err := l.commit(a); err != nil {
			return err
		}
	}
	l.opened = still
	return nil
}

// Close restates the rows that wait for it, commits, and stores all. It is called
// when every change made so far has been added, so that the tables and the log agree.
func (l *Log) Close() error {
	if err := l.conclude(); err != nil {
		return err
	}
	return l.Pause(0)
}

func (l *Log) conclude() error {
	for i := 0; i < len(l.opened); i++ {
		if err := l.restateWaiting(l.opened[i]); err != nil {
			return err
		}
	}
	return l.Commit()
}

// Pause stores all, and how far captured changes have been added. A transaction may
// be left open, for the next Log to go on with.
func (l *Log) Pause(capture int64) error {
	for _, v := range l.touched {
		v.had, v.has = false, false
	}
	l.end.Offset++
	for _, a := range append(l.audiences, l.own) {
		if a == nil {
			continue
		}
		l.beat(a)
		for _, n := range a.lanes {
			if err := l.flush(a, n); err != nil {
				return err
			}
		}
	}
	if err := l.blocks.drain(0); err != nil {
		return err
	}
	l.end.Capture = capture
	return l.plan.store.SetEnd(l.end)
}
