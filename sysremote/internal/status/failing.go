package status

import (
	"fmt"
	"time"

	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	// FailingRuns is how many runs in a row must fail before that is a problem.
	FailingRuns = 3
	// longestOutOfReach is how long a link may be out of reach, unless EXPECT EVERY or MarkOverdue says otherwise.
	// Being offline is no fault in itself.
	longestOutOfReach = 7 * 24 * time.Hour
)

// A Failure is something that the latest runs could not do.
type Failure struct {
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
	// Temporary is set if it may pass by itself, as when a link is out of reach.
	Temporary bool `json:"temporary"`

	job  string
	runs int64
	// isProblem is set once it is among the problems.
	isProblem bool
}

// An Undone says that the consolidated site has lately held changes made here to some rows of a table, and has undone them here.
type Undone struct {
	Table string    `json:"table"`
	Rows  int64     `json:"rows"`
	Last  time.Time `json:"last"`
	// Remedy says how to see what is held.
	Remedy string `json:"remedy"`
}

// readNotes adds what runs have noted.
func (b *builder) readNotes() error {
	notes, err := b.tx.Store.Notes.Of(store.Failing, store.Unreachable, store.Undone)
	s, parent := b.status, b.tx.Catalog().Parent()
	for _, n := range notes {
		switch {
		case n.Kind != store.Undone:
			s.Failures = append(s.Failures, Failure{Cause: n.Text, Since: n.Time, Temporary: n.Kind == store.Unreachable, job: n.Name, runs: n.Number})
		case parent != nil && s.Time.Sub(n.Time) < store.UndoneFor:
			how := peers.CompleteRemedy(b.tx, parent.Name, "To see what it still holds, run at "+parent.Name+": dbremote exceptions")
			s.Undone = append(s.Undone, Undone{Table: n.Name, Rows: n.Number, Last: n.Time, Remedy: how})
		}
	}
	patience := longestOutOfReach
	if parent != nil && parent.ExpectEvery > 0 {
		patience = parent.ExpectEvery
	}
	s.addFailures(patience)
	return err
}

// addFailures adds those that keep happening, and the temporary ones that have outlasted patience.
func (s *Status) addFailures(patience time.Duration) {
	for i := range s.Failures {
		f := &s.Failures[i]
		lasts := f.runs >= FailingRuns
		if f.Temporary {
			lasts = f.runs > 1 && s.Time.Sub(f.Since) > patience
		}
		if lasts && !f.isProblem {
			f.isProblem = true
			cause := fmt.Sprintf("runs have been failing since %s: %s", formatTime(f.Since), f.Cause)
			s.add(StateFailing, "", cause, "Once that is mended, run: dbremote run").original.Key = keyOf(f.job)
		}
	}
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
