package recovery

import (
	"math"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Writes that wait in a SQLite backup are logged a second time. The peer knows them by the checksums that it took when it
// applied them. If it had them only within the rows of its own recovery, it knows them by the salts that came with those.

// A repeatCount is how many of the next changes of a stream at its fork were applied before.
type repeatCount struct {
	changes int64
	// cut is set if the record ends there, so that those after them may have been too.
	cut bool
}

// countRepeated returns how many there are, and holds the tables for which that is not certain.
func countRepeated(tx *site.Tx, st *store.StreamState) (int64, error) {
	tag, count, err := countByChecksums(tx, st)
	if err != nil || tag == 0 {
		return 0, err
	}
	bySalts, err := countBySalts(tx, st, tag)
	if err != nil {
		return 0, err
	} else if bySalts.changes > count.changes || count.changes == 0 {
		count = bySalts
	}
	if !count.cut {
		return count.changes, nil
	}
	reason := "the backup of " + st.Peer + " holds more writes that its agent had not logged than this site can recognize. " +
		"Some may have counted twice"
	doubted := map[*route.Table]bool{}
	return count.changes, eachCounted(tx, st, tag, func(place int64, t *route.Table, _ *change.Change) (bool, error) {
		if place <= count.changes || doubted[t] {
			return true, nil
		}
		doubted[t] = true
		return true, tx.NewSession(nil).Doubts().Table(t, reason)
	})
}

// countByChecksums also returns the tag of the next commit, or 0 if there is none.
func countByChecksums(tx *site.Tx, st *store.StreamState) (tag offsets.Tag, count repeatCount, err error) {
	var checksums, first []byte
	err = preview(tx, st, func(c *backlog.Cursor) (bool, error) {
		if commit := c.Head.Commit; commit.Offset != 0 && tag == 0 {
			tag = commit.Tag
		} else if commit.Offset != 0 && !store.SameCapture(commit.Tag, tag) {
			return false, nil
		}
		checksums = backlog.AppendChecksums(checksums, c.Head.Changes, tx.Plan.DescribeWide)
		if st.Consolidate == "Y" {
			trimOldRows(tx.Catalog(), c.Head.Changes)
		}
		first = backlog.AppendFirstChecksums(first, c.Head.Changes)
		return tag == 0 || len(checksums) < backlog.MaxChecksumBytes, nil
	})
	if err != nil || tag == 0 {
		return 0, count, err
	}
	runs, err := tx.Store.AppliedTags.ChecksumsLike(st.Stream, tag)
	for _, run := range runs {
		cut := store.MayBeCut(len(run)) || len(run) >= backlog.MaxChecksumBytes
		// A backup that was made while the writes were being logged has the first of them in its log.
		for store.SameCapture(st.LogReceived.Tag, tag) && len(run) > 0 && commonChanges(run, checksums) == 0 {
			run = run[min(len(run), backlog.ChecksumSize):]
		}
		if common := max(commonChanges(run, checksums), commonChanges(run, first)); common > count.changes {
			count = repeatCount{changes: common, cut: cut && common*backlog.ChecksumSize >= int64(min(len(run), backlog.MaxChecksumBytes))}
		}
	}
	return tag, count, err
}

// countBySalts goes up to the last change to a counted table that is known. Those after it are judged like new ones.
func countBySalts(tx *site.Tx, st *store.StreamState, tag offsets.Tag) (count repeatCount, err error) {
	salts, err := tx.Store.Salts.Like(st.Peer, tag)
	if err != nil || len(salts) == 0 {
		return count, err
	}
	err = eachCounted(tx, st, tag, func(place int64, _ *route.Table, c *change.Change) (known bool, _ error) {
		if known = c.Time != 0 && salts[uint32(c.Time)]; known {
			count.changes = place
		} else {
			count.cut = salts[0]
		}
		return known, nil
	})
	return count, err
}

// eachCounted calls each, while it returns true, for the writes to counted tables among a stream's next changes that are of one capture.
// place counts all changes, from 1.
func eachCounted(tx *site.Tx, st *store.StreamState, tag offsets.Tag, each func(int64, *route.Table, *change.Change) (bool, error)) error {
	var place int64
	return preview(tx, st, func(c *backlog.Cursor) (more bool, err error) {
		more = c.Head.Commit.Offset == 0 || store.SameCapture(c.Head.Commit.Tag, tag)
		for i := 0; more && err == nil && i < len(c.Head.Changes); i++ {
			write := &c.Head.Changes[i]
			place++
			if t := tx.Plan.Table(write.Table); t != nil && t.Counted && write.Op <= change.Delete {
				more, err = each(place, t, write)
			}
		}
		return more, err
	})
}

// runsPerStep bounds the memory for salts.
const runsPerStep = 128

// sendSalts sends a restored peer, if it reads them, those of the runs that it has not had as changes.
func (a actor) sendSalts(reads bool) error {
	if !reads {
		return nil
	}
	after := offsets.Offset(math.MaxInt64)
	for _, st := range a.peer.Streams {
		after = min(after, a.seen[st.Channel])
	}
	in := instruction{Kind: stepSalts, Salts: map[offsets.Tag][]byte{}}
	err := a.tx.Store.Salts.EachOwn(after, func(tag offsets.Tag, list store.SaltList) (err error) {
		if in.Salts[tag] = list; len(in.Salts) == runsPerStep {
			err = a.send(in)
			clear(in.Salts)
		}
		return err
	})
	if err != nil || len(in.Salts) == 0 {
		return err
	}
	return a.send(in)
}

func (a actor) takeSalts() error {
	for tag, list := range a.got.Salts {
		if err := a.tx.Store.Salts.Add(a.peer.Name, offsets.Mark{Tag: tag}, a.tx.Now().UnixMilli(), list); err != nil {
			return err
		}
	}
	return nil
}

// trimOldRows leaves changes from above as a site sends them that does not know of its restore.
func trimOldRows(c *catalog.Catalog, changes []change.Change) {
	for _, written := range changes {
		t := c.TableByID(written.Table)
		if t == nil || written.Old == nil || !t.Keyed(written.Old) {
			continue
		}
		for i, column := range t.Columns {
			summed := written.New != nil && written.New[i].Present() && c.Rule(t.ID, column.ID).Method == catalog.BySum
			if !summed && !slices.Contains(t.Key, i) {
				written.Old[i] = change.Value{}
			}
		}
	}
}

func commonChanges(a string, b []byte) int64 {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return int64(n / backlog.ChecksumSize)
}
