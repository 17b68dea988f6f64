package outbox

import (
	"encoding/base64"
	"time"

	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/store"
)

// An addition goes with a sending's last message, or after it if that has no room: this site's report, or the edition of a remote's.
type addition struct {
	report  *health.Report
	edition health.Edition
	// needed is set if it is worth a message of its own.
	needed bool
}

// unheardReport returns this site's report if it goes by the stream, and the consolidated site is not known to have it.
func (p planner) unheardReport(st *store.StreamState) (*store.Report, error) {
	if !p.peer.Consolidated || !p.carriesReports(st) {
		return nil, nil
	}
	own, err := p.tx.Store.Reports.Get(p.peer.Name)
	if err != nil || own.Edition == "" || own.Edition == own.Heard {
		return nil, err
	}
	return own, nil
}

func (p planner) carriesReports(st *store.StreamState) bool {
	return p.peer.Upgraded && p.peer.KeepDays == 0 && st == p.peer.Main() && !st.Diverged && !p.tx.Outdated()
}

// additionTo returns what is added to a sending that is due anyway, or nil.
func (p planner) additionTo(st *store.StreamState, unheard *store.Report, probe bool) (*addition, error) {
	switch {
	case !p.carriesReports(st), probe && st.Probes%2 == 1 && p.options.Stick == nil:
		// Every second probe is plain, for a peer that was put back on the first release and has not said so yet.
		return nil, nil
	case !p.peer.Consolidated:
		theirs, err := p.tx.Store.Reports.Get(p.peer.Name)
		if err != nil || theirs.Edition == "" {
			return nil, err
		}
		return &addition{edition: theirs.Edition, needed: st.Owed}, nil
	case unheard == nil:
		return nil, nil
	}
	report, err := health.Decode(unheard.Body)
	return &addition{report: report, edition: unheard.Edition, needed: true}, err
}

// addTo reports whether a message of at most limit bytes has room.
func (a *addition) addTo(m *message.Message, limit int) bool {
	with := *m
	if a.report == nil {
		with.Extra.Heard = string(a.edition)
	} else {
		const framing = 16
		with.Extra.Edition, with.Extra.Health = string(a.edition), []byte{0}
		with.Extra.Health = a.report.Pack(base64.StdEncoding.DecodedLen(max(limit-with.Overhead()-framing, 0)))
	}
	if with.Overhead()+len(with.Payload) > limit {
		return false
	}
	*m = with
	return true
}

// keepInTouch reports whether EXPECT EVERY makes a message due, given when the last was sent. A remote speaks three
// times in each interval, so that one message may be lost and another late. One of the first release has to be asked.
func (p planner) keepInTouch(st *store.StreamState, sent time.Time) (due, ask bool) {
	third, now := p.peer.ExpectEvery/3, p.tx.Now()
	if third == 0 || st != p.peer.Main() || st.Diverged || now.Sub(sent).Abs() < third {
		return false, false
	}
	ask = !p.peer.Consolidated && !p.peer.Upgraded && now.Sub(peers.LastHeard(p.peer)).Abs() >= third
	return p.peer.Consolidated || ask, ask
}
