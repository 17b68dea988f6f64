package postgres

import (
	"encoding/json"
	"slices"
)

// A signature is what the server's catalogs say of a table. Two of them tell whether
// its rows may have changed in between without a word in the log.
type signature struct {
	// Parts are the ids of the table and its partitions.
	Parts []string
	// Capture changes with the table's setup for capture, even if that is then changed back.
	Capture int64
	// Columns changes when a field of a composite type or the key is made anew.
	Columns int64
	// A conversion of values changes both Files and Definitions. VACUUM FULL
	// and TRUNCATE change only the first, and a GRANT on a column only the second.
	Files, Definitions int64
	// Storage has something for each partition that changes if it is unlogged for a while.
	// Oldest is the oldest transaction that may have done so since.
	Storage map[string]string `json:",omitempty"`
	Oldest  uint64            `json:",omitempty"`
	// Labels are the versions of the enum values that its columns can hold.
	Labels []string
}

func (s signature) String() string {
	text, _ := json.Marshal(s) // It has only numbers and strings.
	return string(text)
}

// parseSignature reports false for one that Clear has emptied.
func parseSignature(text string) (s signature, ok bool) {
	err := json.Unmarshal([]byte(text), &s)
	return s, err == nil
}

// changedSince says why rows may have changed unseen since an earlier signature, if they may.
func (s signature) changedSince(was signature) string {
	switch {
	case s.Capture != was.Capture:
		return "its partitions, its place in the publication or its trigger " + truncateTrigger + " have changed"
	case s.Columns != was.Columns:
		return "its key or a field of a composite type was dropped or added"
	case s.Files != was.Files && s.Definitions != was.Definitions:
		return "the values of a column may have been converted"
	case slices.ContainsFunc(was.Labels, func(label string) bool { _, kept := slices.BinarySearch(s.Labels, label); return !kept }):
		return "a value of an enum that it uses was renamed"
	}
	return ""
}

// innerTypesSQL joins to the type t each inner_type that it is directly made of.
const innerTypesSQL = `LATERAL (
	VALUES (typelem), (typbasetype)
	UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
	UNION ALL SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)) within(inner_type)`

// The queries below are about the table whose oid is id.
const (
	// definitionsSQL goes by a column's default where it has one, which a conversion makes anew.
	// The column's own row is also written by the first VACUUM FULL after ADD COLUMN with a default.
	definitionsSQL = `SELECT string_agg(coalesce(d.oid::text, a.xmin::text), ' ' ORDER BY attnum) FROM pg_attribute a
		LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum WHERE attrelid = id AND attnum > 0 AND NOT attisdropped`
	// typesSQL finds the types of its columns, and those that they are made of.
	typesSQL = `WITH RECURSIVE used(type) AS (
		SELECT c.reltype UNION SELECT inner_type FROM used JOIN pg_type t ON t.oid = type, ` + innerTypesSQL + `
		WHERE inner_type >= 16384) `
	columnsSQL = typesSQL + `SELECT string_agg(attrelid || ':' || attnum, ' ' ORDER BY attrelid, attnum) FROM used
		JOIN pg_type t ON t.oid = type
		JOIN pg_attribute ON attrelid = typrelid AND attrelid <> id AND attnum > 0 AND NOT attisdropped`
	// keyIndexSQL finds the index that identifies its rows: the primary key, else the oldest unique one on NOT NULL columns.
	keyIndexSQL = `FROM pg_index WHERE indrelid = id AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])
			AND (NOT attnotnull OR attgenerated <> ''))
		ORDER BY NOT indisprimary, indexrelid LIMIT 1`
	// keySQL goes by the constraint where there is one, which outlasts REINDEX CONCURRENTLY.
	keySQL = `SELECT coalesce((SELECT oid FROM pg_constraint WHERE conrelid = id AND conindid = indexrelid AND contype IN ('p', 'u')),
		indexrelid) ` + keyIndexSQL
	labelsSQL = typesSQL + `SELECT string_agg(e.oid || ':' || e.xmin, ' ') FROM used JOIN pg_enum e ON enumtypid = type`
)
