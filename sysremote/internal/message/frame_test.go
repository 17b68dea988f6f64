package message

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"testing"

	"example.org/dbremote/offsets"
)

// FuzzReadFrame reads a payload such as only a peer with the key could send.
func FuzzReadFrame(f *testing.F) {
	f.Add(AppendFrame(nil, FrameHead{Place: 9, Time: 5, Seen: offsets.Vector{"main": 4, "bulk": 1 << 40}}, "block"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var frame Frame
		var err error
		if n := allocated(func() { frame, err = ReadFrame(bytes.NewReader(payload), 0) }); n > 8<<20+32*uint64(len(payload)) {
			t.Fatalf("%d bytes allocated for %d", n, len(payload))
		}
		if errors.Is(err, ErrDamaged) || errors.Is(err, io.EOF) && len(payload) == 0 {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		again, err := ReadFrame(bytes.NewReader(AppendFrame(nil, frame.FrameHead, string(frame.Block))), 0)
		if err != nil || again.Place != frame.Place || again.Time != frame.Time || !maps.Equal(again.Seen, frame.Seen) || !bytes.Equal(again.Block, frame.Block) {
			t.Fatalf("%+v is read again as %+v, %v", frame, again, err)
		}
	})
}
