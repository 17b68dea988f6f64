package route

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A LogWriter appends changes to the log, within one database transaction. Its commits share one tag.
// It has one origin at a time: see [Turns].
type LogWriter struct {
	// Leaving lists tables that cannot be read any more, and leave every share in this transaction.
	Leaving []change.TableID
	// Recovering is set while a restored site takes back rows from a remote. The changes added meanwhile are marked so.
	Recovering bool
	// Name is that of the peer's change which is being applied. Whatever is written meanwhile is passed on under it.
	Name change.Name

	plan *Plan
	// origin is the peer that the changes came from, and which is not sent them; or "".
	origin       string
	tag          offsets.Tag
	end          store.End
	messageLimit int
	// The origin is alone in toOrigin, and every other peer is in destinations, at the index of its share.
	// A share that is in a cohort also gets what is collected for its audiences, each at its index.
	destinations []*destination
	audiences    []*destination
	toOrigin     *destination
	// joined holds the destinations that the present transaction concerns.
	joined []*destination
	// committing holds the cutters of their channels, during a commit.
	committing []*cutter
	blocks     blockWriter
	// inTurns is set if another origin may follow the present one.
	inTurns bool
	// uncommitted is set if something was added since the last commit.
	uncommitted bool
	lastCommit  offsets.Offset
	// removed is set once a row was deleted or got another key.
	removed bool
	// rights is set once the origin's writes are being judged.
	rights *Rights
	// noneUncopied holds the tables with a copy for which no change is kept, so that the store is asked only once.
	noneUncopied map[change.TableID]bool

	// These describe the change that is being routed. They are kept so that routing allocates nothing.
	place   placement
	entries entryBuffer
	edits   editor
}

// Open starts appending at the end of the log. Blocks that hold several commits are
// kept small enough for messages of messageLimit bytes.
func (p *Plan) Open(origin string, messageLimit int, now time.Time) (*LogWriter, error) {
	end, err := p.store.Log.End()
	if err != nil {
		return nil, err
	}
	end.Time = max(end.Time, now.UnixMilli())
	tag, err := p.newTag(origin == "")
	if err != nil {
		return nil, err
	}
	l := &LogWriter{
		plan: p, origin: origin, tag: tag, end: end, messageLimit: messageLimit, blocks: blockWriter{plan: p, tag: tag},
		destinations: make([]*destination, len(p.shares)), audiences: make([]*destination, len(p.audiences())),
		noneUncopied: map[change.TableID]bool{},
	}
	if origin != "" {
		l.toOrigin = newOriginDestination(l)
	}
	if end.Capture != 0 {
		return l, l.resume()
	}
	return l, nil
}

// newTag returns a random tag. If the LogWriter is for captured changes, the upper half is a random number that was
// captured with the first. A backup keeps that number, so a peer can tell when a restored site logs the same changes again.
func (p *Plan) newTag(forCaptured bool) (_ offsets.Tag, err error) {
	var random [8]byte
	rand.Read(random[:])
	var salt uint32
	if forCaptured {
		salt, err = p.capture.Salt()
	}
	if salt != 0 {
		binary.BigEndian.PutUint32(random[:], salt)
	}
	return offsets.Tag(binary.BigEndian.Uint64(random[:])), err
}

// resume takes up a transaction that [LogWriter.Pause] left open.
func (l *LogWriter) resume() error {
	restating, err := l.plan.store.RestateQueue.Audiences()
	if err != nil {
		return err
	}
	for _, share := range l.plan.shares {
		d := l.destinationOf(share)
		if slices.Contains(restating, d.name) {
			if err := d.beginRestating(); err != nil {
				return err
			}
		}
		for _, ch := range d.channels {
			last, err := l.plan.store.Log.Last(store.Stream{Peer: share.peers[0], Channel: ch.name})
			if err != nil {
				return err
			}
			if last.Block != 0 && !last.Committed {
				ch.inTransaction, ch.cutter.cutAtCommit = true, true
				d.join()
			}
		}
	}
	l.uncommitted = true
	return nil
}

// Capture returns how far captured changes had been moved to the log.
func (l *LogWriter) Capture() int64 { return l.end.Capture }

// Mark returns the end of the log.
func (l *LogWriter) Mark() offsets.Mark { return offsets.Mark{Offset: l.end.Offset, Tag: l.tag} }

// LastCommit returns the offset of the last commit that this LogWriter made, or 0.
func (l *LogWriter) LastCommit() offsets.Offset { return l.lastCommit }

// advance moves the offset on, so that no two blocks of a peer end at the same one.
func (l *LogWriter) advance() {
	l.edits.made = nil
	l.end.Offset++
	l.uncommitted = true
}

// Commit ends a transaction. For peers that wait for a restatement it goes on until
// Close, since a row must not be seen without the rows that follow it.
// atomic says that it is exactly one of the application's, which the consolidated site is to apply or hold whole.
func (l *LogWriter) Commit(atomic bool) error {
	if !l.uncommitted {
		return nil
	}
	l.end.Offset++
	l.uncommitted, l.lastCommit = false, l.end.Offset
	still := l.joined[:0]
	for _, d := range l.joined {
		if d.restating {
			still, l.uncommitted = append(still, d), true
		} else {
			d.commit(atomic)
		}
	}
	// A block is cut only once all its segments have the commit.
	for _, c := range l.committing {
		if err := c.committed(); err != nil {
			return err
		}
	}
	l.joined, l.committing = still, l.committing[:0]
	return nil
}

// Close logs the pending restatements, commits, and stores all. Every change
// made so far must have been added, so that the tables and the log agree.
// In a turn it leaves the storing to [Turns.End].
func (l *LogWriter) Close() error {
	if err := l.restateAndCommit(); err != nil || l.inTurns {
		return err
	}
	return l.Pause(0)
}

func (l *LogWriter) restateAndCommit() error {
	for _, d := range l.joined {
		if err := d.logRestatements(); err != nil {
			return err
		}
	}
	return l.Commit(false)
}

// Pause stores all, and how far captured changes have been added. A transaction may
// be left open, for the next LogWriter to go on with.
func (l *LogWriter) Pause(capture int64) error {
	l.place.clear()
	l.end.Offset++
	open := slices.DeleteFunc(append(slices.Clone(l.destinations), l.toOrigin), func(d *destination) bool { return d == nil })
	for _, d := range open {
		d.addHeartbeats()
	}
	for _, d := range slices.Concat(open, l.audiences) {
		if d == nil {
			continue
		}
		if err := d.flush(); err != nil {
			return err
		}
	}
	if err := l.blocks.drain(0); err != nil {
		return err
	}
	if err := l.noteRemoved(); err != nil {
		return err
	}
	if err := l.plan.HoldFailures(l.plan.store.Exceptions, time.UnixMilli(l.end.Time)); err != nil {
		return err
	}
	l.end.Capture = capture
	return l.plan.store.Log.SetEnd(l.end)
}
