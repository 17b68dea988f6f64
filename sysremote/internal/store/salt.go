package store

import (
	"encoding/binary"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// A SaltList has the random numbers that were captured with the first changes of one run to counted tables, four bytes each.
// A 0 stands for any that follow.
type SaltList []byte

const saltSize = 4

// MaxSalts is how many a list may have, with its 0.
const MaxSalts = shortChecksums / saltSize

// With returns the list with a change's number, which travels as its time.
func (l SaltList) With(salt int64) SaltList { return binary.BigEndian.AppendUint32(l, uint32(salt)) }

// Valid reports whether a list that a peer has sent can be one.
func (l SaltList) Valid() bool { return len(l)%saltSize == 0 && len(l) <= MaxSalts*saltSize }

// Salts stores such lists: this site's own, and those of which a peer has told it in a recovery. They are pruned as [AppliedTags] are.
type Salts struct{ tags AppliedTags }

// saltStream is where a peer's are kept, or this site's for "". No channel has that name.
func saltStream(peer string) Stream { return Stream{Peer: peer, Channel: "(salts)"} }

// Add records the list of a run, which has logged up to a mark at a time.
func (s Salts) Add(peer string, run offsets.Mark, time int64, list SaltList) error {
	return s.tags.Add(saltStream(peer), AppliedTag{Mark: run, Time: time, Checksums: list})
}

// Like returns the numbers in the lists of a peer's runs that are of the same capture as a tag.
func (s Salts) Like(peer string, tag offsets.Tag) (map[uint32]bool, error) {
	lists, err := s.tags.ChecksumsLike(saltStream(peer), tag)
	salts := map[uint32]bool{}
	for _, list := range lists {
		for salt := range slices.Chunk([]byte(list), saltSize) {
			salts[binary.BigEndian.Uint32(salt)] = true
		}
	}
	return salts, err
}

// EachOwn calls each for this site's runs that have logged past an offset.
func (s Salts) EachOwn(after offsets.Offset, each func(offsets.Tag, SaltList) error) error {
	const query = `SELECT log_offset, tag, prints FROM sysremoteheard
		WHERE user_name = ? AND channel = ? AND log_offset > ? ORDER BY log_offset`
	return s.tags.scan(query, saltStream("").args(change.Int(after)), func(r change.Row) (bool, error) {
		return true, each(offsets.Tag(r[1].Int()), SaltList(r[2].Bytes()))
	})
}
