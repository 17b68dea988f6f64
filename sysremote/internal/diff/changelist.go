package diff

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// batchBytes is about how much a changeList spools at a time. Spooling changes singly would take most of the time.
const batchBytes = 256 << 10

// A changeList holds any number of changes of one kind.
type changeList struct {
	op    change.Op
	spool *store.Spool
	// batch has a table and two encoded rows for each change.
	batch change.Row
	size  int
}

func (l *changeList) empty() bool { return l.batch == nil && l.spool.Len() == 0 }

func (l *changeList) add(table change.TableID, old, updated change.Row) error {
	entry := change.Row{change.Int(table), change.BlobOf(old.Encode()), change.BlobOf(updated.Encode())}
	if l.batch, l.size = append(l.batch, entry...), l.size+entry.Size(); l.size < batchBytes {
		return nil
	}
	return l.flush()
}

func (l *changeList) flush() error {
	batch := l.batch
	if l.batch, l.size = nil, 0; batch == nil {
		return nil
	}
	return l.spool.Add(batch)
}

func (l *changeList) drain(each func(*change.Change) error) error {
	if err := l.flush(); err != nil {
		return err
	}
	return l.spool.Drain(func(batch change.Row) error {
		for entry := range slices.Chunk(batch, 3) {
			c, err := decode(l.op, change.TableID(entry[0].Int()), entry[1].Bytes(), entry[2].Bytes())
			if err == nil {
				err = each(&c)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func decode(op change.Op, table change.TableID, old, updated string) (change.Change, error) {
	before, oldErr := change.DecodeRow(old)
	after, err := change.DecodeRow(updated)
	return change.Change{Op: op, Table: table, Old: before, New: after}, errors.Join(oldErr, err)
}
