package postgres

import (
	"bytes"
	"hash/crc32"

	"github.com/jackc/pglogrepl"

	"example.org/dbremote/sysremote/internal/catalog"
)

// A witness is a hash of one value and of its row's key. Its lowest bit is set unless the value is one that most
// conversions keep, as NULL and zero are.
type witness uint32

func (w witness) tells() bool { return w&1 == 1 }

// longestWitnessed is the length of the longest text that has a witness.
const longestWitnessed = 1000

// witnessOf takes the texts of a row, in which NULL is nil, and the places of a key and a value among them.
func witnessOf(texts [][]byte, key []int, column int) (w witness, ok bool) {
	var sum uint32
	for _, at := range key {
		sum = crc32.Update(sum, crc32.IEEETable, plainText(texts[at]))*31 + 1
	}
	text := plainText(texts[column])
	if sum = crc32.Update(sum, crc32.IEEETable, text); text == nil {
		sum = ^sum
	}
	if w = witness(sum << 1); len(text) > 0 && string(text) != "0" {
		w |= 1
	}
	return w, len(texts[column]) <= longestWitnessed
}

// plainText leaves out of a value's text what a plain cast adds to it.
func plainText(text []byte) []byte {
	switch {
	case string(text) == "t":
		return []byte("1")
	case string(text) == "f":
		return []byte("0")
	case bytes.IndexByte(text, ':') >= 0:
		return bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("+00")), []byte(" 00:00:00"))
	case bytes.IndexByte(text, '.') >= 0 && len(bytes.Trim(text, "-.0123456789")) == 0:
		return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	return text
}

// witnessedKey returns the positions of the key's columns that the server's log is sure to have.
func witnessedKey(t *catalog.Table) (key []int) {
	for _, at := range t.Key {
		if !t.Columns[at].Computed {
			key = append(key, at)
		}
	}
	return key
}

// follow keeps the sample of a table whose columns have changed in step with a write in the server's log.
func (r *relation) follow(old, updated *pglogrepl.TupleData) {
	if r.sample == nil || r.places == nil {
		return
	}
	key := witnessedKey(r.Table)
	texts := func(tuple *pglogrepl.TupleData) [][]byte {
		return mapped(r.places, func(at int) []byte { return textAt(tuple, at) })
	}
	before, after := texts(old), texts(updated)
	for i, c := range r.Columns {
		was, removed := witnessOf(before, key, i)
		now, added := witnessOf(after, key, i)
		if removed, added = removed && old != nil, added && updated != nil; r.places[i] < 0 || removed && added && was == now {
			continue
		}
		if removed {
			r.sample.follow(c.ID, was, false, r.periods[i])
		}
		if added {
			r.sample.follow(c.ID, now, true, r.periods[i])
		}
	}
}

var tooLong = make([]byte, longestWitnessed+1)

func textAt(tuple *pglogrepl.TupleData, at int) []byte {
	switch {
	case tuple == nil || at < 0 || at >= len(tuple.Columns) || tuple.Columns[at].DataType == pglogrepl.TupleDataTypeNull:
		return nil
	case tuple.Columns[at].DataType != pglogrepl.TupleDataTypeText:
		return tooLong
	}
	return append([]byte{}, tuple.Columns[at].Data...)
}
