package site

import "fmt"

// A UsageError is a request that cannot be right, whatever the database holds.
type UsageError struct{ Reason string }

func (e *UsageError) Error() string { return e.Reason }

// Usagef returns a [*UsageError].
func Usagef(format string, args ...any) error {
	return &UsageError{Reason: fmt.Sprintf(format, args...)}
}

// A StoppedError says why a peer's changes are not applied until a person acts.
type StoppedError struct {
	Peer   string `json:"peer"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (e *StoppedError) Error() string {
	return fmt.Sprintf("replication with %s is stopped: %s. To mend it, %s", e.Peer, e.Cause, e.Remedy)
}
