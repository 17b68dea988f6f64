package site

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A saltRecorder keeps the random numbers of one run's captured changes. A peer that is restored has lost the
// checksums by which it would know those changes, should a backup of this site bring them back.
type saltRecorder struct {
	tx      *Tx
	changes int
	list    store.SaltList
}

func (r *saltRecorder) add(c *change.Change) {
	if r.changes++; r.changes >= store.MaxSalts {
		return
	}
	if t := r.tx.Plan.Table(c.Table); t != nil && t.Counted {
		r.list = r.list.With(c.Time)
	}
}

// save comes after the log has stored the run, and before capture is cleared.
func (r *saltRecorder) save(log *route.LogWriter) error {
	tx := r.tx
	counted := func(t *catalog.Table) bool { return t.Captured && t.Counted }
	if r.changes >= store.MaxSalts && slices.ContainsFunc(tx.Catalog().Tables, counted) {
		r.list = r.list.With(0)
	}
	if r.list == nil {
		return nil
	}
	if salt, err := tx.DB.Capture().Salt(); salt == 0 || err != nil {
		return err
	}
	return tx.Store.Salts.Add("", log.Mark(), tx.Now().UnixMilli(), r.list)
}
