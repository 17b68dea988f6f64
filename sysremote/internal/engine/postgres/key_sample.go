package postgres

import (
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A keySampler is the part of capture that keeps [engine.KeySampler] and [engine.WriteCounter].
type keySampler struct{ of samples }

func (k keySampler) SampledKeys(table *catalog.Table) (hashes []uint32, all bool, err error) {
	found, err := k.of.stored(table)
	key := witnessedKey(table)
	if found == nil || len(key) == 0 || found.values[table.Columns[key[0]].ID] == nil {
		return nil, false, err
	}
	for w := range found.values[table.Columns[key[0]].ID].counts {
		hashes = append(hashes, uint32(w))
	}
	return hashes, found.whole, err
}

// SampleKey takes a value to be spelt as the server spells it. One that is not matches no sampled key.
func (keySampler) SampleKey(table *catalog.Table, row change.Row) uint32 {
	key, texts := witnessedKey(table), make([][]byte, len(row))
	if len(key) == 0 {
		return 0
	}
	for _, at := range key {
		if texts[at] = []byte(row[at].Bytes()); row[at].Kind() == change.Integer {
			texts[at] = strconv.AppendInt(nil, row[at].Int(), 10)
		}
	}
	w, _ := witnessOf(texts, key, key[0])
	return uint32(w)
}
