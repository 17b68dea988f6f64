package change

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// An Origin stands for the log in which changes were first entered: one site's, on one channel, in one epoch.
// It is a hash, so that no remote learns what the others are called.
type Origin int64

// OriginOf returns the origin of the changes that a site itself sends a peer. since tells its epoch from all others.
func OriginOf(site, channel string, since int64) Origin {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d", site, channel, since))
	return Origin(binary.BigEndian.Uint64(sum[:]) | 1)
}

// A Name stays with a change through all tiers, so that it counts once, whoever brings it back after a restore.
// The changes of one commit, or of one piece of a long transaction, have the same.
type Name struct {
	Origin Origin
	// Offset is the place in that log.
	Offset int64
}

// Names says how far the changes of each origin are had.
type Names map[Origin]int64

// Has reports whether a change is among them.
func (n Names) Has(name Name) bool { return name.Origin != 0 && name.Offset <= n[name.Origin] }

// PackNamed is [Change.Pack] with the name.
func (c *Change) PackNamed() Row {
	return append(c.Pack(), Int(int64(c.Name.Origin)), Int(c.Name.Offset))
}

// UnpackNamed reverses [Change.PackNamed].
func UnpackNamed(packed Row) *Change {
	n := len(packed) - 2
	c := Unpack(packed[:n])
	c.Name = Name{Origin: Origin(packed[n].Int()), Offset: packed[n+1].Int()}
	return c
}
