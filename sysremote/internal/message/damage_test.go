package message

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/sysremote/internal/change"
)

var compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))

// content lays out a block by hand, before compression.
func content(ops, numbers []byte, groups ...[]byte) []byte {
	return append(appendSection(appendSection(make([]byte, 8), ops), numbers), slices.Concat(groups...)...)
}

func allocated(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestMalformedBlocksAreRefused(t *testing.T) {
	const insert = byte(change.Insert) | hasNew
	null := []byte{2, 0, 1, byte(change.Null), 0, 0, 0} // column 1, with one NULL
	group := func(columns ...[]byte) []byte {
		return slices.Concat([]byte{1, 0}, slices.Concat(columns...), []byte{0})
	}
	one := func(groups ...[]byte) []byte { return content([]byte{tableOp, insert}, []byte{0}, groups...) }
	holds(t, new(Block), compressor.EncodeAll(one(group(null)), nil), known, false,
		[]Transaction{{Changes: []change.Change{{Op: change.Insert, Table: 1, New: change.Row{change.NullValue(), {}, {}}}}}})

	for name, raw := range map[string][]byte{
		"a column twice":           one(group(null, null)),
		"a value too many":         one(group([]byte{2, 0, 2, 1, 1, 0, 0, 0})),
		"a value too few":          one(group([]byte{2, 0, 0, 0, 0, 0})),
		"an unknown kind":          one(group([]byte{2, 0, 1, 7, 0, 0, 0})),
		"too many decimal places":  one(group([]byte{2, 8, 1, decimalKind, 1, 2, 0, 0})),
		"a prefix of nothing":      one(group([]byte{2, 0, 1, byte(change.Text), 0, 2, 4, 4, 0})),
		"a column cut short":       one([]byte{1, 0, 77, 0, 9}),
		"a table id over 32 bits":  one([]byte{0x81, 0x80, 0x80, 0x80, 0x10, 0, 0}),
		"more groups than ops":     one(group(null), group(), group()),
		"no such group":            content([]byte{tableOp, insert}, []byte{1}, group(null)),
		"a change before a table":  content([]byte{insert}, nil, group(null)),
		"an insert without a row":  content([]byte{tableOp, byte(change.Insert)}, []byte{0}, group(null)),
		"an unknown op":            content([]byte{tableOp, 9}, []byte{0}, group()),
		"a definition in a table":  content([]byte{tableOp, byte(change.Define) | hasNew}, []byte{0}, group(null)),
		"a commit that goes back":  content([]byte{0, 0}, []byte{4, 0, 1, 0}),
		"a change after a commit":  content([]byte{0, tableOp, insert}, []byte{2, 0, 0}, group(null)),
		"a number that is no op's": content([]byte{0}, []byte{2, 0, 0}),
		"too many ops":             content(bytes.Repeat([]byte{timeOp}, maxOps+1), make([]byte, maxOps+1)),
	} {
		if err := new(Block).Decode(compressor.EncodeAll(raw, nil), known, false); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAClaimedSizeIsNotAllocated(t *testing.T) {
	gigabyte := []byte{0x28, 0xb5, 0x2f, 0xfd, 0x80, 0, 0, 0, 0, 0x40, 1, 0, 0}
	afterAnother := append(compressor.EncodeAll(content(nil, nil), nil), gigabyte...)
	frame := append(make([]byte, 8), 0xff, 0xff, 0xff, 0xff, 1)
	for name, read := range map[string]func() error{
		"by a block":             func() error { return new(Block).Decode(gigabyte, known, false) },
		"by a second zstd frame": func() error { return new(Block).Decode(afterAnother, known, false) },
		"by a frame":             func() error { _, err := ReadFrame(bytes.NewReader(frame), 0); return err },
	} {
		var err error
		if n := allocated(func() { err = read() }); n > 8<<20 || !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %d bytes allocated, error %v", name, n, err)
		}
	}
}

func TestFramesEndOnlyBetweenFrames(t *testing.T) {
	payload := AppendFrame(nil, goldenHead, "block")
	r := bytes.NewReader(slices.Concat(payload, payload))
	for range 2 {
		if f, err := ReadFrame(r, 0); err != nil || !reflect.DeepEqual(f.FrameHead, goldenHead) || string(f.Block) != "block" {
			t.Fatalf("got %v, %v", f, err)
		}
	}
	if _, err := ReadFrame(r, 0); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
	for n := 1; n < len(payload); n++ {
		if _, err := ReadFrame(bytes.NewReader(payload[:n]), 0); !errors.Is(err, ErrDamaged) {
			t.Errorf("cut to %d bytes: %v", n, err)
		}
	}
}

// FuzzDecode tries its input as a block and, since few changes get past zstd's checksum, as the content of one.
func FuzzDecode(f *testing.F) {
	for _, block := range [][]Transaction{goldenBlock(), inserts(2, change.Row{change.Float(0.5)})} {
		encoded := encode(block, known)
		raw, err := decompress(encoded, nil, noLimit.budget(0))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded, false)
		f.Add(raw, false)
		f.Add(raw, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, lenient bool) {
		var b Block
		if n := allocated(func() { _ = b.Decode(data, known, lenient) }); n > 8<<20+2*maxRatio*uint64(len(data)) {
			t.Fatalf("%d bytes allocated for a block of %d", n, len(data))
		}
		var err error
		encoded := compressor.EncodeAll(data, nil)
		if n := allocated(func() { err = b.Decode(encoded, known, lenient) }); n > 8<<20+1000*uint64(len(data)) {
			t.Fatalf("%d bytes allocated for content of %d", n, len(data))
		}
		if err == nil && !lenient && len(b.Transactions) > 0 {
			holds(t, new(Block), encode(b.Transactions, known), known, false, b.Transactions)
		}
	})
}
