package message

import (
	"encoding/binary"
	"errors"
	"io"

	"example.org/dbremote/offsets"
)

// frameHead is a frame's place, its time, and the lengths of its vector and its block.
const frameHead = 8 + 8 + 2 + 4

// A Frame is one block of the log as one peer gets it.
type Frame struct {
	Origin
	Block []byte
	limit Limit
}

// An Origin says where and when a block was logged.
type Origin struct {
	// Place is the block's last commit. For a piece of a transaction it is an offset
	// below that one's commit, and above every earlier commit.
	Place offsets.Offset
	// Time is in Unix milliseconds.
	Time int64
	// Seen is how far the sender had applied the recipient's log.
	Seen offsets.Vector
}

// FrameSize returns the bytes that a frame takes, with a block of the given size.
func (o Origin) FrameSize(block int64) int64 {
	return frameHead + int64(len(AppendVector(nil, o.Seen))) + block
}

// AppendFrame appends a frame to a payload.
func AppendFrame(payload []byte, o Origin, block string) []byte {
	seen := AppendVector(nil, o.Seen)
	payload = binary.BigEndian.AppendUint16(appendWords(payload, int64(o.Place), o.Time), uint16(len(seen)))
	payload = binary.BigEndian.AppendUint32(payload, uint32(len(block)))
	return append(append(payload, seen...), block...)
}

// ReadFrame reads the next frame of a range, whose payloads r gives in order.
// At the end the error is io.EOF.
func ReadFrame(r io.Reader, limit Limit) (f Frame, err error) {
	var head [frameHead]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, cutShort(err)
	}
	f.Place, f.Time = offsets.Offset(binary.BigEndian.Uint64(head[:])), int64(binary.BigEndian.Uint64(head[8:]))
	seen, size := make([]byte, binary.BigEndian.Uint16(head[16:])), int64(binary.BigEndian.Uint32(head[18:]))
	if _, err := io.ReadFull(r, seen); errors.Is(err, io.EOF) {
		return Frame{}, ErrDamaged
	} else if err != nil {
		return Frame{}, cutShort(err)
	}
	if f.Seen, err = ReadVector(seen); err != nil {
		return Frame{}, err
	}
	if size > maxBlock {
		return Frame{}, ErrDamaged
	}
	if memory := limit.budget(int(size)); !memory.spend(size) {
		return Frame{}, memory.err()
	}
	// The buffer grows with what is really there, not with what the frame claims.
	var block []byte
	for int64(len(block)) < size {
		have := len(block)
		block = append(make([]byte, 0, min(size, max(1<<20, 4*int64(have)))), block...)
		block = block[:cap(block)]
		if _, err := io.ReadFull(r, block[have:]); errors.Is(err, io.EOF) {
			return Frame{}, ErrDamaged
		} else if err != nil {
			return Frame{}, cutShort(err)
		}
	}
	f.Block, f.limit = block, limit
	return f, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrDamaged
	}
	return err
}
