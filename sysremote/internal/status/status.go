// Package status reads a site's state, and names the problems that need a person. It writes nothing.
package status

import (
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/verify"
)

// A Status is a site's state at one moment. docs/output.md describes its JSON.
type Status struct {
	Site    string    `json:"site"`
	Address string    `json:"address"`
	Link    string    `json:"link"`
	Time    time.Time `json:"time"`
	// Depth is how many sites there are above this one.
	Depth int `json:"depth"`
	// Standby is set if this site can be promoted.
	Standby bool `json:"standby"`
	// Problems are all that needs a person, the worst first.
	Problems []Problem `json:"problems"`
	// Captured is about how many changes the next run will find.
	Captured int64 `json:"captured"`
	// Held and Conflicts count the exceptions of each kind.
	Held      int64     `json:"held"`
	Conflicts int64     `json:"conflicts"`
	Log       LogStatus `json:"log"`
	// Peers has the worst peer first, and each peer's channels together with main first.
	Peers  []PeerStatus  `json:"peers"`
	Groups []GroupStatus `json:"groups"`
	// Failures are what the latest runs could not do, whether or not that is a problem yet.
	Failures []Failure `json:"failures"`
	// Undone has the tables in which the consolidated site has undone this site's changes in the last 30 days.
	Undone []Undone `json:"undone"`
	// Audits has an entry for each captured table of a SQLite site.
	Audits []AuditStatus `json:"audits"`
}

// An AuditStatus says when a table was last checked whole for writes that no trigger saw.
type AuditStatus struct {
	Table   string     `json:"table"`
	Checked *time.Time `json:"checked"`
}

// A LogStatus says how much of the log is kept, and why.
type LogStatus struct {
	Bytes int64 `json:"bytes"`
	// KeptFor is the peer that needs the oldest part, which was logged at Oldest. It needs KeptBytes in all.
	KeptFor   string     `json:"kept_for"`
	KeptBytes int64      `json:"kept_bytes"`
	Oldest    *time.Time `json:"oldest"`
}

// A PeerStatus is one row of SYSREMOTEUSER, and what follows from it.
type PeerStatus struct {
	Name         string `json:"name"`
	Channel      string `json:"channel"`
	State        State  `json:"state"`
	Address      string `json:"address"`
	LinkName     string `json:"link_name"`
	Consolidated bool   `json:"consolidated"`
	Extracted    bool   `json:"extracted"`
	OneWay       bool   `json:"one_way"`
	Standby      bool   `json:"standby"`
	// Joining is set, at both sites, until an invited remote has its first load.
	Joining peers.JoinStage `json:"joining"`

	LogSent         offsets.Offset `json:"log_sent"`
	ConfirmSent     offsets.Offset `json:"confirm_sent"`
	LogReceived     offsets.Offset `json:"log_received"`
	ConfirmReceived offsets.Offset `json:"confirm_received"`
	SendCount       int64          `json:"send_count"`
	ReceiveCount    int64          `json:"receive_count"`
	ResendCount     int64          `json:"resend_count"`
	RereceiveCount  int64          `json:"rereceive_count"`
	TimeSent        *time.Time     `json:"time_sent"`
	TimeReceived    *time.Time     `json:"time_received"`
	// TimeCommitted is when the peer logged LogReceived, by its own clock.
	TimeCommitted *time.Time `json:"time_committed"`

	// Unsent and Unconfirmed count changes in the log: not sent, and sent but not confirmed.
	Unsent      int64 `json:"unsent"`
	Unconfirmed int64 `json:"unconfirmed"`
	// OldestUnconfirmed is when the oldest of either was logged.
	OldestUnconfirmed *time.Time `json:"oldest_unconfirmed"`
	// LogBytes is how much of the log is kept for it. Peers with one share have the same bytes in common.
	LogBytes int64 `json:"log_bytes"`
	// Waiting counts the peer's messages that are stored and not yet applied.
	Waiting int64 `json:"waiting"`
	// Wait is set while they must wait although none is missing.
	Wait *Wait `json:"wait"`
	// Latency is that of the last commit applied, or nil.
	Latency  *Latency `json:"latency"`
	Sent     Traffic  `json:"sent"`
	Received Traffic  `json:"received"`
	// ConfirmCode confirms LogReceived when it is given to ConfirmByCode at the peer.
	ConfirmCode string             `json:"confirm_code"`
	Stopped     *site.StoppedError `json:"stopped"`
	// Advice is a sentence on what a person might do, if the peer is not stopped.
	Advice string `json:"advice"`

	// Held and Verification are about the whole peer, and so only in the row of its main channel.
	Held         int64           `json:"held"`
	Verification *verify.Outcome `json:"verification"`
	// Subscriptions are a remote's, likewise.
	Subscriptions []Subscription `json:"subscriptions"`
	// Report is nil for the consolidated site, and for a remote that has made none. It too is only in that row.
	Report *Reported `json:"report"`
	// ExpectEvery is the longest that the remote may be silent, in seconds, or 0.
	ExpectEvery float64 `json:"expect_every_seconds"`

	// gapSince is when the first message after a missing one arrived, or nil.
	gapSince  *time.Time
	gapRemedy string
	// ifForgotten adds to the remedy for a consolidated site that does not confirm.
	ifForgotten string
}

// Backlog counts the changes that the peer is not known to have.
func (p *PeerStatus) Backlog() int64 { return p.Unsent + p.Unconfirmed }

// A Wait is why a peer's changes are not applied yet.
type Wait struct {
	// Channel is the channel that they wait for, if it is one.
	Channel string `json:"channel"`
	// Reason ends the sentence "They wait because".
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
}

// A Latency is the seconds from a peer's logging a commit to our applying it. It is
// the sum of three parts: until its message was sealed, until that was stored here, and the rest.
type Latency struct {
	Total   float64 `json:"total_seconds"`
	Capture float64 `json:"capture_seconds"`
	Link    float64 `json:"link_seconds"`
	Apply   float64 `json:"apply_seconds"`
}

// Traffic counts changes, and the messages that carried them, since extraction.
type Traffic struct {
	Changes  int64 `json:"changes"`
	Messages int64 `json:"messages"`
}
