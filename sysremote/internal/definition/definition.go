// Package definition describes a remote's share to it: its tables, its channels, its targets and its terms.
package definition

import (
	"encoding/json"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Definition is all that a remote knows of its share, and nothing of the rest.
// Extraction gives it the first. Later ones reach it through the log, as JSON.
type Definition struct {
	Schema
	catalog.Arrangement
	// Targets describe its targets, whose sources are not among Tables.
	Targets []*catalog.TargetDefinition `json:"feeds,omitempty"`
	// Address is the remote's own.
	Address string            `json:"address"`
	Terms   catalog.Terms     `json:"terms"`
	Keys    catalog.KeyBlocks `json:"keys"`
	// Sequences holds the highest id given out in each table, in any share.
	Sequences map[change.TableID]int64 `json:"sequences,omitempty"`
	// Numbers holds the same for the counters that are no key's, by their names.
	Numbers map[string]int64 `json:"numbers,omitempty"`
	// Counters are the sequences that are no table's counter.
	Counters []catalog.Sequence `json:"counters,omitempty"`
	// NoGlobalKeys is set if what the remote shares with remotes of its own gets global keys only by a statement.
	NoGlobalKeys bool `json:"no_global_keys,omitempty"`
	// UploadOnly lists the tables of which the remote is sent no rows.
	UploadOnly []change.TableID `json:"upload_only,omitempty"`
	// Dropped lists the tables that have left the share because they no longer exist.
	Dropped []change.TableID `json:"dropped,omitempty"`
	// Initial holds the values for columns that are new to the remote. It is for one that has been upgraded.
	Initial InitialValues `json:"initial,omitempty"`
	// Local is set if the remote is to reach this schema by a migration of its own.
	Local bool `json:"local,omitempty"`
	// Spelling is the one that the remote is to take, if this is its first definition.
	Spelling catalog.Spelling `json:"spelling,omitempty"`
	// Amounts, likewise, is set if the definitions say which columns are [catalog.Money].
	Amounts bool `json:"amounts,omitempty"`
	// Triggers, unless nil, are the remote's as the consolidated site knows them. One that was restored may have forgotten some.
	Triggers *[]catalog.Trigger `json:"triggers,omitempty"`
	// AsksTriggers is set if it has not been told of them, as it may have been under the former release, and has some itself.
	AsksTriggers bool `json:"asks_triggers,omitempty"`
	// Withholds is set if some tables wait until the remote has said that it can take them. Its confirmation of this says so.
	Withholds bool `json:"withholds,omitempty"`
	// Standbys are those of the consolidated site. Standby is set if the remote is one, and it is then given a Briefing.
	Standbys catalog.Standbys `json:"standbys,omitzero"`
	Standby  bool             `json:"standby,omitempty"`
	Briefing *Briefing        `json:"briefing,omitempty"`
	// LocalVersion is set if the remote is to keep its own user_version.
	LocalVersion bool `json:"local_version,omitempty"`
}

// A Schema is the schema of a share. The remote stores it, to compare the next definition with.
type Schema struct {
	Tables []*catalog.Table  `json:"tables"`
	Dump   engine.SchemaDump `json:"blueprint"`
	Rules  []catalog.Rule    `json:"rules,omitempty"`
}

// Floor returns the number that a counter is to start above, and false if the definition gives none.
func (def *Definition) Floor(n catalog.TableCounter) (floor int64, given bool) {
	if n.IsKey() {
		floor, given = def.Sequences[n.Table.ID]
	} else {
		floor, given = def.Numbers[n.Name]
	}
	return floor, given
}

// raiseFloor keeps the highest, since one sequence may fill several columns.
func (def *Definition) raiseFloor(n catalog.TableCounter, floor int64) {
	if def.Sequences == nil {
		def.Sequences, def.Numbers = map[change.TableID]int64{}, map[string]int64{}
	}
	if before, given := def.Floor(n); given && before >= floor {
		return
	}
	if n.IsKey() {
		def.Sequences[n.Table.ID] = floor
	} else {
		def.Numbers[n.Name] = floor
	}
}

// Decode reads a definition from the log.
func Decode(blob string) (*Definition, error) {
	def := new(Definition)
	return def, json.Unmarshal([]byte(blob), def)
}
