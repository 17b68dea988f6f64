package route

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// keepUncopied keeps a peer's change to a table that has a copy, which lacks it. From the first such change on
// the application's are kept too, since they may undo it on purpose.
func (l *LogWriter) keepUncopied(t *Table, c *change.Change) error {
	uncopied := l.plan.store.Uncopied
	if l.origin != "" {
		delete(l.noneUncopied, t.ID)
	} else if l.noneUncopied[t.ID] {
		return nil
	} else if begun, err := uncopied.Any(t.ID); !begun {
		l.noneUncopied[t.ID] = err == nil
		return err
	}
	return uncopied.Add(t.ID, store.CellsOf(t.Wide, c.Old), store.CellsOf(t.Wide, c.New))
}
