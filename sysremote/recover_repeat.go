package sysremote

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// Writes that wait in a backup's capture table are logged once more after the restore, under a
// tag with the same salt. The peer knows how many they are by the prints of the first changes under each tag.
const (
	printSize  = 4
	printsKept = 1000 * printSize
)

// appendPrints appends a short hash of each change, up to printsKept.
func appendPrints(prints []byte, changes []change.Change) []byte {
	h, head := fnv.New32a(), []byte(nil)
	for i := 0; i < len(changes) && len(prints) < printsKept; i++ {
		c := &changes[i]
		h.Reset()
		head = binary.AppendUvarint(append(head[:0], byte(c.Op)), uint64(c.Table))
		for _, row := range []change.Row{c.Old, c.New} {
			for at, v := range row {
				if content := v.Bytes(); v.Present() {
					head = binary.AppendVarint(binary.AppendUvarint(append(head, byte(v.Kind())), uint64(at)), v.Int()+int64(len(content)))
					_, _ = io.WriteString(h, content[:min(len(content), 1<<10)])
				}
			}
		}
		_, _ = h.Write(head)
		prints = h.Sum(prints)
	}
	return prints
}

// A fork is where one stream of a restored peer's log leaves the one that this site had applied.
type fork struct {
	// seen is how far the peer had applied our log.
	seen offsets.Vector
	// repeated is how many of the next changes were applied before, as they had been captured before the backup.
	repeated int64
}

// forkOf describes the fork at which a stream stands.
func (b *backlog) forkOf(u *store.User) (f fork, err error) {
	var prints []byte
	var tag offsets.Tag
	err = b.preview(u, func(c *cursor) (bool, error) {
		if f.seen == nil {
			f.seen = c.source().Seen
		}
		if commit := c.head.Commit; commit.Offset != 0 && tag == 0 {
			tag = commit.Tag
		} else if commit.Offset != 0 && commit.Tag != tag {
			return false, nil
		}
		prints = appendPrints(prints, c.head.Changes)
		return tag == 0 || len(prints) < printsKept, nil
	})
	if err != nil || tag == 0 {
		return f, err
	}
	earlier, err := b.store.PrintsLike(u.Stream, tag)
	for _, known := range earlier {
		for at := int(f.repeated+1) * printSize; at <= len(prints) && strings.HasPrefix(known, string(prints[:at])); at += printSize {
			f.repeated++
		}
	}
	if f.repeated*printSize == printsKept {
		b.warnf("The backup of %s holds %d or more writes that its agent had not logged. Any beyond those are applied a second time.", b.peer, f.repeated)
	}
	return f, err
}

// keepRepeated keeps the changes that will be passed over, since the last may only be equal to one made after the backup.
func (b *backlog) keepRepeated(u *store.User, left int64) error {
	reason := fmt.Sprintf("%s sent it again after a restore. It had been captured before the backup, and was taken to be applied", b.peer)
	return b.preview(u, func(c *cursor) (bool, error) {
		changes := c.head.Changes[:min(int(left), len(c.head.Changes))]
		left -= int64(len(changes))
		return left > 0, b.keepPassed(changes, reason)
	})
}

// preview calls visit for a stream's next transactions while it returns true, and leaves the stream where it is.
func (b *backlog) preview(u *store.User, visit func(*cursor) (bool, error)) error {
	c := &cursor{User: new(*u), store: b.store, limit: message.Limit(b.options.MaxUnpacked), tables: b.plan.DescribeWide, read: func(int) {}, lenient: true}
	defer c.close()
	for {
		if err := c.peek(); err != nil || c.head == nil {
			return err
		}
		if more, err := visit(c); !more || err != nil {
			return err
		}
		c.advance(0)
	}
}
