package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/words"
)

// A Reported sums up what a remote has last said of itself. Its problems are among the site's.
type Reported struct {
	// Time is when the report arrived. A remote reports only when something has changed.
	Time    time.Time `json:"time"`
	Version string    `json:"version"`
	// State is the worst of its problems, and of those of the sites below it.
	State State `json:"state"`
	// Held and Conflicts count its own exceptions.
	Held      int64 `json:"held"`
	Conflicts int64 `json:"conflicts"`
	// Failures are sentences on retries and discards that were sent there, and could not be done.
	Failures []string `json:"failures"`
}

// readReports adds the problems that the remotes have reported.
func (b *builder) readReports() error {
	b.reported = map[string]*Reported{}
	parent := b.tx.Catalog().Parent()
	return b.tx.Store.Reports.Each(func(stored *store.Report) error {
		if parent != nil && stored.Peer == parent.Name {
			return nil
		}
		report, err := health.Decode(stored.Body)
		if err == nil {
			b.reported[stored.Peer] = b.status.addReport(stored, report)
		}
		return err
	})
}

func (s *Status) addReport(stored *store.Report, report *health.Report) *Reported {
	remote, sum := stored.Peer, &Reported{Time: stored.Time, Version: report.Version, State: StateOK, Failures: []string{}}
	for _, p := range report.Problems {
		path, kind := health.Join(remote, p.Path), State(p.Kind)
		if kind.rank() < 0 || !kind.NeedsPerson() && kind != StateGap {
			kind = StateStopped // A later release may have more kinds.
		}
		problem := newProblem(kind, remote, path+" reports: "+p.Cause, p.Remedy)
		if p.Newest > 0 {
			problem = newProblem(kind, remote, problem.Cause, "To see why, and to retry or discard, run: dbremote exceptions --at "+remedy.Quote(path))
		}
		p.Path = path
		problem.Site, problem.original = path, p
		if s.Problems = append(s.Problems, problem); kind.Worse(sum.State) {
			sum.State = kind
		}
	}
	if report.Unlisted > 0 {
		cause := fmt.Sprintf("%s reports %s that its report has no room for", remote, words.Count(report.Unlisted, "problem"))
		problem := newProblem(StateHeld, remote, cause, remedy.At(remote, "To see all, run: dbremote status", report.Arguments))
		if problem.original.Key = keyOf(remote, "unlisted"); StateHeld.Worse(sum.State) {
			sum.State = StateHeld
		}
		s.Problems = append(s.Problems, problem)
	}
	for _, at := range report.Sites {
		if at.Path == "" {
			sum.Held, sum.Conflicts = at.Held, at.Conflicts
		}
		if at.Failure != "" {
			sum.Failures = append(sum.Failures, health.Join(remote, at.Path)+" reports: "+at.Failure)
		}
	}
	return sum
}

// ForReport returns problems as they go up, each in the words of the site that has it.
func ForReport(problems []Problem) (all []health.Problem) {
	for _, p := range problems {
		p.original.Cause, p.original.Remedy = health.Sentence(p.original.Cause), health.Sentence(p.original.Remedy)
		all = append(all, p.original)
	}
	// Of two that are equally bad, the nearer is listed.
	slices.SortStableFunc(all, func(a, b health.Problem) int {
		return cmp.Or(cmp.Compare(State(a.Kind).rank(), State(b.Kind).rank()), cmp.Compare(min(len(a.Path), 1), min(len(b.Path), 1)))
	})
	return all
}

// Identity returns what stays the same for as long as a problem lasts and, if it is about held changes, the id of the last.
func Identity(p Problem) (key string, newest int64) {
	return keyOf(p.original.Path, p.original.Key), p.original.Newest
}
