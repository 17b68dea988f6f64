package backlog

import (
	"encoding/binary"
	"hash/fnv"
	"io"

	"example.org/dbremote/sysremote/internal/change"
)

// Writes that wait in a backup's capture table are logged once more after the restore, under a similar tag.
// To recognize them, a site keeps a checksum of each of the first changes that it applies under a tag.
const (
	ChecksumSize     = 4
	MaxChecksumBytes = 1000 * ChecksumSize
)

// AppendChecksums appends the checksum of each change, up to MaxChecksumBytes in all.
func AppendChecksums(checksums []byte, changes []change.Change) []byte {
	h, head := fnv.New32a(), []byte(nil)
	for i := 0; i < len(changes) && len(checksums) < MaxChecksumBytes; i++ {
		c := &changes[i]
		h.Reset()
		head = binary.AppendUvarint(append(head[:0], byte(c.Op)), uint64(c.Table))
		for _, row := range []change.Row{c.Old, c.New} {
			for at, v := range row {
				if content := v.Bytes(); v.Present() {
					head = binary.AppendUvarint(append(head, byte(v.Kind())), uint64(at))
					head = binary.AppendVarint(head, v.Int()+int64(len(content)))
					_, _ = io.WriteString(h, content[:min(len(content), 1<<10)])
				}
			}
		}
		_, _ = h.Write(head)
		checksums = h.Sum(checksums)
	}
	return checksums
}
