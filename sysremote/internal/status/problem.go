package status

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/verify"
	"example.org/dbremote/sysremote/internal/words"
)

// A State sums up one peer on one channel. Later releases may add others.
type State string

// The states, the worst first. The first five are problems.
const (
	// StateStopped means that the peer's changes are not applied until a person acts.
	StateStopped State = "stopped"
	// StateFailing means that runs keep failing, or that a link is not configured.
	StateFailing State = "failing"
	// StateDiffers means that verification found a difference.
	StateDiffers State = "differs"
	// StateHeld means that some of its changes could not be applied. As a problem of the site's own,
	// it also stands for a table that is kept back until a person decides.
	StateHeld State = "held"
	// StateOverdue means that changes have been unconfirmed, or have waited, for too long, or that the peer has been silent.
	StateOverdue State = "overdue"
	// StateGap means that a message is missing. That is a problem if it cannot be asked for.
	StateGap State = "gap"
	// StateWaiting means that its changes wait for another channel, or for a change of schema.
	StateWaiting State = "waiting"
	// StateRecovering means that one of the two sites was restored, and they are resuming.
	StateRecovering State = "recovering"
	// StateNotExtracted, StateInvited and StateLoading are those of a remote that lacks its rows.
	StateNotExtracted State = "not_extracted"
	StateInvited      State = State(peers.Invited)
	StateLoading      State = State(peers.Loading)
	// StateOK means that the agents will see to the rest.
	StateOK State = "ok"
)

var worstFirst = []State{
	StateStopped, StateFailing, StateDiffers, StateHeld, StateOverdue, StateGap, StateWaiting, StateRecovering,
	StateNotExtracted, StateInvited, StateLoading, StateOK,
}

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
	// Message is Cause and Remedy together. The remedy may be empty.
	Message string `json:"message"`
	Cause   string `json:"cause"`
	Remedy  string `json:"remedy"`
	// Site is set if a remote has reported the problem. It is the path to the site that has it, as in "shop" or "region/kiosk".
	Site string `json:"site"`

	// original is the problem as the site that has it would report it.
	original health.Problem
}

func newProblem(kind State, peer, cause, remedy string) Problem {
	problem := Problem{Kind: kind, Peer: peer, Message: cause, Cause: cause, Remedy: remedy}
	if remedy != "" {
		problem.Message += ". " + remedy
	}
	problem.original = health.Problem{Kind: string(kind), Cause: cause, Remedy: remedy, Key: keyOf(string(kind), peer, cause)}
	return problem
}

func keyOf(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:6])
}

func stateOf(row *PeerStatus, gap, recovers bool) State {
	state := stateSeenHere(row, gap, recovers)
	if row.Report != nil && row.Report.State.Worse(state) {
		return row.Report.State
	}
	return state
}

func stateSeenHere(row *PeerStatus, gap, recovers bool) State {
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

func (b *builder) addProblems() {
	status := b.status
	if b.drift.Obstacle != nil && len(status.Peers) == 0 {
		status.add(StateStopped, "", b.drift.Obstacle.Cause, "To mend it, "+b.drift.Obstacle.Remedy)
	}
	latest := b.tx.Catalog()
	if b.drift.Changed {
		latest = b.drift.Next
	}
	for _, t := range latest.Tables {
		if cause, choices := schema.Question(latest, t, b.tx.DB.Facts()); cause != "" {
			status.add(StateHeld, "", cause, choices)
		}
	}
	for _, row := range status.Peers {
		if row.Stopped != nil {
			status.add(StateStopped, row.Name, fmt.Sprintf("replication with %s is stopped: %s", row.Name, row.Stopped.Cause), "To mend it, "+row.Stopped.Remedy)
		}
		if row.Verification != nil {
			for _, found := range verify.Findings(row.Verification) {
				status.add(StateDiffers, row.Name, found.Cause, found.Remedy)
			}
		}
	}
	for origin, held := range b.held {
		peer := origin
		if p := b.tx.Catalog().Peer(origin); p == nil || !p.Extracted {
			peer = ""
		}
		status.Held += held.Count
		added := status.add(StateHeld, peer, fmt.Sprintf("%s from %s could not be applied", words.Count(held.Count, "change"), origin),
			"To see why, and to retry or discard, run: dbremote exceptions")
		added.original.Key, added.original.Newest = keyOf("held", origin), held.Newest
	}
}

// add returns the problem, which is valid until the next call. One that is the same as the last, as on a peer's next channel, is not added again.
func (s *Status) add(kind State, peer, cause, remedy string) *Problem {
	problem := newProblem(kind, peer, cause, remedy)
	if last := len(s.Problems) - 1; last < 0 || s.Problems[last].Peer != peer || s.Problems[last].Message != problem.Message {
		s.Problems = append(s.Problems, problem)
	}
	return &s.Problems[len(s.Problems)-1]
}

// sort goes by each peer's worst state, and then by its oldest unconfirmed change.
func (s *Status) sort() {
	type standing struct {
		rank   int
		oldest time.Time
	}
	byPeer := map[string]standing{}
	for _, row := range s.Peers {
		at, seen := byPeer[row.Name]
		if !seen {
			at = standing{rank: row.State.rank(), oldest: s.Time.Add(time.Hour)}
		}
		if old := row.OldestUnconfirmed; old != nil && !row.OneWay && old.Before(at.oldest) {
			at.oldest = *old
		}
		byPeer[row.Name] = standing{rank: min(at.rank, row.State.rank()), oldest: at.oldest}
	}
	compare := func(a, b string) int {
		return cmp.Or(cmp.Compare(byPeer[a].rank, byPeer[b].rank), byPeer[a].oldest.Compare(byPeer[b].oldest), cmp.Compare(a, b))
	}
	slices.SortStableFunc(s.Peers, func(a, b PeerStatus) int { return compare(a.Name, b.Name) })
	slices.SortStableFunc(s.Groups, func(a, b GroupStatus) int { return compare(a.Peer, b.Peer) })
	slices.SortStableFunc(s.Problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Kind.rank(), b.Kind.rank()), compare(a.Peer, b.Peer), cmp.Compare(a.Message, b.Message))
	})
}
