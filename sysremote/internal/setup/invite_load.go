package setup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A first load is cut into blocks of loadBlock bytes before compression, and each
// takes one of the loadOffsets that are reserved for it.
const (
	loadBlock   = 384 << 10
	loadOffsets = 1_000_000
)

// A firstLoad is an invited remote's definition and rows on their way into the log. They must stand
// where the snapshot was taken, but the application must not wait while they are read.
// So that place is reserved, the blocks are gathered in a file, and they are put there afterwards.
type firstLoad struct {
	enrollment *enrollment
	// file holds the blocks, in size bytes, and pending lists those that are not in the log yet.
	file    *os.File
	size    int64
	pending []pendingBlock
	builder message.Builder
	tables  message.Tables
	// end is the offset of the last block, and time that of the snapshot.
	end  offsets.Offset
	time int64
}

// A pendingBlock is an entry of the log, and where its block starts in the file.
type pendingBlock struct {
	store.Entry
	at int64
}

func newFirstLoad(e *enrollment) (*firstLoad, error) {
	file, err := os.CreateTemp("", "dbremote-load-")
	if err != nil {
		return nil, tempFileError(err)
	}
	_ = os.Remove(file.Name()) // Where an open file can be removed, a kill then leaves no rows lying about.
	return &firstLoad{enrollment: e, file: file}, nil
}

func tempFileError(err error) error {
	return fmt.Errorf("the first load cannot be gathered in a temporary file (%w): set TMPDIR to a folder with room for it", err)
}

func (l *firstLoad) discard() {
	_ = l.file.Close()
	_ = os.Remove(l.file.Name())
}

// read commits the enrollment, and encodes the share as it is at that moment: one commit for the definition, and one for the rows.
func (l *firstLoad) read(tx *site.Tx, def *definition.Definition) error {
	e := l.enrollment
	if err := l.reserve(tx); err != nil {
		return err
	}
	if err := e.commit(tx); err != nil {
		return err
	}
	// It is not known which engine the remote will have.
	if err := definition.NewBuilder(tx.ControlTx).AddValueKinds(def, everyTable); err != nil {
		return err
	}
	encoded, err := json.Marshal(def)
	if err != nil {
		return err
	}
	l.tables = tx.Plan.Describe
	l.builder.Add(&change.Change{Op: change.Define, New: change.Row{change.Bytes(encoded)}})
	if err := l.commit(); err != nil {
		return err
	}
	for _, v := range tx.Plan.Share(e.remote).Views() {
		if err := e.scanAsChanges(tx, v, v.Table.Table, l.add); err != nil {
			return err
		}
	}
	return l.commit()
}

// reserve sets the load's offsets aside. It all goes by main, and the other channels wait for it.
func (l *firstLoad) reserve(tx *site.Tx) error {
	end, err := tx.Store.Log.End()
	if err != nil {
		return err
	}
	l.end, l.time = end.Offset, end.Time
	end.Offset += loadOffsets
	if err := tx.Store.Log.SetEnd(end); err != nil {
		return err
	}
	// The remote learns of its other channels only from the load, so they start as those do that are added to a live site.
	remote := l.enrollment.remote
	err = peers.Edit(tx.ControlTx, tx.Catalog().Peer(remote), func(p *peers.State) {
		for _, st := range p.Streams[1:] {
			st.State = offsets.State{}
		}
	})
	if err != nil {
		return err
	}
	// The definition takes one offset, so main is past the second only once it has applied the rows.
	return peers.WithBarrier(tx, remote, func(b *peers.Barrier) error { return b.WaitForMain(l.end+2, nil) })
}

func (l *firstLoad) add(c change.Change) error {
	l.builder.Add(&c)
	if l.builder.Len() < loadBlock {
		return nil
	}
	return l.endBlock()
}

func (l *firstLoad) commit() error {
	l.builder.Commit(l.end+1, l.time, 0)
	return l.endBlock()
}

func (l *firstLoad) endBlock() error {
	start := l.enrollment.start
	if l.end++; l.end >= start.Offset+loadOffsets {
		return fmt.Errorf("the share of %s is too large to travel as messages: use dbremote extract", l.enrollment.remote)
	}
	draft := l.builder.Take()
	block := draft.Encode(start.Tag, l.tables)
	l.pending = append(l.pending, pendingBlock{at: l.size, Entry: store.Entry{
		Mark: offsets.Mark{Offset: l.end, Tag: start.Tag}, Committed: draft.Commit != 0,
		Size: int64(len(block)), Changes: draft.Changes, Time: l.time,
	}})
	if _, err := l.file.WriteAt(block, l.size); err != nil {
		return tempFileError(err)
	}
	l.size += int64(len(block))
	return nil
}

// log moves the blocks into the log, a time slice at a time, and stores the finished invitation with the last.
func (l *firstLoad) log(w *site.Writer, finished *store.Invitation) error {
	for len(l.pending) > 0 {
		var moved int
		err := w.InTx(func(tx *site.Tx) (err error) {
			moved, err = l.logSome(tx, finished)
			return err
		})
		if err != nil {
			return err
		}
		l.pending = l.pending[moved:]
	}
	return nil
}

func (l *firstLoad) logSome(tx *site.Tx, finished *store.Invitation) (moved int, err error) {
	remote := l.enrollment.remote
	if same, err := peers.HasKey(tx.ControlTx, remote, l.enrollment.key); !same {
		return 0, cmp.Or(err, fmt.Errorf("%s is not invited: %w", remote, errSuperseded))
	}
	for i, pending := range l.pending {
		if i > 0 && tx.TimeIsUp() {
			return i, nil
		}
		block := make([]byte, pending.Size)
		if _, err := l.file.ReadAt(block, pending.at); err != nil {
			return 0, tempFileError(err)
		}
		if err := tx.Store.Log.Append(catalog.MainChannel, []string{remote}, pending.Entry, block); err != nil {
			return 0, err
		}
	}
	return len(l.pending), tx.Store.Invitations.Set(remote, finished)
}
