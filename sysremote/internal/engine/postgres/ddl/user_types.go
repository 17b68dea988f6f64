package ddl

import (
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// userTypesSQL finds the types with the names in $1, and all that they are made of. It looks up
// no name, which would fail in a schema that the user may not use.
const userTypesSQL = `
	WITH RECURSIVE used(name, kind, oid, modifier, place) AS (
		SELECT '' COLLATE "C", ''::"char", oid, -1, 0 FROM pg_type WHERE format_type(oid, NULL) = ANY ($1::text[])
		UNION SELECT format_type(t.oid, NULL), t.typtype, part.* FROM used JOIN pg_type t USING (oid), LATERAL (
			VALUES (typelem, -1, 0), (typbasetype, typtypmod, 0)
			UNION ALL SELECT atttypid, atttypmod, attnum FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
			UNION ALL SELECT rngsubtype, -1, 0 FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) part(oid, modifier, place)
		WHERE part.oid <> 0)
	SELECT name, kind, array_agg(format_type(oid, modifier) ORDER BY place) AS parts FROM used
	WHERE kind IN ('d', 'c', 'r', 'm') GROUP BY name, kind`

// UserTypes describes the application's types within some columns. It asks the server only if there are any.
func (s *Schema) UserTypes(columns []catalog.Column) (values.UserTypes, error) {
	var names []string
	for _, c := range columns {
		if strings.Contains(c.Type, ".") && c.Type != values.AnyType { // Only the application's types have a schema.
			names = append(names, c.Type)
		}
	}
	if names == nil {
		return nil, nil
	}
	type namedType struct {
		Name string
		values.UserType
	}
	types := values.UserTypes{}
	return types, s.db.withSetting("jit", "off", func() error {
		return s.db.withQualifiedNames(func() error {
			found, err := queryRows[namedType](s.db, userTypesSQL, names)
			for _, t := range found {
				types[t.Name] = t.UserType
			}
			return err
		})
	})
}
