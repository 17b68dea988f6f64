package message

import (
	"encoding/base64"
	"encoding/binary"
	"math"

	"example.org/dbremote/offsets"
)

// MaxStored is the most bytes that [EncodeStored] returns.
const MaxStored = 64 << 10

// A Span is a stretch of a peer's log that is stored, wholly or in part, and so need not be sent again.
type Span struct {
	From offsets.Offset
	To   offsets.Mark
	// PartSize is 0 if all of it is stored. Otherwise it is one range that was cut at this size, of which Parts are stored.
	PartSize int64
	Parts    []PartRun
}

// A PartRun is the parts from Start up to End, without that.
type PartRun struct{ Start, End int64 }

// PartBytes returns about how many bytes the stored parts have.
func (s Span) PartBytes() (bytes int64) {
	for _, run := range s.Parts {
		bytes += (run.End - run.Start) * s.PartSize
	}
	return bytes
}

// EncodeStored describes spans, which are ordered by From, in at most limit bytes. It leaves out the last if they do not fit.
func EncodeStored(spans []Span, limit int) string {
	room := base64.RawStdEncoding.DecodedLen(min(max(limit, 0), MaxStored))
	var all []byte
	var from offsets.Offset
	for _, span := range spans {
		b := binary.AppendUvarint(binary.AppendUvarint(all, uint64(span.From-from)), uint64(span.To.Offset-span.From))
		b = binary.AppendUvarint(appendInt64s(b, int64(span.To.Tag)), uint64(span.PartSize))
		if span.PartSize > 0 {
			const lengthSize = 3
			b = appendSection(b, encodeRuns(span.Parts, room-len(b)-lengthSize))
		}
		if len(b) > room {
			break
		}
		all, from = b, span.From
	}
	return base64.RawStdEncoding.EncodeToString(all)
}

func encodeRuns(runs []PartRun, room int) (all []byte) {
	var end int64
	for _, run := range runs {
		b := binary.AppendUvarint(binary.AppendUvarint(all, uint64(run.Start-end)), uint64(run.End-run.Start))
		if len(b) > room {
			break
		}
		all, end = b, run.End
	}
	return all
}

// DecodeStored reverses [EncodeStored]. Text that cannot be read gives no spans, so that all is sent again.
func DecodeStored(text string) (spans []Span) {
	data, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil || len(text) > MaxStored {
		return nil
	}
	c := &byteReader{rest: data}
	// after reads a number that is counted from an earlier one.
	after := func(r *byteReader, earlier int64) int64 {
		step := r.uvarint()
		c.failed = c.failed || r.failed || step > uint64(math.MaxInt64-earlier)
		return earlier + int64(step)
	}
	for from := int64(0); len(c.rest) > 0 && !c.failed; {
		from = after(c, from)
		span := Span{From: offsets.Offset(from), To: offsets.Mark{Offset: offsets.Offset(after(c, from)), Tag: offsets.Tag(c.uint64())}}
		if span.PartSize = after(c, 0); span.PartSize > 0 {
			runs := c.section()
			for end := int64(0); len(runs.rest) > 0 && !c.failed; {
				start := after(&runs, end)
				end = after(&runs, start)
				span.Parts = append(span.Parts, PartRun{Start: start, End: end})
			}
		}
		spans = append(spans, span)
	}
	if c.failed {
		return nil
	}
	return spans
}
