package verify

import (
	"fmt"
	"strings"
	"time"

	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/words"
)

// An Outcome sums up the last comparison of each of a remote's tables with its share.
type Outcome struct {
	// Repair and Started are those of the latest verification.
	Repair  bool      `json:"repair"`
	Started time.Time `json:"started"`
	// Finished is nil while any table is being compared.
	Finished *time.Time `json:"finished"`
	// Tables and Rows count what has been compared.
	Tables int   `json:"tables"`
	Rows   int64 `json:"rows"`
	// Differing counts the rows that are known to differ, and Repaired those that no longer do.
	Differing int64 `json:"differing"`
	Repaired  int64 `json:"repaired"`
	// Problems are sentences on the tables that differ or cannot be read, and Notes on what was left out.
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`

	findings []Finding
}

// A Finding is one of an outcome's Problems, in its two parts.
type Finding struct{ Cause, Remedy string }

// Findings returns those of an outcome.
func Findings(v *Outcome) []Finding { return v.findings }

// String returns one sentence.
func (v *Outcome) String() string {
	const minutes = "2006-01-02 15:04 UTC"
	if v.Finished == nil {
		return fmt.Sprintf("A verification has been under way since %s.", v.Started.Format(minutes))
	}
	outcome := "no difference"
	switch {
	case v.Differing > 0 && v.Repaired > 0:
		outcome = fmt.Sprintf("%d repaired, %d not", v.Repaired, v.Differing)
	case v.Differing > 0:
		outcome = fmt.Sprintf("%d differing", v.Differing)
	case v.Repaired > 0:
		outcome = fmt.Sprintf("%d repaired", v.Repaired)
	}
	return fmt.Sprintf("Verified %s in %s by %s: %s.", words.Count(v.Rows, "row"), words.Count(int64(v.Tables), "table"),
		v.Finished.Format(minutes), outcome)
}

// Outcomes returns one for each remote that has been verified.
func Outcomes(tx *site.ControlTx) (map[string]*Outcome, error) {
	states, err := tx.Store.Verifications.All()
	all := map[string]*Outcome{}
	for _, state := range states {
		share := tx.Plan.Share(state.Peer)
		if share == nil || share.View(state.Table) == nil {
			continue
		}
		if all[state.Peer] == nil {
			all[state.Peer] = &Outcome{Finished: new(time.Time), Problems: []string{}, Notes: []string{}}
		}
		all[state.Peer].add(share.View(state.Table).Table.Name, state)
	}
	return all, err
}

func (v *Outcome) add(table string, state *store.Verification) {
	if !state.Started.Before(v.Started) {
		v.Started, v.Repair = state.Started, state.Repair
	}
	switch {
	case state.Finished.IsZero():
		v.Finished = nil
	case v.Finished != nil && state.Finished.After(*v.Finished):
		v.Finished = &state.Finished
	}
	if compared(state) {
		v.Tables, v.Rows = v.Tables+1, v.Rows+state.Rows
	}
	v.Differing, v.Repaired = v.Differing+knownDifference(state).Rows, v.Repaired+state.Repaired
	for _, found := range findingsOf(table, state) {
		v.findings, v.Problems = append(v.findings, found), append(v.Problems, found.Cause+". "+found.Remedy)
	}
	if state.Skipped != "" {
		v.Notes = append(v.Notes, skippedSentence(table, state))
	} else if len(state.Unread) > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("Table %s is compared without %s, since %s has another type that may respell the values.",
			table, strings.Join(state.Unread, ", "), state.Peer))
	}
	if len(state.Varying) > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("The target of %s is compared without %s, since the expression may give another result now.",
			table, strings.Join(state.Varying, ", ")))
	}
	if state.Busy > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("Table %s is compared without %s that both sites kept writing.",
			table, words.Count(state.Busy, "row")))
	}
}

// compared reports whether a verification has gone through the whole table.
func compared(state *store.Verification) bool {
	return !state.Finished.IsZero() && state.Skipped == "" && state.Failure == ""
}

// knownDifference returns the difference that nothing has cleared yet.
func knownDifference(state *store.Verification) store.Difference {
	if state.Found.Rows > 0 || compared(state) {
		return state.Found
	}
	return state.Earlier
}

func skippedSentence(table string, state *store.Verification) string {
	return fmt.Sprintf("Table %s is not compared: %s.", table, state.Skipped)
}

func findingsOf(table string, state *store.Verification) (found []Finding) {
	if state.Failure != "" {
		found = append(found, Finding{
			Cause:  fmt.Sprintf("Table %s could not be compared with %s: %s", table, state.Peer, state.Failure),
			Remedy: "Mend that, and run: dbremote verify " + state.Peer,
		})
	}
	d := knownDifference(state)
	if d.Rows == 0 {
		return found
	}
	sentence := fmt.Sprintf("Table %s differs at %s in %s", table, state.Peer, words.Count(d.Rows, "row"))
	if keys := strings.Join(d.Keys, "; "); d.Rows > int64(len(d.Keys)) && keys != "" {
		sentence += " (" + keys + "; ...)"
	} else if keys != "" {
		sentence += " (" + keys + ")"
	}
	remedy := "To give it this site's rows, run: dbremote verify " + state.Peer + " --repair"
	if state.Repair && state.Finished.IsZero() {
		remedy = "A repair is under way."
	} else if d.Refusal != "" {
		remedy = fmt.Sprintf("Its table refuses the repair (%s). Remove the cause there, and run: dbremote verify %s --repair",
			d.Refusal, state.Peer)
	}
	return append(found, Finding{Cause: sentence, Remedy: remedy})
}
