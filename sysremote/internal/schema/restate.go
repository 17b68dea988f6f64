package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// A Restating picks the tables that remotes are to be sent whole.
type Restating struct {
	Tables []change.TableID
	// IfWider lists tables that are picked only for the remotes which gain a column of them.
	IfWider []change.TableID
	// Followers picks all tables under FOLLOWS.
	Followers bool
}

func (r Restating) picks(v *route.View) bool {
	return r.Followers && v.Table.InFollows() || slices.Contains(r.Tables, v.Table.ID)
}

func (r Restating) byRemote(tx *site.Tx) map[string][]change.TableID {
	picked := map[string][]change.TableID{}
	if len(r.Tables) == 0 && !r.Followers {
		return picked
	}
	for _, remote := range catalog.Remotes(tx.Catalog()) {
		for _, v := range tx.Plan.Share(remote.Name).Views() {
			if r.picks(v) {
				picked[remote.Name] = append(picked[remote.Name], v.Table.ID)
			}
		}
	}
	return picked
}

// RestateToRemotes logs, for each remote, all its rows of those tables.
func RestateToRemotes(tx *site.Tx, r Restating) error { return restate(tx, r.byRemote(tx)) }

func restate(tx *site.Tx, tables map[string][]change.TableID) error {
	if len(tables) == 0 {
		return nil
	}
	return notifyRemotes(tx, Revision{Restate: tables}, new(newColumns))
}

// AskForTables asks the consolidated site for every row of those tables that come from it.
func AskForTables(tx *site.Tx, ids []change.TableID) error {
	return tx.Log(tx.Catalog().Parent().Name, func(log *route.LogWriter) error {
		for _, id := range ids {
			if !tx.Plan.Table(id).Inherited {
				continue
			}
			if err := log.ToOrigin().Add(&change.Change{Op: change.BeginSweep, Table: id}); err != nil {
				return err
			}
		}
		return nil
	})
}
