package recovery

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// CanEnd reports whether [End] has anything to do, given all peers.
func CanEnd(tx *site.ControlTx, all []*peers.State) bool {
	begun := tx.Catalog().Restored
	for _, p := range all {
		s := stateOf(p)
		if begun = begun || s.Named || s.Leapt; restore.Busy(s, factsOf(p)) {
			return false
		}
	}
	return begun
}

// End ends what a restored site does for all its peers, once none of them needs it any more.
func End(tx *site.Tx) error {
	all, err := peers.Extracted(tx.ControlTx)
	if err != nil || !CanEnd(tx.ControlTx, all) {
		return err
	}
	for _, p := range all {
		step(p, restore.Event{Kind: restore.AllDone})
	}
	if err := endPartial(tx, all); err != nil {
		return err
	}
	if err := peers.Save(tx.ControlTx, all...); err != nil {
		return err
	}
	if err := tx.Store.WrittenRows.Clear(); err != nil {
		return err
	}
	if err := tx.Store.Values.Forget(store.Former); err != nil {
		return err
	}
	if err := tx.Store.Log.DropQueued(store.Former); err != nil || !tx.Catalog().Restored {
		return err
	}
	return tx.EditCatalog(func(c *catalog.Catalog) { c.Restored = false })
}
