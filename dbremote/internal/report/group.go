package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote"
)

// A peer sums up all the channels of one peer.
type peer struct {
	Name         string
	State        sysremote.State
	Consolidated bool
	Backlog      int64
}

// peersOf merges the status's rows by peer, and keeps their order.
func peersOf(s *sysremote.Status) (peers []peer) {
	for _, row := range s.Peers {
		if len(peers) == 0 || peers[len(peers)-1].Name != row.Name {
			peers = append(peers, peer{Name: row.Name, State: row.State, Consolidated: row.Consolidated})
		}
		p := &peers[len(peers)-1]
		if p.Backlog += row.Backlog(); row.State.Worse(p.State) {
			p.State = row.State
		}
	}
	return peers
}

// A stateCount is how many peers are in one state.
type stateCount struct {
	State sysremote.State
	Count int
}

// countByState takes peers that are sorted by state.
func countByState(peers []peer) (counts []stateCount) {
	for _, p := range peers {
		if len(counts) == 0 || counts[len(counts)-1].State != p.State {
			counts = append(counts, stateCount{State: p.State})
		}
		counts[len(counts)-1].Count++
	}
	return counts
}

// describeCounts gives "300 peers: 1 stopped, 299 ok".
func describeCounts(peers []peer) string {
	var parts []string
	for _, s := range countByState(peers) {
		parts = append(parts, humanize.Comma(int64(s.Count))+" "+stateName(s.State))
	}
	return Counted(int64(len(peers)), "peer") + ": " + strings.Join(parts, ", ")
}

func verdict(s *sysremote.Status) string {
	switch n := len(s.Problems); n {
	case 0:
		return "Nothing is wrong"
	case 1:
		return "1 problem needs a person"
	default:
		return Counted(int64(n), "problem") + " need a person"
	}
}

// A problemLine shows one problem, or stands for More of the same kind.
type problemLine struct {
	Kind    sysremote.State
	Message string
	More    []sysremote.Problem
}

// problemLines gives only the first few problems of each kind, so that a broken link does not bury a stopped peer.
func problemLines(s *sysremote.Status, most int) (shown []problemLine) {
	for rest := s.Problems; len(rest) > 0; {
		kind := rest[0].Kind
		n := slices.IndexFunc(rest, func(p sysremote.Problem) bool { return p.Kind != kind })
		if n < 0 {
			n = len(rest)
		}
		for i, problem := range rest[:n] {
			if i == most && n > most+1 {
				message := fmt.Sprintf("And %s more of that kind.", humanize.Comma(int64(n-most)))
				shown = append(shown, problemLine{Kind: kind, Message: message, More: rest[most:n]})
				break
			}
			shown = append(shown, problemLine{Kind: kind, Message: problem.Message})
		}
		rest = rest[n:]
	}
	return shown
}
