package dbschema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

// MarkerPrefix starts the name of a marker: a trigger that gives a table an identity, since SQLite moves it along with
// every rename and VACUUM keeps it. It is on the update of a column that no table has, so it is never compiled or run.
const MarkerPrefix = Prefix + "marker_"

// IsMarker reports whether an object is a marker.
func IsMarker(o *Object) bool { return o.Kind == KindTrigger && HasPrefix(o.Name, MarkerPrefix) }

// MarkerOf returns the name of a table's marker, or "".
func (ps *Schema) MarkerOf(table string) string {
	triggers := ps.Triggers[catalog.Fold(table)]
	if at := slices.IndexFunc(triggers, IsMarker); at >= 0 {
		return triggers[at].Name
	}
	return ""
}
