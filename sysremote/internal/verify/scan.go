package verify

import (
	"context"
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify/protocol"
)

// bytesPerClockCheck is how many bytes of rows are scanned between two looks at the clock.
const bytesPerClockCheck = 256 << 10

// errSchemaChanged means that the schema has changed under a scan.
var errSchemaChanged = errors.New("the schema keeps changing")

// A scan passes a table's rows to add, in time slices that let the application write.
// It sees no single state, and need not: it only finds the rows that are worth comparing.
type scan struct {
	ctx    context.Context
	stream store.Stream
	step   *protocol.Step
	add    func(*protocol.RowHasher, change.Row)
	// strict is set to give up at any change of schema, since VACUUM is one and may reorder the rows.
	strict      bool
	fingerprint string
	// position is where the next time slice goes on, or nil.
	position change.Row
	progress site.Progress
}

func (c *scan) run(s *site.Site) error {
	for {
		if err := s.Read(c.readSome); err != nil || c.position == nil {
			return err
		}
		s.Pause()
	}
}

func (c *scan) readSome(tx *site.ControlTx) error {
	fingerprint, err := tx.DB.Schema().Fingerprint()
	if err != nil {
		return err
	}
	t := tableOf(tx.Plan, c.stream, c.step)
	if t == nil || c.strict && c.position != nil && fingerprint != c.fingerprint {
		return errSchemaChanged
	}
	c.fingerprint, c.progress.Task = fingerprint, fmt.Sprintf("Comparing %s with %s", t.view.Table.Name, c.stream.Peer)
	deadline, size := tx.Now().Add(site.TimeSlice), 0
	each := func(row change.Row) (more bool, err error) {
		if err := c.take(t, row); err != nil {
			return false, err
		}
		if size += row.Size(); size < bytesPerClockCheck {
			return true, nil
		}
		size = 0
		tx.Progress(c.progress)
		return tx.Now().Before(deadline), c.ctx.Err()
	}
	if rows, resumable := t.view.Table.Rows.(engine.IncrementalScanner); resumable {
		c.position, err = rows.ScanFrom(c.position, each)
	} else {
		err = t.view.Table.Rows.Scan(func(row change.Row) error {
			_, err := each(row)
			return err
		})
	}
	if err != nil && c.ctx.Err() == nil && fingerprint != tx.Fingerprint() {
		return errSchemaChanged
	}
	return err
}

func (c *scan) take(t *table, row change.Row) error {
	c.progress.Done++
	if t.view.Table.StaysHere(row) && t.upward {
		return nil
	}
	if t.filtered {
		if !c.step.Ranges.Contains(t.hasher.KeyHash(row)) {
			return nil // The filter costs more than the hash.
		}
		if contained, err := t.view.Contains(row); !contained {
			return err
		}
	}
	c.add(t.hasher, row)
	return nil
}
