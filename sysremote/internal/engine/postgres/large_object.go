package postgres

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// The server's log does not have large objects, and a row would arrive with the number of one that is missing. Nothing
// tells such a number from any other oid. So a table with an oid column is replicated only while none is a large object's.

func holdsOID(c catalog.Column) bool { return strings.TrimSuffix(c.Type, "[]") == "oid" }

// refersToLargeObject scans the table only if the database has some. One that cannot be read is taken to refer to them.
func (in inspector) refersToLargeObject(t *catalog.Table) (bool, error) {
	var numbers []string
	for _, c := range t.Columns {
		if column := quote(c.Name); c.Type == "oid" {
			numbers = append(numbers, "SELECT "+column+"::oid FROM "+ddl.QuotedName(t))
		} else if holdsOID(c) {
			numbers = append(numbers, "SELECT unnest("+column+"::oid[]) FROM "+ddl.QuotedName(t))
		}
	}
	if numbers == nil {
		return false, nil
	}
	if exist, err := in.on.value("SELECT EXISTS (SELECT FROM pg_largeobject_metadata)"); exist != sqlTrue {
		return false, err
	}
	var found [][][]byte
	err := in.on.withSavepoint(func() (err error) {
		found, err = in.on.unprepared("SELECT EXISTS (SELECT FROM (" + strings.Join(numbers, " UNION ALL ") +
			") used(id) JOIN pg_largeobject_metadata m ON m.oid = id)")
		return err
	})
	if constraintErrorOf(anyAsConstraintError(err)) != nil {
		return true, nil //nolint:nilerr // The table is another role's, or has been altered since it was described.
	}
	return err == nil && string(found[0][0]) == sqlTrue, err
}

func (db *database) markLargeObjects(tables []*catalog.Table) error {
	for _, t := range tables {
		at := slices.IndexFunc(t.Columns, holdsOID)
		if at < 0 {
			continue
		}
		t.Risk = "its column " + t.Columns[at].Name + " may refer to large objects, which do not travel; " +
			"keep their content in a bytea column, or other numbers in a bigint one"
		if refers, err := db.inspect().refersToLargeObject(t); err != nil {
			return err
		} else if refers {
			refuse(t, t.Risk)
		}
	}
	return nil
}

// largeObjectsInDoubt changes when a large object would make a captured table unfit.
func (c *capture) largeObjectsInDoubt() (names string, err error) {
	for _, t := range c.tables {
		if refers, err := c.db.inspect().refersToLargeObject(t); err != nil {
			return "", err
		} else if refers {
			names += " large objects in " + t.Name
		}
	}
	return names, nil
}
