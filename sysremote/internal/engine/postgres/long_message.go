package postgres

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"io"

	"github.com/jackc/pglogrepl"

	"example.org/dbremote/sysremote/internal/memory"
)

// A longMessage reads one that comes in chunks. A row's values are taken straight from those, so that none is held twice.
type longMessage struct {
	*bufio.Reader
	err error
}

// These are the types of a value that has its memory to itself: as the server's text, or as the bytes of a bytea.
const (
	ownedText  = 'T'
	ownedBytes = pglogrepl.TupleDataTypeBinary
)

// parseLong is [pglogrepl.Parse] for a long message.
func parseLong(chunks io.Reader, relations map[uint32]*relation) (pglogrepl.Message, error) {
	m := &longMessage{Reader: bufio.NewReader(chunks)}
	head, err := m.Peek(1)
	if err != nil {
		return nil, err
	}
	kind := pglogrepl.MessageType(head[0])
	if kind != pglogrepl.MessageTypeInsert && kind != pglogrepl.MessageTypeUpdate && kind != pglogrepl.MessageTypeDelete {
		data, err := io.ReadAll(m)
		if err != nil {
			return nil, err
		}
		return pglogrepl.Parse(data)
	}
	id := binary.BigEndian.Uint32(m.bytes(5)[1:])
	label := m.bytes(1)[0]
	first := m.tuple(relations[id])
	switch {
	case kind == pglogrepl.MessageTypeInsert:
		return &pglogrepl.InsertMessage{RelationID: id, Tuple: first}, m.err
	case kind == pglogrepl.MessageTypeDelete:
		return &pglogrepl.DeleteMessage{RelationID: id, OldTupleType: label, OldTuple: first}, m.err
	case label == pglogrepl.UpdateMessageTupleTypeNew:
		return &pglogrepl.UpdateMessage{RelationID: id, NewTuple: first}, m.err
	}
	m.bytes(1) // The label of the new row.
	second := m.tuple(relations[id])
	return &pglogrepl.UpdateMessage{RelationID: id, OldTupleType: label, OldTuple: first, NewTuple: second}, m.err
}

// bytes returns zeros once reading has failed.
func (m *longMessage) bytes(n int) []byte { return m.readFrom(m.Reader, n) }

func (m *longMessage) readFrom(r io.Reader, n int) []byte {
	memory.MakeRoom(n)
	data := make([]byte, n)
	if m.err == nil {
		_, m.err = io.ReadFull(r, data)
	}
	return data
}

// tuple reads a row of a relation, which may be nil.
func (m *longMessage) tuple(r *relation) *pglogrepl.TupleData {
	const hexPrefix = len(`\x`)
	t := &pglogrepl.TupleData{ColumnNum: binary.BigEndian.Uint16(m.bytes(2))}
	for at := range int(t.ColumnNum) {
		c := &pglogrepl.TupleDataColumn{DataType: m.bytes(1)[0]}
		if t.Columns = append(t.Columns, c); c.DataType != pglogrepl.TupleDataTypeText {
			continue
		}
		c.Length = binary.BigEndian.Uint32(m.bytes(4))
		switch size := int(c.Length); {
		case size < chunkSize:
			c.Data = m.bytes(size)
		case r != nil && r.isBytea(at):
			m.bytes(hexPrefix)
			digits := io.LimitReader(m.Reader, int64(size-hexPrefix))
			c.DataType, c.Data = ownedBytes, m.readFrom(hex.NewDecoder(digits), (size-hexPrefix)/2)
		default:
			c.DataType, c.Data = ownedText, m.bytes(size)
		}
	}
	return t
}
