package message

import (
	"reflect"
	"testing"

	"example.org/dbremote/offsets"
)

var storedSpans = []Span{
	{From: 100, To: offsets.Mark{Offset: 300, Tag: 1 << 63}},
	{From: 900, To: offsets.Mark{Offset: 1 << 40, Tag: 7}, PartSize: 49_000, Parts: []PartRun{{End: 50}, {Start: 51, End: 1000}}},
}

func TestStoredSpansAreCutShortToFitAndNeverOverstated(t *testing.T) {
	var got []Span
	for limit := -1; limit < 80; limit++ {
		text := EncodeStored(storedSpans, limit)
		if got = DecodeStored(text); len(text) > max(limit, 0) {
			t.Fatalf("%d bytes under a limit of %d", len(text), limit)
		}
		for i, span := range got {
			want := storedSpans[i]
			if want.Parts = append([]PartRun(nil), want.Parts[:len(span.Parts)]...); !reflect.DeepEqual(span, want) {
				t.Fatalf("under a limit of %d, got %v, want %v", limit, span, want)
			}
		}
	}
	if !reflect.DeepEqual(got, storedSpans) {
		t.Errorf("got %v", got)
	}
}

func FuzzDecodeStored(f *testing.F) {
	f.Add(EncodeStored(storedSpans, MaxStored))
	f.Add("////////////AQ")
	f.Fuzz(func(t *testing.T, text string) {
		for _, span := range DecodeStored(text) {
			ordered, end := span.From >= 0 && span.To.Offset >= span.From && span.PartSize >= 0, int64(0)
			for _, run := range span.Parts {
				ordered, end = ordered && end <= run.Start && run.Start <= run.End, run.End
			}
			if !ordered {
				t.Fatalf("got %v", span)
			}
		}
	})
}
