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
	// Dropped lists the tables that have left the share because they no longer exist.
	Dropped []change.TableID `json:"dropped,omitempty"`
	// Local is set if the remote is to reach this schema by a migration of its own.
	Local bool `json:"local,omitempty"`
}

// A Schema is the schema of a share. The remote stores it, to compare the next definition with.
type Schema struct {
	Tables []*catalog.Table  `json:"tables"`
	Dump   engine.SchemaDump `json:"blueprint"`
	Rules  []catalog.Rule    `json:"rules,omitempty"`
}

// Decode reads a definition from the log.
func Decode(blob string) (*Definition, error) {
	def := new(Definition)
	return def, json.Unmarshal([]byte(blob), def)
}
