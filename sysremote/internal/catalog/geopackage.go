package catalog

import "example.org/dbremote/sysremote/internal/change"

// LayerList is the table in which a GeoPackage lists its layers.
const LayerList = "gpkg_contents"

// layerMethods keep a layer's extent around the features of all sites, and its time of change at the latest.
var layerMethods = map[string]Method{"min_x": ByMin, "min_y": ByMin, "max_x": ByMax, "max_y": ByMax, "last_change": ByMax}

// Summary returns the method that merges a column which only sums up other rows, or "". Nothing is lost by
// such a merge, so it is no conflict. A rule that was declared comes first.
func Summary(c *Catalog, t *Table, column change.ColumnID) Method {
	if !SameName(t.Name, LayerList) {
		return ""
	}
	for _, r := range c.Rules {
		if r.Table == t.ID && (r.Column == 0 || r.Column == column) {
			return ""
		}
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

// MadeHere reports whether a table is this site's own, and not one that came from above and may since have left the share.
func (c *Catalog) MadeHere(t *Table) bool { return !t.Inherited && t.ID >= change.TableID(c.firstID()) }
