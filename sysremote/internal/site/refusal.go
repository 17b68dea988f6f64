package site

import "fmt"

// A RefusedError is a request that changed nothing, and that other options or another database would let through.
// Error words the remedy for a Go program. A program with options of its own can word one from Kind.
type RefusedError struct {
	Kind  Refusal
	Cause string
}

// A Refusal is the kind of a [RefusedError]. Later releases may add others.
type Refusal string

// The kinds of refusal.
const (
	NotASite           Refusal = "not a site"
	NothingToUninstall Refusal = "nothing to uninstall"
	WouldLoseData      Refusal = "would lose data"
	NeedsNewDatabase   Refusal = "needs a new database"
	AlreadyThisRemote  Refusal = "already this remote"
	AlreadyExtracted   Refusal = "already extracted"
	AlreadyInvited     Refusal = "already invited"
	AddressTaken       Refusal = "address taken"
	RowsInCopy         Refusal = "rows in a copy"
	RowsInTarget       Refusal = "rows in a target"
	RowsAtJoin         Refusal = "rows at join"
)

var remedies = map[Refusal]string{
	NotASite:           "make it one with Init, or name the right database",
	NothingToUninstall: "name the right database",
	WouldLoseData:      "set Force to go on all the same",
	NeedsNewDatabase:   "name a new database",
	AlreadyThisRemote:  "set Replace and Existing to extract it anew",
	AlreadyExtracted:   "set Replace to do it again, which cuts off its present database",
	AlreadyInvited:     "set Replace to do it again, which withdraws that invitation",
	AddressTaken:       "set another Address",
	RowsInCopy:         "set Existing to delete them, or to send them up",
	RowsInTarget:       "set Existing to delete them, or to leave them there",
	RowsAtJoin:         "name a new database, or set KeepExisting to send them up",
}

// Refusef returns a [*RefusedError].
func Refusef(kind Refusal, format string, args ...any) error {
	return &RefusedError{Kind: kind, Cause: fmt.Sprintf(format, args...)}
}

func (e *RefusedError) Error() string { return e.WithRemedy(remedies[e.Kind]) }

// WithRemedy returns the error's text with a remedy in the caller's own words.
func (e *RefusedError) WithRemedy(remedy string) string {
	if e.Kind == WouldLoseData {
		return e.Cause + "; or " + remedy // The cause ends with the way that loses nothing.
	}
	return e.Cause + ": " + remedy
}

// Unwrap makes an address that is taken a [*UsageError] too.
func (e *RefusedError) Unwrap() error {
	if e.Kind == AddressTaken {
		return &UsageError{Reason: e.Error()}
	}
	return nil
}
