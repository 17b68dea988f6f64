package route

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A table that a remote makes stays there. A GeoPackage describes each layer in rows of tables that are
// replicated, and those must stay with it: otherwise other sites would list a layer that they lack.

// layerOf reports whether a row of an inherited table describes a layer, and returns the layer's table if the catalog has it.
func (t *Table) layerOf(row change.Row) (layer *catalog.Table, describes bool) {
	if t.layerColumn < 0 || row == nil || row[t.layerColumn].Kind() != change.Text {
		return nil, false
	}
	return t.plan.catalog.Table(row[t.layerColumn].Bytes()), true
}

// StaysHere reports whether a row describes a layer of this site's own, so that the consolidated site neither gets it nor removes it.
func (t *Table) StaysHere(row change.Row) bool {
	layer, _ := t.layerOf(row)
	return layer != nil && !layer.Inherited && layer.Unfit != catalog.Gone
}

// staysBelow is StaysHere for a captured row, which is logged before the catalog has its new table.
func (t *Table) staysBelow(row change.Row) bool {
	layer, describes := t.layerOf(row)
	return describes && (layer == nil || !layer.Inherited)
}
