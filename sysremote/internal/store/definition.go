package store

import (
	"encoding/json"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var sentDefinitionTable = engine.ControlTable{
	Name: "sysremotetold", Key: []string{"user_name"}, Large: true,
	Columns: []engine.ControlColumn{text("user_name"), text("digests")},
}

// A remote keeps the tables and the schema that it was last sent. Whatever else its database has is its own.
var receivedSchemaTable = engine.ControlTable{
	Name: "sysremoteshape", Key: []string{"id"}, Large: true,
	Columns: []engine.ControlColumn{integer("id"), text("shape")},
}

// A SentDefinition holds digests of the last definition that was sent to a remote. Comparing them
// with a changed catalog shows what that remote must be sent next.
type SentDefinition struct {
	Definition string                       `json:"definition"`
	Address    string                       `json:"address"`
	LinkName   string                       `json:"link_name,omitempty"`
	Tables     map[change.TableID]SentTable `json:"tables"`
	// Channels holds a digest of all that the changes on each channel depend on.
	Channels map[string]string `json:"channels,omitempty"`
	// Briefing is a digest of what a standby was last given to take over with.
	Briefing string `json:"briefing,omitempty"`
	// Links holds the TYPE of each channel.
	Links map[string]string `json:"links,omitempty"`
}

// A SentTable holds a digest of the rows and columns that a remote has of one
// table, and one of each stopped subscription's part in that.
type SentTable struct {
	Share   string   `json:"share"`
	Stopped []string `json:"stopped,omitempty"`
	// Layers is a digest of the layers whose rows the remote lacks, in one of a GeoPackage's own tables.
	Layers string `json:"layers,omitempty"`
	// Target is set if the remote stores the table as a target. It is then not emptied when it leaves the share.
	Target bool `json:"target,omitempty"`
	// UploadOnly is set if the remote has only the rows that it has made.
	UploadOnly bool `json:"upload_only,omitempty"`
}

// Definitions stores what was last sent to each remote about its share, and at a remote what was last received.
type Definitions struct{ conn }

// Sent returns the digests of a remote's last definition, or nil if it is only now being extracted.
func (s Definitions) Sent(peer string) (*SentDefinition, error) {
	row, err := s.one("SELECT digests FROM sysremotetold WHERE user_name = ?", change.String(peer))
	if row == nil {
		return nil, err
	}
	sent := new(SentDefinition)
	return sent, json.Unmarshal([]byte(row[0].Bytes()), sent)
}

// SetSent records the digests of a remote's last definition.
func (s Definitions) SetSent(peer string, sent *SentDefinition) error {
	encoded, err := json.Marshal(sent)
	if err != nil {
		return err
	}
	return s.put(sentDefinitionTable, change.Row{change.String(peer), change.String(string(encoded))})
}

// Received returns the schema in the last definition that this remote received, or "".
func (s Definitions) Received() (string, error) {
	return s.bytes("SELECT shape FROM sysremoteshape")
}

// SetReceived stores the schema of a received definition, for the next to be compared with.
func (s Definitions) SetReceived(shape string) error {
	return s.put(receivedSchemaTable, change.Row{change.Int(1), change.String(shape)})
}
