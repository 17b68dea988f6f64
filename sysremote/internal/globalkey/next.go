package globalkey

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/site"
)

// Next uses up an id of a table with global keys and an AutoKey, and returns it. The id is this site's, no row
// of the table has it, and the database will not pick it. A virtual table has no counter, so its next id is only free for now.
func Next(tx *site.Tx, t *catalog.Table) (int64, error) {
	schema, keys := tx.DB.Schema(), tx.Catalog().Keys
	highest, _, err := schema.Sequence(t)
	if err != nil || t.Virtual {
		return highest + 1, err
	}
	id, ok := highest+1, true
	if keys.Left(highest) < 0 {
		id, ok = keys.Next(highest)
	}
	if !ok {
		return 0, fmt.Errorf("table %s has an id so high that no key block lies above it", t.Name)
	}
	return id, schema.SetSequence(t, id)
}
