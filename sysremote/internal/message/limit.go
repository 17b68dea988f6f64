package message

import (
	"fmt"
	"math"
)

// A Limit is the most memory, in bytes, that one block from a peer may take when it is unpacked.
// Zero means 256 MiB, or 16 times the block's packed size if that is more: a large value
// passes if the peer has really sent about that much.
type Limit int64

const (
	defaultLimit     = 256 << 20
	defaultExpansion = 16
	// noLimit is for the blocks of the site's own log.
	noLimit Limit = math.MaxInt64
)

// A TooLargeError is a block that needs more memory than the [Limit] allows.
type TooLargeError struct {
	// Needed is a lower bound, since unpacking stops at the limit.
	Needed, Allowed int64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("it unpacks to at least %d bytes, and max_unpacked allows %d", e.Needed, e.Allowed)
}

// A budget counts what is allocated for one block.
type budget struct{ spent, allowed int64 }

func (l Limit) budget(packed int) *budget {
	if l == 0 {
		return &budget{allowed: max(defaultLimit, defaultExpansion*int64(packed))}
	}
	return &budget{allowed: int64(l)}
}

// Allows returns a [*TooLargeError] unless so many bytes may be made from some that are really here.
func (l Limit) Allows(made int64, from int) error {
	memory := l.budget(from)
	memory.spend(made)
	return memory.err()
}

// spend reports whether so many more bytes may be allocated.
func (b *budget) spend(bytes int64) bool {
	b.spent += bytes
	return b.spent <= b.allowed
}

// err returns a [*TooLargeError] once spend has refused.
func (b *budget) err() error {
	if b.spent > b.allowed {
		return &TooLargeError{Needed: b.spent, Allowed: b.allowed}
	}
	return nil
}

// parsedJSONSize estimates the memory that parsing takes. Three bytes in a list can become a whole struct.
func parsedJSONSize(text string) int64 {
	const elementSize = 256
	size, quoted := int64(len(text)), false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			size += elementSize
		}
	}
	return size
}
