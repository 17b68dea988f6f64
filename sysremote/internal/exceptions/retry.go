package exceptions

import (
	"errors"
	"fmt"
	"math"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

var errByHand = errors.New("it holds no change that is known to be right: " +
	"look at its rows, put them right by hand if need be, and discard it")

// retry makes the exceptions' changes as if they were written here now, in the order of their ids, and removes them.
func retry(tx *site.Tx, ids []int64, set []assignment) error {
	// A row from the consolidated site may have changed there since, so it is asked for and not written.
	var fromAbove []*store.Exception
	err := tx.InSession("", func(session *apply.Session) error {
		copies, targets := session.NewRetrier(), tx.Targets().NewRetrier(session)
		err := remove(tx.ControlTx, ids, func(e *store.Exception) error {
			if e.ByHand {
				return errByHand
			}
			if err := assign(tx, e, set); err != nil {
				return err
			}
			switch parent := tx.Catalog().Parent(); {
			case parent == nil || e.Site != parent.Name:
				return copies.Retry(e)
			case len(set) > 0:
				return fmt.Errorf("its row is as %s has it, so no value can be set here: change the row there", parent.Name)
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

// Discard removes for good this site's exceptions that a filter picks, and returns how many.
func Discard(tx *site.ControlTx, f Filter) (int, error) { return discard(tx, f, math.MaxInt64) }

func discard(tx *site.ControlTx, f Filter, newest int64) (int, error) {
	ids, err := choose(tx, f, newest, false)
	if err != nil {
		return 0, err
	}
	return len(ids), remove(tx, ids, func(*store.Exception) error { return nil })
}

func remove(tx *site.ControlTx, ids []int64, use func(*store.Exception) error) error {
	for _, id := range ids {
		e, err := tx.Store.Exceptions.From(id)
		if err != nil {
			return err
		}
		if e == nil || e.ID != id {
			continue // The retry of an earlier one has dealt with it.
		}
		if err := use(e); err != nil {
			return fmt.Errorf("exception %d on %s still cannot be applied, so nothing was changed: %w", id, e.Table, err)
		}
		if err := tx.Store.Exceptions.Drop(id); err != nil {
			return err
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return tx.Store.Notes.Drop(store.Note{Kind: store.FailedOrder})
}
