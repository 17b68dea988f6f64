package apply

import (
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

func TestAChangeMustIdentifyItsRow(t *testing.T) {
	keyed := &route.Table{Table: &catalog.Table{Columns: make([]catalog.Column, 2), Key: []int{0}}}
	keyless := &route.Table{Table: &catalog.Table{Columns: make([]catalog.Column, 2)}}
	key, rest := change.Row{change.Int(1), {}}, change.Row{{}, change.Int(1)}
	for name, c := range map[string]struct {
		table  *route.Table
		change change.Change
		want   bool
	}{
		"update by key":          {keyed, change.Change{Op: change.Update, Old: key, New: rest}, true},
		"delete without its key": {keyed, change.Change{Op: change.Delete, Old: rest}, false},
		"insert without its key": {keyed, change.Change{Op: change.Insert, New: rest}, false},
		"delete of any row":      {keyless, change.Change{Op: change.Delete, Old: make(change.Row, 2)}, false},
	} {
		if got := identifiesRow(c.table, &c.change); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
