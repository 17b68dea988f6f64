package memory

import (
	"bytes"
	"testing"
	"unsafe"
)

func TestEqualHugeValuesShareMemoryWhileOneIsUsed(t *testing.T) {
	var in Interner
	raw := bytes.Repeat([]byte("a"), Huge)
	first, again := in.String(raw), in.String(raw)
	raw[Huge/2] = 'b'
	if other := in.String(raw); unsafe.StringData(first) != unsafe.StringData(again) || other != string(raw) || first == other {
		t.Fatal("only equal values should be one")
	}
	MakeRoom(Huge)
	if in.String(raw); len(in.known) != 1 {
		t.Errorf("%d values are known, though the earlier ones are no longer used", len(in.known))
	}
}
