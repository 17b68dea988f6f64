package message

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
)

// zeros is a zstd frame that truly unpacks to so many pieces of 128 KiB.
func zeros(pieces int, statesSize bool) []byte {
	const magic, window, withSize = "\x28\xb5\x2f\xfd", 7 << 3, 0xc0
	frame := append([]byte(magic), 0, window)
	if statesSize {
		frame = binary.LittleEndian.AppendUint64(append([]byte(magic), withSize, window), uint64(pieces)<<17)
	}
	return append(append(frame, bytes.Repeat([]byte{2, 0, 0x10, 0}, pieces-1)...), 3, 0, 0x10, 0)
}

func TestABlockThatUnpacksPastTheLimitIsRefusedInLittleMemory(t *testing.T) {
	if raw, err := decompress(zeros(8, true), nil, noLimit.budget(0)); err != nil || len(raw) != 1<<20 {
		t.Fatalf("a small one gives %d bytes, and %v", len(raw), err)
	}
	for statesSize, want := range map[bool]string{true: "the format allows 2147482624", false: "damaged"} {
		block := zeros(1<<14, statesSize)
		var err error
		if n := allocated(func() { _, err = decompress(block, nil, noLimit.budget(0)) }); n > 1<<20 || !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), want) {
			t.Errorf("with its size stated (%v): %d bytes allocated, error %v", statesSize, n, err)
		}
	}
}
