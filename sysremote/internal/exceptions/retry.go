package exceptions

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Retry makes the exceptions' changes as if they were written here now, in the order of their ids, and removes them.
func Retry(tx *site.Tx, ids []int64) error {
	// A row from the consolidated site may have changed there since, so it is asked for and not written.
	var fromAbove []*store.Exception
	err := tx.InSession("", func(session *apply.Session) error {
		copies, targets := session.NewRetrier(), tx.Targets().NewRetrier(session)
		err := remove(tx.ControlTx, ids, func(e *store.Exception) error {
			switch parent := tx.Catalog().Parent(); {
			case parent == nil || e.Site != parent.Name:
				return copies.Retry(e)
			case tx.Catalog().LocalTarget(e.TableID) != nil:
				return targets.Retry(e)
			}
			fromAbove = append(fromAbove, e)
			return nil
		})
		if err != nil {
			return err
		}
		if err := copies.Close(); err != nil {
			return err
		}
		return targets.Close()
	})
	if err != nil {
		return err
	}
	for _, e := range fromAbove {
		if err := tx.InSession(e.Site, func(session *apply.Session) error { return session.AskAgain(e) }); err != nil {
			return err
		}
	}
	return globalkey.Advance(tx)
}

// Discard removes exceptions for good.
func Discard(tx *site.ControlTx, ids []int64) error {
	return remove(tx, ids, func(*store.Exception) error { return nil })
}

func remove(tx *site.ControlTx, ids []int64, use func(*store.Exception) error) error {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		e, err := tx.Store.Exceptions.From(id)
		if err != nil {
			return err
		}
		if e == nil || e.ID != id {
			return fmt.Errorf("there is no exception %d: to list them, run: dbremote exceptions", id)
		}
		if err := use(e); err != nil {
			return fmt.Errorf("exception %d on %s still cannot be applied, so nothing was changed: %w", id, e.Table, err)
		}
		if err := tx.Store.Exceptions.Drop(id); err != nil {
			return err
		}
	}
	return nil
}
