package status

import (
	"fmt"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/schema"
)

// addOwnLayers names the layers of a GeoPackage that were made at a remote, and so reach no site above it.
func (b *builder) addOwnLayers() error {
	c := b.tx.Catalog()
	if b.drift.Changed {
		c = b.drift.Next
	}
	list, everything := c.Table(catalog.LayerList), c.Publication(catalog.Everything)
	if list == nil || !list.Inherited || list.Unfit != "" || everything == nil || catalog.LayerColumn(c, list) < 0 {
		return nil
	}
	return b.tx.DB.Rows(list).Scan(func(row change.Row) error {
		t := c.Table(row[catalog.LayerColumn(c, list)].Bytes())
		if t == nil || !c.MadeHere(t) || t.Unfit == catalog.Gone {
			return nil
		}
		if _, published := everything.Declared(t); published && !everything.Names(t) {
			b.status.add(StateHeld, "", fmt.Sprintf("the layer %s was made here, and nothing of it reaches %s", t.Name, c.Parent().Name),
				"To share it, make an empty layer with the same name and fields there. To keep it here, "+remedy.SQL(schema.LeaveOut(everything, t)))
		}
		return nil
	})
}
