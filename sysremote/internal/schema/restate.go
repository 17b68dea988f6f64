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
	// IfWider holds former states of tables. Each is picked for the remotes whose share has a column that it lacked.
	IfWider []*catalog.Table
	// Followers picks all tables under FOLLOWS.
	Followers bool
}

func (r Restating) picks(v *route.View) bool {
	inShare := func(c catalog.Column) bool { return v.Visible(v.Table.Position(c.ID)) }
	wider := func(was *catalog.Table) bool {
		return was.ID == v.Table.ID && slices.ContainsFunc(v.Table.Beyond(was), inShare)
	}
	return slices.ContainsFunc(r.IfWider, wider) || r.Followers && v.Table.InFollows() || slices.Contains(r.Tables, v.Table.ID)
}

// RestateToRemotes logs, for each remote, all its rows of those tables.
func RestateToRemotes(tx *site.Tx, r Restating) error {
	restate := map[string][]change.TableID{}
	for _, remote := range tx.Catalog().Peers {
		if remote.Consolidated || !remote.Extracted {
			continue
		}
		for _, v := range tx.Plan.Share(remote.Name).Views() {
			if r.picks(v) {
				restate[remote.Name] = append(restate[remote.Name], v.Table.ID)
			}
		}
	}
	if len(restate) == 0 {
		return nil
	}
	return notifyRemotes(tx, Revision{Restate: restate})
}

// AskForTables asks the consolidated site for every row of those tables that come from it.
func AskForTables(tx *site.Tx, ids []change.TableID) error {
	return tx.Log(tx.Catalog().Parent().Name, func(log *route.LogWriter) error {
		for _, id := range ids {
			if !tx.Plan.Table(id).Inherited {
				continue
			}
			if err := log.AddForOrigin(&change.Change{Op: change.BeginSweep, Table: id}); err != nil {
				return err
			}
		}
		return nil
	})
}
