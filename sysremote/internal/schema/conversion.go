package schema

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/site"
)

// recordConversions notes where the log stands for each column that has been converted, here or above.
// A remote that has not got further still writes the column in its old meaning.
func recordConversions(tx *site.Tx, next *catalog.Catalog) error {
	if tx.Plan == nil {
		return nil
	}
	end, err := tx.Store.Log.End()
	for _, t := range next.Tables {
		was := tx.Plan.Describe(t.ID)
		for _, c := range t.Columns {
			if was == nil || was.Position(c.ID) < 0 || was.Columns[was.Position(c.ID)].Conversions == c.Conversions {
				continue
			}
			if t.ConvertedAt == nil {
				t.ConvertedAt = map[change.ColumnID]offsets.Offset{}
			}
			t.ConvertedAt[c.ID] = end.Offset
		}
	}
	return err
}
