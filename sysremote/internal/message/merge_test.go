package message

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.org/dbremote/sysremote/internal/change"
)

func TestSegmentsMergeToTheirBlock(t *testing.T) {
	var b Block
	rapid.Check(t, func(t *rapid.T) {
		block := blocks.Draw(t, "block")
		builders := make([]Builder, 3)
		for _, tx := range block {
			concerned := map[int]bool{0: true}
			for i := range tx.Changes {
				segment := rapid.IntRange(0, len(builders)-1).Draw(t, "segment")
				builders[segment].Rank(int64(i))
				builders[segment].Add(&tx.Changes[i])
				concerned[segment] = true
			}
			for segment := range concerned {
				if tx.Commit.Offset != 0 {
					builders[segment].Commit(tx.Commit.Offset, tx.Time, 0)
				}
			}
		}
		var encoded []byte
		for i := range builders {
			encoded = append(encoded, builders[i].Take().Encode(block[0].Commit.Tag, known)...)
		}
		holds(t, &b, encoded, known, false, block)
	})
}

func TestSegmentsThatMakeNoBlockAreDamage(t *testing.T) {
	row := change.Row{change.Int(1), change.Float(1), change.String("a")}
	whole, piece, otherTag := inserts(1, row), inserts(1, row), inserts(1, row)
	piece[0].Commit.Offset, otherTag[0].Commit.Tag = 0, 6
	segment := encode(whole, known)
	for name, encoded := range map[string][]byte{
		"a piece beside a commit": slices.Concat(segment, encode(piece, known)),
		"two tags":                slices.Concat(segment, encode(otherTag, known)),
		"cut off":                 slices.Concat(segment, segment[:len(segment)-1]),
		"too many":                bytes.Repeat(segment, MaxSegments+1),
	} {
		if err := new(Block).Decode(encoded, known, false); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
