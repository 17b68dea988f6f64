package store

import (
	"io"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A row of the log that has pieceSize bytes may go on in further pieces, as either engine would copy a huge one several times.
var pieceTable = engine.ControlTable{
	Name: "sysremotepiece", Key: []string{"id", "piece"}, Large: true,
	Columns: []engine.ControlColumn{integer("id"), integer("piece"), blob("content")},
}

const pieceSize = 1 << 20

// AddSegment stores a segment while it is being written. It must then be among those of the next blocks that are appended.
func (s Log) AddSegment(segment *Segment, write func(io.Writer) error) error {
	last, err := s.lastID()
	if err != nil {
		return err
	}
	w := &pieceWriter{log: s, id: change.Int(last + 1)}
	if err := write(w); err != nil {
		return err
	}
	segment.id, segment.size = last+1, w.size
	return w.flush()
}

// A pieceWriter writes one row of the log.
type pieceWriter struct {
	log    Log
	id     change.Value
	pieces int
	size   int64
	buffer []byte
}

func (w *pieceWriter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		if w.buffer == nil {
			w.buffer = make([]byte, 0, pieceSize)
		}
		more := min(len(p)-n, pieceSize-len(w.buffer))
		w.buffer, w.size, n = append(w.buffer, p[n:n+more]...), w.size+int64(more), n+more
		if len(w.buffer) == pieceSize {
			err = w.flush()
		}
	}
	return n, err
}

func (w *pieceWriter) flush() error {
	piece := w.buffer
	if w.buffer = nil; piece == nil {
		return nil
	}
	w.pieces++
	return w.log.insertPiece(w.id, w.pieces-1, change.Borrow(piece))
}

func (s Log) insertPiece(id change.Value, number int, content change.Value) error {
	if number == 0 {
		return s.insert(logTable, change.Row{id, content})
	}
	return s.insert(pieceTable, change.Row{id, change.Int(number), content})
}

func (s Log) insertInPieces(id change.Value, content string) (err error) {
	for n := 0; err == nil && content != ""; n++ {
		size := min(len(content), pieceSize)
		err, content = s.insertPiece(id, n, change.BlobOf(content[:size])), content[size:]
	}
	return err
}

// appendPieces writes a row of the log, of which the first piece has been read.
func (s Log) appendPieces(block *strings.Builder, id change.Value, piece string) (err error) {
	block.WriteString(piece)
	for n := 1; len(piece) == pieceSize && err == nil; n++ {
		piece, err = s.bytes("SELECT content FROM sysremotepiece WHERE id = ? AND piece = ?", id, change.Int(n))
		block.WriteString(piece)
	}
	return err
}
