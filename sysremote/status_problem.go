package sysremote

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote/internal/store"
)

// A State sums up one peer on one channel. Later releases may add others.
type State string

// The states, the worst first. The first four are problems.
const (
	// StateStopped means that the peer's changes are not applied until a person acts.
	StateStopped State = "stopped"
	// StateDiffers means that verification found a difference.
	StateDiffers State = "differs"
	// StateHeld means that some of its changes could not be applied. As a problem of the site's own,
	// it also stands for a table that is kept back until a person decides.
	StateHeld State = "held"
	// StateOverdue means that changes have been unconfirmed, or have waited, for too long.
	StateOverdue State = "overdue"
	// StateGap means that a message is missing.
	StateGap State = "gap"
	// StateWaiting means that its changes wait for another channel, or for a change of schema.
	StateWaiting State = "waiting"
	// StateRecovering means that one of the two sites was restored, and they are resuming.
	StateRecovering State = "recovering"
	// StateNotExtracted, StateInvited and StateLoading are those of a remote that lacks its rows.
	StateNotExtracted State = "not_extracted"
	StateInvited      State = State(Invited)
	StateLoading      State = State(Loading)
	// StateOK means that the agents will see to the rest.
	StateOK State = "ok"
)

var worstFirst = []State{StateStopped, StateDiffers, StateHeld, StateOverdue, StateGap, StateWaiting, StateRecovering, StateNotExtracted, StateInvited, StateLoading, StateOK}

func (s State) rank() int { return slices.Index(worstFirst, s) }

// Worse reports whether s is worse than other.
func (s State) Worse(other State) bool { return s.rank() < other.rank() }

// NeedsPerson reports whether the state is that of a [Problem].
func (s State) NeedsPerson() bool { return s.Worse(StateGap) }

// A Problem is something that needs a person.
type Problem struct {
	Kind State `json:"kind"`
	// Peer is empty for a problem of the site's own.
	Peer string `json:"peer"`
	// Message names the cause and the remedy.
	Message string `json:"message"`
}

func stateOf(row *PeerStatus, gap, recovers bool) State {
	switch {
	case row.Stopped != nil:
		return StateStopped
	case row.Verification != nil && len(row.Verification.Problems) > 0:
		return StateDiffers
	case row.Held > 0:
		return StateHeld
	case !row.Extracted:
		return StateNotExtracted
	case row.Joining != "":
		return State(row.Joining)
	case gap:
		return StateGap
	case row.Wait != nil:
		return StateWaiting
	case recovers:
		return StateRecovering
	}
	return StateOK
}

func (c *census) addProblems() {
	status := c.status
	if c.found.obstacle != nil && len(status.Peers) == 0 {
		status.add(StateStopped, "", c.found.obstacle.Error())
	}
	latest := c.catalog()
	if c.found.changed {
		latest = c.found.next
	}
	for _, t := range latest.Tables {
		if asked := question(latest, t); asked != "" {
			status.add(StateHeld, "", asked)
		}
	}
	for _, row := range status.Peers {
		if row.Stopped != nil {
			status.add(StateStopped, row.Name, row.Stopped.Error())
		}
		if row.Verification != nil {
			for _, sentence := range row.Verification.Problems {
				status.add(StateDiffers, row.Name, sentence)
			}
		}
	}
	for site, count := range c.held {
		peer := site
		if _, known := c.keys[site]; !known {
			peer = ""
		}
		status.Held += count
		status.add(StateHeld, peer, fmt.Sprintf("%s from %s could not be applied. To see why, and to retry or discard, run: dbremote exceptions", quantity(count, "change"), site))
	}
}

// add passes over a problem that the peer's last channel had too.
func (s *Status) add(kind State, peer, message string) {
	if problem := (Problem{Kind: kind, Peer: peer, Message: message}); len(s.Problems) == 0 || s.Problems[len(s.Problems)-1] != problem {
		s.Problems = append(s.Problems, problem)
	}
}

// MarkOverdue adds the problems of peers whose changes have been unconfirmed, or have waited to be
// applied, for longer than maxAge. It does not go by the last contact, since agents with
// nothing to say are silent. A peer on a one-way link is not expected to confirm. Call it once.
func (s *Status) MarkOverdue(maxAge time.Duration) {
	told := ""
	for i := range s.Peers {
		row := &s.Peers[i]
		why := s.whyOverdue(row, maxAge)
		if why == "" {
			continue
		}
		if StateOverdue.Worse(row.State) {
			row.State = StateOverdue
		}
		// A peer that is away is overdue on every channel, which is one problem.
		if told != row.Name {
			told = row.Name
			s.add(StateOverdue, row.Name, fmt.Sprintf("%s is overdue: %s", store.Stream{Peer: row.Name, Channel: row.Channel}, why))
		}
	}
	s.sort()
}

func (s *Status) whyOverdue(row *PeerStatus, maxAge time.Duration) string {
	age := func(then time.Time) string {
		return strings.TrimSpace(humanize.RelTime(s.Time.Add(-max(s.Time.Sub(then), time.Second)), s.Time, "", ""))
	}
	switch old := row.OldestUnconfirmed; {
	case row.Stopped != nil:
	case row.Wait != nil && s.Time.Sub(row.Wait.Since) > maxAge:
		return fmt.Sprintf("its changes have waited for %s, because %s", age(row.Wait.Since), row.Wait.Reason)
	case old == nil || row.OneWay || s.Time.Sub(*old) <= maxAge:
	case row.ConfirmSent == row.LogSent && row.Joining == "":
		return fmt.Sprintf("a change has not been sent for %s. Check that this site's agent runs, and try: dbremote link test", age(*old))
	default:
		return fmt.Sprintf("a change has been unconfirmed for %s. Check that its agent runs, and try there: dbremote link test", age(*old))
	}
	return ""
}

// sort goes by each peer's worst state, and then by its oldest unconfirmed change.
func (s *Status) sort() {
	type standing struct {
		rank   int
		oldest time.Time
	}
	peers := map[string]standing{}
	for _, row := range s.Peers {
		at, seen := peers[row.Name]
		if !seen {
			at = standing{rank: row.State.rank(), oldest: s.Time.Add(time.Hour)}
		}
		if old := row.OldestUnconfirmed; old != nil && !row.OneWay && old.Before(at.oldest) {
			at.oldest = *old
		}
		peers[row.Name] = standing{rank: min(at.rank, row.State.rank()), oldest: at.oldest}
	}
	compare := func(a, b string) int {
		return cmp.Or(cmp.Compare(peers[a].rank, peers[b].rank), peers[a].oldest.Compare(peers[b].oldest), cmp.Compare(a, b))
	}
	slices.SortStableFunc(s.Peers, func(a, b PeerStatus) int { return compare(a.Name, b.Name) })
	slices.SortStableFunc(s.Groups, func(a, b GroupStatus) int { return compare(a.Peer, b.Peer) })
	slices.SortStableFunc(s.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Kind.rank(), b.Kind.rank()), compare(a.Peer, b.Peer), cmp.Compare(a.Message, b.Message))
	})
}
