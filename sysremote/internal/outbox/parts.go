package outbox

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

func errLogLost(peer string) error {
	return fmt.Errorf("the log for %s is incomplete, as rows of sysremotelog or sysremotequeue were deleted: "+
		"restore the database, or extract the remote again", peer)
}

// parts cuts the frames of one range of the log into payloads. The same range and size always give the same bytes.
type parts struct {
	stream store.Stream
	// to is the commit that ends the range, time is that commit's, and changes counts those of the range.
	to            offsets.Mark
	time, changes int64
	next          offsets.Part
	// stored are the parts that the peer has.
	stored []message.PartRun
	// The queue has been read up to read, and carry is what has not been taken of that.
	read  offsets.Offset
	carry []byte
	// Of the bytes after those, skip are not to be sent. left counts all that are still to go.
	skip, left int64
}

// nextRange finds the furthest commit up to which the log fits in room, or else the first.
func nextRange(control *store.Store, stream store.Stream, after, upTo offsets.Offset, room int64) (*parts, error) {
	p := &parts{stream: stream, read: after, next: offsets.Part{Count: 1}}
	var size, changes int64
	err := control.Log.Queue(stream, after, func(e store.Entry) (bool, error) {
		if size, changes = size+e.FrameSize(), changes+e.Changes; p.left > 0 && size > room {
			return false, nil
		}
		if e.Committed {
			p.to, p.time, p.left, p.changes = e.Mark, e.Time, size, changes
		}
		return p.to.Offset < upTo, nil
	})
	if err != nil || p.left == 0 {
		return nil, cmp.Or(err, errLogLost(stream.Peer))
	}
	return p, nil
}

// cut sets the size of the parts, which have room for so many bytes. It goes on where an earlier sending broke off,
// unless that had larger parts. Otherwise it completes that cut, of those begun at the peer, which lacks the least.
func (p *parts) cut(room int64, resume offsets.Part, begun []message.Span) {
	count := func(size int64) int64 { return (p.left + size - 1) / size }
	begun = slices.DeleteFunc(begun, func(s message.Span) bool { return s.To != p.to || s.PartSize >= p.left })
	if p.left <= room && len(begun) == 0 {
		return
	}
	size := room
	resumes := resume.Size > 0 && resume.Size <= room && resume.Count == count(resume.Size)
	if resumes {
		size = resume.Size
	} else if len(begun) > 0 {
		size = slices.MaxFunc(begun, func(a, b message.Span) int { return cmp.Compare(a.PartBytes(), b.PartBytes()) }).PartSize
	}
	p.next = offsets.Part{Count: count(size), Size: size}
	if i := slices.IndexFunc(begun, func(s message.Span) bool { return s.PartSize == size }); i >= 0 {
		p.stored = begun[i].Parts
	}
	if resumes {
		p.skipTo(resume.Number)
	}
}

// skipStored passes over the next parts if the peer has them, and reports whether any is left.
func (p *parts) skipStored() (more bool) {
	for ; len(p.stored) > 0 && p.stored[0].Start <= p.next.Number; p.stored = p.stored[1:] {
		if end := p.stored[0].End; end >= p.next.Count {
			return false
		} else if end > p.next.Number {
			p.skipTo(end)
		}
	}
	return true
}

// skipTo makes a later part the next.
func (p *parts) skipTo(number int64) {
	bytes := (number - p.next.Number) * p.next.Size
	carried := min(bytes, int64(len(p.carry)))
	p.carry, p.skip, p.left, p.next.Number = p.carry[carried:], p.skip+bytes-carried, p.left-bytes, number
}

// take returns the payload of the next part.
func (p *parts) take(control *store.Store) ([]byte, error) {
	size := p.left
	if !p.next.Last() {
		size = p.next.Size
	}
	if int64(len(p.carry)) < size {
		p.carry = append(make([]byte, 0, size), p.carry...)
		err := control.Log.Queue(p.stream, p.read, func(e store.Entry) (bool, error) {
			err := p.load(control, e)
			return int64(len(p.carry)) < size, err
		})
		if err != nil || int64(len(p.carry)) < size {
			return nil, cmp.Or(err, errLogLost(p.stream.Peer))
		}
	}
	payload := p.carry[:size]
	p.carry, p.left = p.carry[size:], p.left-size
	p.next.Number++
	return payload, nil
}

func (p *parts) load(control *store.Store, e store.Entry) error {
	p.read = e.Mark.Offset
	if size := e.FrameSize(); p.skip >= size {
		p.skip -= size
		return nil
	}
	block, err := control.Log.Block(e)
	if err != nil || int64(len(block)) != e.Size {
		return cmp.Or(err, errLogLost(p.stream.Peer))
	}
	p.carry, p.skip = message.AppendFrame(p.carry, e.FrameHead(), block)[p.skip:], 0
	return nil
}
