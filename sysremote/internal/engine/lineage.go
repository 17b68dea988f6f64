package engine

import "example.org/dbremote/sysremote/internal/catalog"

// Lineages supply the facts by which the rows of a table that is kept back are recognized under another name.
// The rest of those facts are in the [catalog.Lineage] of each described table.
type Lineages interface {
	// Mark makes sure that each traced table has an ObjectID, which Describe gives from then on, and sets that field.
	// The other tables may lose theirs.
	Mark(tables, traced []*catalog.Table) error
	// Sample returns at most limit rows whose key starts with one of the keys. Without keys it returns the first
	// limit rows and, if there are that many, the last as well where that is cheap. Values are text, cut
	// to [SampledLength], and NULL is empty. If the database refuses the query, that is no error: the table is not readable.
	Sample(table *catalog.Table, keys []string, limit int) (rows [][]string, readable bool, err error)
}

const (
	// SampledLength is how much of a value a sample has.
	SampledLength = 200
	// LargestSampled is the most bytes that a value may take and still be read for a sample. Its size stands in for a larger one.
	LargestSampled = 4096
)
