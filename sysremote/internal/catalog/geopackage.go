package catalog

import "example.org/dbremote/sysremote/internal/change"

// LayerList is the table in which a GeoPackage lists its layers.
const LayerList = "gpkg_contents"

// layerMethods keep a layer's extent around the features of all sites, and its time of change at the latest.
var layerMethods = map[string]Method{"min_x": ByMin, "min_y": ByMin, "max_x": ByMax, "max_y": ByMax, "last_change": ByMax}

// MergeMethod returns the method that merges a column which only sums up other rows, or "". Nothing is lost by
// such a merge, so it is no conflict. A rule that was declared comes first.
func MergeMethod(c *Catalog, t *Table, column change.ColumnID) Method {
	if !SameName(t.Name, LayerList) || HasRule(c, t.ID, column) {
		return ""
	}
	return layerMethods[Fold(t.Columns[t.Position(column)].Name)]
}

// LayerColumn returns the position of the column by which one of a GeoPackage's own tables names a layer, or -1.
func LayerColumn(c *Catalog, t *Table) int {
	const prefix = "gpkg_"
	if !SameName(t.Name[:min(len(t.Name), len(prefix))], prefix) || c.Table(LayerList) == nil {
		return -1
	}
	return t.Column("table_name")
}
