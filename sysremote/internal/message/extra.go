package message

import (
	"encoding/json"

	"example.org/dbremote/offsets"
)

// Extra is what a message says besides, as JSON, to a peer that runs a later release than the first. Unknown members are ignored.
type Extra struct {
	// End is the end of the sender's log. It places the confirmation there, in case the sender is restored.
	End int64 `json:"end,omitempty"`
	// Health is a remote's packed report on itself, and Edition names that.
	Health  []byte `json:"health,omitempty"`
	Edition string `json:"edition,omitempty"`
	// Heard is the Edition that the consolidated site has.
	Heard string `json:"heard,omitempty"`
	// Kept is how far the sender's standbys have the recipient's log, if that is less than the message confirms.
	Kept *offsets.Offset `json:"kept,omitempty"`
	// Limit is the largest message that the sender's line carries. It counts with a request to send again.
	Limit int `json:"limit,omitempty"`
	// Stored goes with a request to send again, and says what need not be. See [EncodeStored].
	Stored string `json:"stored,omitempty"`
	// Promotion is set by a promoted standby, for the former top and its remotes.
	Promotion *Promotion `json:"promotion,omitempty"`
}

// encode returns nil if there is nothing to say.
func (e *Extra) encode() []byte {
	encoded, _ := json.Marshal(e) // Plain values always encode.
	if string(encoded) == "{}" {
		return nil
	}
	return encoded
}
