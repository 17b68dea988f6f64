package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	checkAgentHere  = "Check that this site's agent runs, and run: dbremote link test"
	checkAgentThere = "Check that its agent runs and reaches the link. To try this end of the link, run: dbremote link test"
)

// MarkOverdue adds the problems of peers whose changes have been unconfirmed, or have waited to be
// applied, for longer than maxAge. It does not go by the last contact, since agents with
// nothing to say are silent. A peer on a one-way link is not expected to confirm.
// A link that has been out of reach for that long is a problem too. Call it once.
func (s *Status) MarkOverdue(maxAge time.Duration) {
	s.addFailures(maxAge)
	reported := ""
	for i := range s.Peers {
		row := &s.Peers[i]
		why, mend := s.whyOverdue(row, maxAge)
		if why == "" {
			continue
		}
		row.markOverdue()
		// A peer that is away is overdue on every channel, which is one problem.
		if reported != row.Name {
			reported = row.Name
			s.add(StateOverdue, row.Name, fmt.Sprintf("%s is overdue: %s", store.Stream{Peer: row.Name, Channel: row.Channel}, why), mend)
		}
	}
	s.sort()
}

func (p *PeerStatus) markOverdue() {
	if StateOverdue.Worse(p.State) {
		p.State = StateOverdue
	}
}

func (s *Status) whyOverdue(row *PeerStatus, maxAge time.Duration) (why, mend string) {
	age := func(then time.Time) string {
		return strings.TrimSpace(humanize.RelTime(s.Time.Add(-max(s.Time.Sub(then), time.Second)), s.Time, "", ""))
	}
	switch old := row.OldestUnconfirmed; {
	case row.Stopped != nil:
	case row.Wait != nil && s.Time.Sub(row.Wait.Since) > maxAge:
		return fmt.Sprintf("its changes have waited for %s, because %s", age(row.Wait.Since), row.Wait.Reason), ""
	case row.gapSince != nil && s.Time.Sub(*row.gapSince) > maxAge:
		return fmt.Sprintf("a message has been missing for %s", age(*row.gapSince)), row.gapRemedy
	case old == nil || row.OneWay || s.Time.Sub(*old) <= maxAge:
	case row.ConfirmSent == row.LogSent && row.Joining == "":
		return fmt.Sprintf("a change has not been sent for %s", age(*old)), checkAgentHere
	default:
		return fmt.Sprintf("a change has been unconfirmed for %s", age(*old)), checkAgentThere + row.ifForgotten
	}
	return "", ""
}

// addDelays adds the problems of a stream that nothing will mend: a remote is silent, or a missing message cannot be asked for.
func (b *builder) addDelays(p *peers.State, st *store.StreamState, row *PeerStatus) error {
	s := b.status
	if st == p.Main() && p.ExpectEvery > 0 && p.Extracted && !p.Consolidated {
		since := slices.MaxFunc([]time.Time{peers.LastHeard(p), p.ExpectedSince}, time.Time.Compare)
		if s.Time.Sub(since) > p.ExpectEvery {
			const cause = "%s is overdue: it has been silent since %s, which is longer than its EXPECT EVERY allows"
			// To the second, so that each silence is a problem of its own.
			s.add(StateOverdue, p.Name, fmt.Sprintf(cause, p.Name, since.UTC().Format("2006-01-02 15:04:05 UTC")), checkAgentThere)
			row.markOverdue()
		}
	}
	if p.Consolidated && !peers.Unreachable(p.Peer) {
		b.addUnanswered(p, st, row)
	}
	switch {
	case row.Stopped != nil || !messageMissing(st, row.Waiting):
	case peers.Unreachable(p.Peer):
		const cause = "a message from %s is missing after offset %d, and cannot be asked for, as the link runs one way"
		s.add(StateGap, p.Name, fmt.Sprintf(cause, st.Stream, st.Received()), peers.CompleteRemedy(b.tx, p.Name, resendRemedy(s.Site, st)))
	case row.Waiting > 0:
		first, err := b.tx.Store.Inbox.FirstReceived(st.Stream)
		row.gapSince, row.gapRemedy = timeOfMillis(first), peers.CompleteRemedy(b.tx, p.Name, resendRemedy(s.Site, st))
		return err
	}
	return nil //nolint:nilerr // A stopped peer is a problem of the status, and no failure to read it.
}

// unansweredProbes is how many must have gone on the link before the silence of a consolidated site is a problem.
const unansweredProbes = 3

// addUnanswered is for a consolidated site that may have been restored to before this one was made.
// It cannot tell this site's messages from forged ones, so only its silence shows that.
func (b *builder) addUnanswered(p *peers.State, st *store.StreamState, row *PeerStatus) {
	s, old := b.status, row.OldestUnconfirmed
	if old == nil {
		return
	}
	row.ifForgotten = ". If it was restored from a backup that is older than this site or its key, " +
		peers.CompleteRemedy(b.tx, p.Name, peers.ExtractAgain(b.tx.Catalog(), p.Peer))
	if row.Stopped != nil || st.Probes < unansweredProbes || s.Time.Sub(*old) <= longestOutOfReach ||
		s.Time.Sub(peers.LastHeard(p)) <= longestOutOfReach {
		return
	}
	s.add(StateOverdue, p.Name, fmt.Sprintf("%s is overdue: it has answered nothing for over a week", p.Name), checkAgentThere+row.ifForgotten)
	row.markOverdue()
}

// addUnknown is the same as seen from that site, once it knows of its restore.
func (b *builder) addUnknown() error {
	senders, err := recovery.Unknown(b.tx)
	for _, name := range senders {
		const cause = "the messages of %s are set aside: it may have been made after the backup that this site is from"
		b.status.add(StateStopped, "", fmt.Sprintf(cause, name),
			fmt.Sprintf("If it is a remote of this site, grant and subscribe it again. Then %s. If it is not, grant and revoke it",
				peers.ExtractAgain(b.tx.Catalog(), &catalog.Peer{Name: name})))
	}
	return err
}

func resendRemedy(here string, st *store.StreamState) string {
	remedy := fmt.Sprintf("To have it sent again, run at %s: dbremote resend %s --from %d", st.Peer, here, st.Received())
	if st.Channel != catalog.MainChannel {
		remedy += " --channel " + st.Channel
	}
	return remedy
}
