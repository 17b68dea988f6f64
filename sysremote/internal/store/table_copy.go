package store

import (
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var copyTable = engine.ControlTable{
	Name: "sysremotecopy", Key: []string{"copy_id", "part"}, Large: true,
	Columns: []engine.ControlColumn{integer("copy_id"), integer("part"), blob("content")},
}

// copyPartBytes is about how many bytes of rows are compressed together.
const copyPartBytes = 256 << 10

// TableCopies stores the rows that tables had before a migration, to compare with afterwards.
type TableCopies struct{ conn }

// Add stores all rows that scan passes on, under an id that is not in use.
func (s TableCopies) Add(id int64, scan func(each func(change.Row) error) error) error {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	var rows []byte
	parts := 0
	flush := func() error {
		content := encoder.EncodeAll(rows, nil)
		rows, parts = rows[:0], parts+1
		return s.exec("INSERT INTO sysremotecopy VALUES(?, ?, ?)", change.Int(id), change.Int(parts), change.Borrow(content))
	}
	err = scan(func(row change.Row) error {
		if rows = row.Append(rows); len(rows) < copyPartBytes {
			return nil
		}
		return flush()
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	return flush()
}

var errDamagedCopy = errors.New("the copy of a table in sysremotecopy is damaged: restore the database, or extract this site again")

// Read returns a function that gives the rows of a copy in order, and then [io.EOF].
func (s TableCopies) Read(id int64, width int) func() (change.Row, error) {
	var values change.Row
	parts := 0
	return func() (row change.Row, err error) {
		if len(values) == 0 {
			parts++
			part, err := s.one("SELECT content FROM sysremotecopy WHERE copy_id = ? AND part = ?", change.Int(id), change.Int(parts))
			if err != nil {
				return nil, err
			} else if part == nil {
				return nil, io.EOF
			}
			if values, err = decompress(part[0].Bytes()); err != nil {
				return nil, errDamagedCopy
			}
		}
		if len(values) < width {
			return nil, errDamagedCopy
		}
		row, values = values[:width:width], values[width:]
		return row, nil
	}
}

func decompress(part string) (change.Row, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	rows, err := decoder.DecodeAll([]byte(part), nil)
	if err != nil {
		return nil, err
	}
	return change.DecodeRow(change.Borrow(rows).Bytes())
}

// Drop removes a copy.
func (s TableCopies) Drop(id int64) error {
	return s.exec("DELETE FROM sysremotecopy WHERE copy_id = ?", change.Int(id))
}
