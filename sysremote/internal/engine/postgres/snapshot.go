package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A snapshot says which transactions had ended at one moment, by their 64-bit ids.
type snapshot struct {
	// next is the first id after all that had, and running those below it that had not.
	next    uint64
	running []uint64
}

// parseSnapshot reads the text of a pg_snapshot, such as 10:20:10,14.
func parseSnapshot(text string) (snapshot, error) {
	var ids []uint64
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			ids = nil
			break
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return snapshot{}, fmt.Errorf("%s holds %q, which is no snapshot; delete its row, and every table is compared anew",
			stateTable, text)
	}
	return snapshot{next: ids[1], running: ids[2:]}, nil
}

func (s snapshot) sees(id uint64) bool { return id < s.next && !slices.Contains(s.running, id) }

// widen gives a 32-bit id from the server's log its epoch. The server lets no id that
// a slot still needs lie 2^31 away from the present.
func (s snapshot) widen(id uint32) uint64 {
	return uint64(int64(s.next) + int64(int32(id-uint32(s.next))))
}
