package message

import (
	"encoding/binary"
	"errors"
	"io"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/memory"
)

// frameHeaderSize is a frame's place, its time, and the lengths of its vector and its block.
const frameHeaderSize = 8 + 8 + 2 + 4

// A Frame is one block of the log as one peer gets it.
type Frame struct {
	FrameHead
	Block []byte
	limit Limit
}

// A FrameHead says where and when a block was logged.
type FrameHead struct {
	// Place is the block's last commit. For a piece of a transaction it is an offset
	// below that one's commit, and above every earlier commit.
	Place offsets.Offset
	// Time is in Unix milliseconds.
	Time int64
	// Seen is how far the sender had applied the recipient's log.
	Seen offsets.Vector
}

// FrameSize returns the bytes that a frame takes, with a block of the given size.
func (h FrameHead) FrameSize(block int64) int64 {
	return frameHeaderSize + int64(len(AppendVector(nil, h.Seen))) + block
}

// AppendFrame appends a frame to a payload.
func AppendFrame(payload []byte, h FrameHead, block string) []byte {
	seen := AppendVector(nil, h.Seen)
	payload = binary.BigEndian.AppendUint16(appendInt64s(payload, int64(h.Place), h.Time), uint16(len(seen)))
	payload = binary.BigEndian.AppendUint32(payload, uint32(len(block)))
	memory.MakeRoom(len(block))
	return append(append(payload, seen...), block...)
}

// ReadFrame reads the next frame of a range, whose payloads r gives in order.
// At the end the error is io.EOF.
func ReadFrame(r io.Reader, limit Limit) (f Frame, err error) {
	var head [frameHeaderSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, truncationAsDamage(err)
	}
	f.Place, f.Time = offsets.Offset(binary.BigEndian.Uint64(head[:])), int64(binary.BigEndian.Uint64(head[8:]))
	size := int64(binary.BigEndian.Uint32(head[18:]))
	seen, err := readClaimed(r, int64(binary.BigEndian.Uint16(head[16:])))
	if err != nil {
		return Frame{}, err
	}
	if f.Seen, err = ReadVector(seen); err != nil || size > maxBlock {
		return Frame{}, ErrDamaged
	}
	if allowed := limit.budget(int(size)); !allowed.spend(size) {
		return Frame{}, allowed.err()
	}
	f.limit = limit
	f.Block, err = readClaimed(r, size)
	return f, err
}

// readClaimed reads size bytes into a buffer that grows with what is really there, since the size may be false.
func readClaimed(r io.Reader, size int64) (data []byte, err error) {
	for have := 0; int64(have) < size; have = len(data) {
		room := min(size, max(1<<20, 4*int64(have)))
		if size <= 16*int64(have) {
			room = size // So the last step copies little.
		}
		memory.MakeRoom(int(room))
		data = append(make([]byte, 0, room), data...)
		data = data[:cap(data)]
		if _, err := io.ReadFull(r, data[have:]); errors.Is(err, io.EOF) {
			return nil, ErrDamaged
		} else if err != nil {
			return nil, truncationAsDamage(err)
		}
	}
	return data, nil
}

func truncationAsDamage(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrDamaged
	}
	return err
}
