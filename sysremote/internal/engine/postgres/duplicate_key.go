package postgres

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// maxInserted bounds the keys that are remembered of one transaction.
const maxInserted = 1 << 16

// canonicalTypes lists the types whose equal values look the same in the log.
var canonicalTypes = []string{
	"smallint", "integer", "bigint", "text", "character varying", "bytea", "uuid",
	"date", "timestamp without time zone", "timestamp with time zone",
}

// A duplicateKeyDetector watches one transaction for two rows that share a deferrable key for a while, which no
// other site can follow change by change. Only an insert or a change of key starts that, and only a
// delete or a change of key ends it.
type duplicateKeyDetector struct {
	inserted map[int64]struct{}
	// overflowed holds the tables of which inserted lacks some keys.
	overflowed map[string]bool
}

// mayDuplicate reports whether a change may have made or removed a duplicate key. The log does not
// tell whether a key was free, so any delete of one that the transaction inserted is suspect.
func (d *duplicateKeyDetector) mayDuplicate(r *relation, c *change.Change) bool {
	switch {
	case c.Op == change.Update:
		return slices.ContainsFunc(r.Key, func(i int) bool { return c.Old[i] != c.New[i] })
	case c.Op == change.Delete:
		_, inserted := d.inserted[r.keyDigest(c.Old)]
		return inserted || d.overflowed[r.Name]
	case len(d.inserted) >= maxInserted:
		addTo(&d.overflowed, r.Name)
	case d.inserted == nil:
		d.inserted = map[int64]struct{}{r.keyDigest(c.New): {}}
	default:
		d.inserted[r.keyDigest(c.New)] = struct{}{}
	}
	return false
}

// keyDigest is the same for equal keys, as it leaves out the columns in which 1.0 may equal 1.00.
func (r *relation) keyDigest(row change.Row) int64 {
	key := []byte(r.Name)
	for _, i := range r.Key {
		if slices.Contains(canonicalTypes, r.codecs[i].Cast()) {
			key = row[i].Append(key)
		}
	}
	return digest(string(key))
}
