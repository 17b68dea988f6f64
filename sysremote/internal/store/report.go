package store

import (
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/health"
)

var reportTable = engine.ControlTable{
	Name: "sysremotereport", Key: []string{"user_name"}, Large: true,
	Columns: []engine.ControlColumn{text("user_name"), text("edition"), text("heard"), text("time_made"), text("report")},
}

// A Report is the last that a remote has made. In the row of the consolidated site it is this site's own.
type Report struct {
	Peer    string
	Edition health.Edition
	// Heard is the edition of this site's own report that the consolidated site has said it has.
	Heard health.Edition
	// Time is when it was made or, for a remote's, received.
	Time time.Time
	// Body is the encoded report.
	Body string
}

// Reports stores a report for each peer.
type Reports struct{ conn }

func readReport(r change.Row) *Report {
	return &Report{
		Peer: r[0].Bytes(), Edition: health.Edition(r[1].Bytes()), Heard: health.Edition(r[2].Bytes()), Time: readTime(r[3]), Body: r[4].Bytes(),
	}
}

// Get returns a peer's, which is empty if there is none.
func (s Reports) Get(peer string) (*Report, error) {
	row, err := s.one("SELECT * FROM sysremotereport WHERE user_name = ?", change.String(peer))
	if row == nil {
		return &Report{Peer: peer}, err
	}
	return readReport(row), err
}

// Each visits them all, in the order of the peers' names. visit must not use the database.
func (s Reports) Each(visit func(*Report) error) error {
	return s.db.Query("SELECT * FROM sysremotereport ORDER BY user_name", nil, func(r change.Row) error { return visit(readReport(r)) })
}

// Set adds or replaces one.
func (s Reports) Set(r *Report) error {
	return s.put(reportTable, change.Row{
		change.String(r.Peer), change.String(string(r.Edition)), change.String(string(r.Heard)), timeValue(r.Time), change.String(r.Body),
	})
}

// Drop removes a peer's.
func (s Reports) Drop(peer string) error {
	return s.exec("DELETE FROM sysremotereport WHERE user_name = ?", change.String(peer))
}
