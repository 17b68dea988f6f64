package schema

import (
	"encoding/json"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
)

// A report is what a remote sends up in a Define instruction. A site of format 1 reads only Tables.
type report struct {
	// Tables says what a migration at the remote did to inherited tables.
	Tables []tableReport `json:"tables"`
	// KeyBlocks is how many the remote needs, to have enough for remotes of its own.
	KeyBlocks int64 `json:"key_blocks,omitempty"`
	// Upgraded asks for the definition again, of which the remote's former program kept only what it knew.
	Upgraded bool `json:"upgraded,omitempty"`
	// Computed asks for the values of generated columns.
	Computed bool `json:"computed,omitempty"`
	// Triggers, unless nil, are those that have run on the changes which follow.
	Triggers *[]catalog.Trigger `json:"triggers,omitempty"`
}

// send logs the report, unless it says nothing or there is nobody to hear it.
func (r report) send(tx *site.Tx) error {
	parent := tx.Catalog().Parent()
	asks := r.KeyBlocks != 0 || r.Upgraded || r.Computed || r.Triggers != nil
	if parent == nil || r.Tables == nil && (!asks || peers.Unreachable(parent)) {
		return nil
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return peers.Instruct(tx, parent.Name, change.Define, encoded)
}

// HandleReport carries out a remote's Define instruction.
func HandleReport(tx *site.Tx, remote string, in backlog.Instruction) error {
	var r report
	if json.Unmarshal([]byte(in.Blob), &r) != nil {
		return message.ErrDamaged
	}
	if err := checkMigration(tx.Catalog(), remote, r.Tables, in); err != nil {
		return err
	}
	if asked := min(r.KeyBlocks, catalog.MaxSeats); asked > tx.Catalog().Peer(remote).AskedBlocks {
		next := tx.Catalog().Clone()
		next.Peer(remote).AskedBlocks = asked
		if err := Revise(tx, Revision{Next: next, SchemaOnly: true}); err != nil {
			return err
		}
	}
	if err := takeNeeds(tx, remote, r); err != nil {
		return err
	}
	if !r.Upgraded {
		return nil
	}
	return ResendDefinition(tx, tx.Catalog().Peer(remote))
}

// takeNeeds records what a remote's database cannot do by itself.
func takeNeeds(tx *site.Tx, remote string, r report) error {
	if r.Triggers != nil {
		tell := func(c *catalog.Catalog) { c.Peer(remote).Triggers, c.Peer(remote).TellsTriggers = *r.Triggers, true }
		if err := tx.EditCatalog(tell); err != nil {
			return err
		}
		if err := tx.LoadCatalog(); err != nil {
			return err
		}
	}
	if !r.Computed {
		return nil
	}
	next := tx.Catalog().Clone()
	return Revise(tx, Revision{Next: next, RebuildMembership: catalog.SupplyComputed(next, next.Peer(remote))})
}

// ReportTriggers tells the consolidated site of this site's triggers, unless it knows them.
func ReportTriggers(tx *site.Tx) error {
	next := tx.Catalog().Clone()
	r := report{Triggers: catalog.TriggersToTell(next)}
	if r.Triggers == nil {
		return nil
	}
	if err := tx.SetCatalog(next); err != nil {
		return err
	}
	return r.send(tx)
}

// AskForComputed has the consolidated site send the values of generated columns from now on.
func AskForComputed(tx *site.Tx) error { return report{Computed: true}.send(tx) }
