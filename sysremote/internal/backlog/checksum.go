package backlog

import (
	"encoding/binary"
	"hash/fnv"
	"io"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
	"example.org/dbremote/sysremote/internal/message"
)

// Writes that wait in a backup's capture table are logged once more after the restore, under a similar tag.
// To recognize them, a site keeps a checksum of each change that it applies under a tag.
const (
	ChecksumSize     = 4
	MaxChecksumBytes = 1 << 20
	// hashedBytes is how much of a long value counts, besides its length.
	hashedBytes = 1 << 10
)

// AppendChecksums appends the checksum of each change, up to MaxChecksumBytes in all.
func AppendChecksums(checksums []byte, changes []change.Change, tables message.Tables) []byte {
	var t *catalog.Table
	for i := 0; i < len(changes) && len(checksums) < MaxChecksumBytes; i++ {
		c := &changes[i]
		if c.Old != nil && (t == nil || t.ID != c.Table) {
			t = tables(c.Table)
		}
		checksums = binary.BigEndian.AppendUint32(checksums, Checksum(t, c))
	}
	return checksums
}

// Checksum covers the change's time, which in a counted table is a random number that was captured with it.
// Of an old row it covers the identity, as a restored site logs more of that. The table may be nil if it is unknown.
// It is on the path of every row, so it takes only a few multiplications.
func Checksum(t *catalog.Table, c *change.Change) uint32 {
	sum := mix(uint64(c.Op)<<32|uint64(c.Table), uint64(c.Time))
	if c.Old != nil && t != nil && t.Keyed(c.Old) {
		for _, i := range t.Key {
			sum = mixValue(sum, &c.Old[i])
		}
	} else {
		sum = mixRow(sum, c.Old)
	}
	return uint32(mix(mixRow(sum, c.New), 0) >> 32)
}

func mixRow(sum uint64, row change.Row) uint64 {
	for i := range row {
		if row[i].Present() {
			sum = mixValue(sum+uint64(i), &row[i])
		}
	}
	return sum
}

func mixValue(sum uint64, v *change.Value) uint64 {
	s := v.Bytes()
	if len(s) >= delta.MinSize || v.Kind() == change.Edit {
		// It may come whole once, and as an edit the next time.
		outline := delta.OutlineOf(*v)
		return mix(mix(sum, uint64(outline.Size)<<8+uint64(outline.Kind)), uint64(outline.CRC))
	}
	sum = mix(sum, uint64(v.Int())+uint64(len(s))<<8+uint64(v.Kind())<<56)
	for s = s[:min(len(s), hashedBytes)]; len(s) >= 8; s = s[8:] {
		sum = mix(sum, binary.LittleEndian.Uint64([]byte(s[:8])))
	}
	var rest uint64
	for i := range len(s) {
		rest = rest<<8 | uint64(s[i])
	}
	return mix(sum, rest)
}

func mix(sum, n uint64) uint64 { return (sum ^ sum>>32 ^ n) * 0x9e3779b97f4a7c15 }

// AppendFirstChecksums is [AppendChecksums] as the first release has stored them.
func AppendFirstChecksums(checksums []byte, changes []change.Change) []byte {
	const most = 1000 * ChecksumSize
	h, head := fnv.New32a(), []byte(nil)
	for i := 0; i < len(changes) && len(checksums) < most; i++ {
		c := &changes[i]
		h.Reset()
		head = binary.AppendUvarint(append(head[:0], byte(c.Op)), uint64(c.Table))
		for _, row := range []change.Row{c.Old, c.New} {
			for at, v := range row {
				if content := v.Bytes(); v.Present() {
					head = binary.AppendUvarint(append(head, byte(v.Kind())), uint64(at))
					head = binary.AppendVarint(head, v.Int()+int64(len(content)))
					_, _ = io.WriteString(h, content[:min(len(content), hashedBytes)])
				}
			}
		}
		_, _ = h.Write(head)
		checksums = h.Sum(checksums)
	}
	return checksums
}
