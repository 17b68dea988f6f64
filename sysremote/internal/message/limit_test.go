package message

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// wide has the one table 1, of 128 columns.
func wide(change.TableID) *catalog.Table {
	t := &catalog.Table{ID: 1, Columns: make([]catalog.Column, 128)}
	for i := range t.Columns {
		t.Columns[i].ID = change.ColumnID(i + 1)
	}
	return t
}

// column lays out a column with the given id, which has no numbers.
func column(id byte, kinds, lengths, content []byte) []byte {
	return appendSection(appendSection(appendSection(appendSection([]byte{id + 1, 0}, kinds), nil), lengths), content)
}

func decodeWithin(limit Limit, block []byte, tables Tables) (bytesAllocated uint64, err error) {
	payload := bytes.NewReader(AppendFrame(nil, FrameHead{}, string(block)))
	return allocated(func() {
		for _, err = range DecodeAhead(payload, tables, limit) {
			break
		}
	}), err
}

func TestWhatASmallBlockClaimsIsBoundedByTheLimit(t *testing.T) {
	const limit, rows, insert = 32 << 20, 100_000, byte(change.Insert) | hasNew
	inserts := func(n int, columns ...byte) []byte {
		ops := append([]byte{tableOp}, bytes.Repeat([]byte{insert}, n)...)
		return compressor.EncodeAll(content(ops, []byte{0}, slices.Concat([]byte{1, 0}, columns, []byte{0})), nil)
	}
	var repeated, groups []byte
	for id := range byte(100) {
		// After the first text, three bytes stand for each further one of 255.
		lengths := append([]byte{0, 0xff, 1}, bytes.Repeat([]byte{0xff, 0xff, 1}, 3999)...)
		repeated = append(repeated, column(id+1, bytes.Repeat([]byte{byte(change.Text)}, 4000), lengths, make([]byte, 255))...)
		groups = append(groups, column(id+1, nil, nil, nil)...)
	}
	groups = bytes.Repeat(slices.Concat([]byte{1, 0}, groups, []byte{0}), 5000)
	definition := []byte(`{"tables":[` + strings.Repeat("{},", 1<<20) + "{}]}")
	blob := column(0, []byte{byte(change.Blob)}, binary.AppendUvarint([]byte{0}, uint64(len(definition))), definition)
	define := content([]byte{tableOp, byte(change.Define) | hasNew}, []byte{0}, slices.Concat([]byte{0, 0}, blob, []byte{0}))

	for name, block := range map[string][]byte{
		"content":          zeros(8000, true),
		"absent values":    inserts(rows),
		"repeated texts":   inserts(4000, repeated...),
		"columns":          compressor.EncodeAll(content(make([]byte, 5000), nil, groups), nil),
		"elements of JSON": compressor.EncodeAll(define, nil),
	} {
		n, err := decodeWithin(limit, block, wide)
		if _, tooLarge := errors.AsType[*TooLargeError](err); !tooLarge || n > 2*limit {
			t.Errorf("%s: a block of %d bytes allocates %d, with the error %v", name, len(block), n, err)
		}
	}
}

func TestAFalseSizeOrWindowWithinTheLimitIsNotAllocated(t *testing.T) {
	const windowAt, sizeAt = 5, 6
	short, window := append(zeros(2, true), make([]byte, 8000)...), zeros(1000, true)
	binary.LittleEndian.PutUint64(short[sizeAt:], 200<<20)
	window[windowAt] = 20 << 3
	for name, block := range map[string][]byte{"size": short, "window": window} {
		if n, err := decodeWithin(0, block, known); !errors.Is(err, ErrDamaged) || n > 8<<20 {
			t.Errorf("%s: %d bytes allocated, error %v", name, n, err)
		}
	}
}

func TestALargeValueTakesItsSizeOnce(t *testing.T) {
	value := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value[:1<<10])
	block := encode(inserts(2, change.Row{change.Borrow(value)}), known)
	if n, err := decodeWithin(21<<20, block, known); err != nil || n > 24<<20 {
		t.Errorf("%d bytes allocated, error %v", n, err)
	}
}

func TestOnlyTheDefaultLimitGrowsWithWhatWasSent(t *testing.T) {
	const packed, unpacked = 100 << 20, 900 << 20
	if !Limit(0).budget(packed).spend(unpacked) || Limit(0).budget(30_000).spend(unpacked) || Limit(defaultLimit).budget(packed).spend(unpacked) {
		t.Error("the wrong block is let through")
	}
}
