package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote/internal/store"
)

const (
	checkAgentHere  = "Check that this site's agent runs, and run: dbremote link test"
	checkAgentThere = "Check that its agent runs, and run there: dbremote link test"
)

// MarkOverdue adds the problems of peers whose changes have been unconfirmed, or have waited to be
// applied, for longer than maxAge. It does not go by the last contact, since agents with
// nothing to say are silent. A peer on a one-way link is not expected to confirm. Call it once.
func (s *Status) MarkOverdue(maxAge time.Duration) {
	reported := ""
	for i := range s.Peers {
		row := &s.Peers[i]
		why, mend := s.whyOverdue(row, maxAge)
		if why == "" {
			continue
		}
		if StateOverdue.Worse(row.State) {
			row.State = StateOverdue
		}
		// A peer that is away is overdue on every channel, which is one problem.
		if reported != row.Name {
			reported = row.Name
			s.add(StateOverdue, row.Name, fmt.Sprintf("%s is overdue: %s", store.Stream{Peer: row.Name, Channel: row.Channel}, why), mend)
		}
	}
	s.sort()
}

func (s *Status) whyOverdue(row *PeerStatus, maxAge time.Duration) (why, mend string) {
	age := func(then time.Time) string {
		return strings.TrimSpace(humanize.RelTime(s.Time.Add(-max(s.Time.Sub(then), time.Second)), s.Time, "", ""))
	}
	switch old := row.OldestUnconfirmed; {
	case row.Stopped != nil:
	case row.Wait != nil && s.Time.Sub(row.Wait.Since) > maxAge:
		return fmt.Sprintf("its changes have waited for %s, because %s", age(row.Wait.Since), row.Wait.Reason), ""
	case old == nil || row.OneWay || s.Time.Sub(*old) <= maxAge:
	case row.ConfirmSent == row.LogSent && row.Joining == "":
		return fmt.Sprintf("a change has not been sent for %s", age(*old)), checkAgentHere
	default:
		return fmt.Sprintf("a change has been unconfirmed for %s", age(*old)), checkAgentThere
	}
	return "", ""
}
