package postgres

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// The server's log does not have large objects, and a row would arrive with the number of one that is missing. Nothing
// tells such a number from any other oid. So a table with an oid column is replicated only while there is no large object.

const hasLargeObjectsSQL = "SELECT EXISTS (SELECT FROM pg_largeobject_metadata)"

func holdsOID(c catalog.Column) bool { return strings.TrimSuffix(c.Type, "[]") == "oid" }

func (db *database) markLargeObjects(tables []*catalog.Table) error {
	exist, err := db.main.value(hasLargeObjectsSQL)
	for _, t := range tables {
		if at := slices.IndexFunc(t.Columns, holdsOID); at >= 0 {
			t.Risk = "its column " + t.Columns[at].Name + " may refer to large objects, which do not travel; " +
				"keep their content in a bytea column, or other numbers in a bigint one"
			if exist == sqlTrue {
				refuse(t, t.Risk)
			}
		}
	}
	return err
}

// largeObjectsInDoubt changes when the first large object would make a captured table unfit.
func (c *capture) largeObjectsInDoubt() (string, error) {
	if !slices.ContainsFunc(c.tables, func(t *catalog.Table) bool { return slices.ContainsFunc(t.Columns, holdsOID) }) {
		return "", nil
	}
	exist, err := c.db.main.value(hasLargeObjectsSQL)
	if exist != sqlTrue {
		return "", err
	}
	return " large objects", nil
}
