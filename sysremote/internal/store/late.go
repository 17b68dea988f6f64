package store

import (
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var lateTable = engine.ControlTable{Name: "sysremotelate", Large: true, Key: inboxTable.Key, Columns: inboxTable.Columns}

// LateMessages stores those that do not continue their sender's log as this site knows it, as a restore has cut it short.
// They wait until the recovery is over, when it is known which of their changes have not come otherwise.
type LateMessages struct{ Inbox }

// Take moves a range here from the inbox.
func (s LateMessages) Take(r Range) error { return s.move(whereRange, r.args()...) }

// TakeAll moves all of a peer's messages here from the inbox, and reports whether there were any.
func (s LateMessages) TakeAll(peer string) (bool, error) {
	const where = " WHERE user_name = ?"
	if found, err := s.exists("SELECT 1 FROM sysremoteinbox"+where, change.String(peer)); !found {
		return false, err
	}
	return true, s.move(where, change.String(peer))
}

func (s LateMessages) move(where string, args ...change.Value) error {
	var same []string
	for _, column := range inboxTable.Key {
		same = append(same, "l."+column+" = i."+column)
	}
	err := s.exec("INSERT INTO sysremotelate SELECT * FROM sysremoteinbox i"+where+
		" AND NOT EXISTS (SELECT 1 FROM sysremotelate l WHERE "+strings.Join(same, " AND ")+")", args...)
	if err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremoteinbox"+where, args...)
}

// First returns the first of a stream's ranges that has all its parts, or nil.
func (s LateMessages) First(stream Stream) (*Range, error) {
	row, err := s.first(s.selectRanges("")+onlyWhole+" ORDER BY from_offset, to_offset", stream.args()...)
	if row == nil {
		return nil, err
	}
	return new(readRange(stream, row)), err
}

// Drop removes a range.
func (s LateMessages) Drop(r Range) error {
	return s.exec("DELETE FROM sysremotelate"+whereRange, r.args()...)
}

// DropOld removes the parts that have waited in vain for the rest of their transaction. The peer's whole ranges must have been taken.
func (s LateMessages) DropOld(peer string, now time.Time) error {
	return s.exec("DELETE FROM sysremotelate WHERE user_name = ? AND received < ?", change.String(peer), backupHorizon(now))
}
