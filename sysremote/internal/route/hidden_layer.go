package route

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A share that lacks a GeoPackage's layer also lacks the rows that describe it. They would tell its name
// and its extent, and GDAL would look for its table.

// hiddenLayers picks those rows in one of a GeoPackage's own tables.
type hiddenLayers struct {
	column int
	// names are those of the tables outside the share, folded and in order.
	names []string
}

// hideLayers must come after the share has all its views.
func (s *Share) hideLayers(c *catalog.Catalog) {
	if c.Table(catalog.LayerList) == nil {
		return
	}
	var names []string
	for _, t := range c.Tables {
		if t.Unfit != catalog.Gone && s.View(t.ID) == nil {
			names = append(names, catalog.Fold(t.Name))
		}
	}
	slices.Sort(names)
	for _, v := range s.views {
		if column := catalog.LayerColumn(c, v.Table.Table); column >= 0 {
			v.hidden = hiddenLayers{column: column, names: names}
		}
	}
}

// has reports whether a row describes a layer outside the share.
func (h *hiddenLayers) has(row change.Row) bool {
	return h.names != nil && slices.Contains(h.names, catalog.Fold(row[h.column].Bytes()))
}

func (h *hiddenLayers) digest() string {
	if h.names == nil {
		return ""
	}
	return digest(strings.Join(h.names, "\x00"))
}
