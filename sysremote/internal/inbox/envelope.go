package inbox

import (
	"errors"
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/message"
)

// An Envelope is what a message says in clear. Anybody could have written it.
type Envelope struct {
	Version                    int
	Sender, Recipient, Channel string
	Header                     offsets.Header
}

// A BadMessageError is a message that this site cannot use. Its sender keeps the
// changes until they are confirmed, so it may be set aside.
type BadMessageError struct {
	Reason string
	// Newer is set if it comes from a later release, so that sending it again will not help.
	Newer bool
	// Damaged is set if it may be only a part of a message, such as a file that is still being copied.
	Damaged bool
}

func (e *BadMessageError) Error() string { return e.Reason }

// Inspect reads the start of a message. One that claims a newer format yields its envelope as well as an error.
func Inspect(start []byte) (Envelope, error) {
	e, err := message.ReadEnvelope(start)
	if err != nil {
		return Envelope{}, verdictOf(err)
	}
	if e.Version > message.Version {
		err = verdictOf(&message.NewerError{Version: e.Version})
	}
	return Envelope(e), err
}

// verdictOf returns [message.ErrForeign] or a [*BadMessageError].
func verdictOf(err error) error {
	if errors.Is(err, message.ErrNotMessage) {
		return err
	}
	return &BadMessageError{Reason: err.Error(), Newer: isNewer(err), Damaged: errors.Is(err, message.ErrDamaged)}
}

func isNewer(err error) bool {
	_, newer := errors.AsType[*message.NewerError](err)
	return newer
}

func badf(format string, args ...any) error {
	return &BadMessageError{Reason: fmt.Sprintf(format, args...)}
}
