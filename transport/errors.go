package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"net"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unicode"
)

// A Kind says what sort of failure an [Error] is.
type Kind int

// The kinds of failure.
const (
	// Other is any failure that no other kind describes.
	Other Kind = iota
	// WrongAddress is a URL, setting, address or name that cannot be right.
	WrongAddress
	// Refused is a refused login, a missing permission, or a server whose host
	// key or certificate is not trusted.
	Refused
	// Full is a disk, mailbox or queue with no room.
	Full
	// Unreachable is a server that is down, busy or silent, a lost connection,
	// or a link whose folder is not there.
	Unreachable
	// TooLarge is an item above the server's limit.
	TooLarge
)

// An Error is how the links of this package fail, unless their context ended.
// Its text is one line, safe for a terminal, and holds no password.
type Error struct {
	Kind Kind
	// Link is the link's URL without its password.
	Link string
	// Cause says what went wrong, and Remedy what a person can do about it.
	Cause, Remedy string
	// InterruptedAfter is how many bytes had moved, if the connection broke or stalled in the middle
	// of a transfer. A smaller item may then get through. Otherwise it is 0.
	InterruptedAfter int64

	detail string // what the server or the system said
	scope  errorScope
	// retryFree says that a new session will leave out what ended this one, so that trying again uses up no retry.
	retryFree bool
	// answered says that the server took the whole request and then declined it, so the line is not to blame.
	answered bool
}

// errorScope says how much a failure tells about the operations that follow.
type errorScope int

const (
	scopeOperation  errorScope = iota // the next operation may well succeed
	scopeItemGone                     // the item is no longer in the inbox
	scopeConnection                   // a new connection may succeed
	scopeServer                       // every operation would fail alike
)

func (e *Error) Error() string {
	text := e.Cause
	if e.Link != "" {
		text = "link " + e.Link + ": " + text
	}
	if e.detail != "" {
		text += " (" + e.detail + ")"
	}
	if e.Remedy != "" {
		text += "; " + e.Remedy
	}
	return printable(text)
}

// Temporary reports whether a later run may succeed with no setting changed.
func (e *Error) Temporary() bool { return e.Kind == Unreachable || e.Kind == Full }

// Is matches [fs.ErrNotExist] only for an item that is gone, so that a missing
// key file or an unmounted stick is never taken for one.
func (e *Error) Is(target error) bool { return target == fs.ErrNotExist && e.scope == scopeItemGone }

func newError(kind Kind, cause, remedy string) *Error {
	return &Error{Kind: kind, Cause: cause, Remedy: remedy}
}

// newServerError is for a failure that every operation on the server would meet.
func newServerError(kind Kind, cause, remedy string) *Error {
	return newError(kind, cause, remedy).withScope(scopeServer)
}

func (e *Error) withDetail(err error) *Error {
	e.detail = err.Error()
	return e
}

func (e *Error) withScope(r errorScope) *Error {
	e.scope = r
	return e
}

func (e *Error) asAnswered() *Error {
	e.answered = true
	return e
}

func errGone() *Error {
	return newError(Other, "the item is no longer in the inbox", "").withScope(scopeItemGone)
}

func errLost(err error) *Error {
	return newError(Unreachable, "the connection was lost", "try again later").withDetail(err).withScope(scopeConnection)
}

func errBusy(err error) *Error {
	return newError(Unreachable, "the server cannot do this now", "try again later").withDetail(err)
}

func errLogin(err error) *Error {
	return newServerError(Refused, "the server refused the login",
		"check the user name in the URL, and the link's password or key").withDetail(err)
}

func errDenied(err error) *Error {
	return newError(Refused, "permission is denied", "let this user read and write the link's inboxes").withDetail(err)
}

func errFull(err error) *Error {
	return newError(Full, "the link's disk or queue is full", "make room there, or let the other sites collect their messages").withDetail(err)
}

func errTooLarge(err error) *Error {
	return newError(TooLarge, "the message is larger than the server takes", "choose a smaller message size with -l").withDetail(err)
}

func errNoTLS(err error, remedy string) *Error {
	return newServerError(Refused, "the server offers no TLS", remedy).withDetail(err)
}

func errProtocol(err error) *Error {
	return newServerError(WrongAddress, "the server speaks another protocol", "check the URL's scheme and port").withDetail(err)
}

// classify names the failures that all kinds of link share.
func classify(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		own := *known
		return &own
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return newServerError(Refused, "the server's certificate is not valid at this time",
			"check this machine's clock, or renew the certificate there and in ca_file").withDetail(err)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return newServerError(Refused, "the server's certificate is not trusted",
			"check the host name, or set ca_file to that certificate or to its issuer's").withDetail(err)
	}
	if isTLSRefusal(err) {
		return newServerError(Refused, "the server refused the terms of TLS",
			"have it offer TLS 1.2 or later with ECDHE, and demand no certificate of the client").withDetail(err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errProtocol(err)
	}
	switch {
	case isLost(err):
		return errLost(err)
	case errors.Is(err, syscall.EFBIG):
		return errTooLarge(err)
	case isOneOf(err, diskFullErrors):
		return errFull(err)
	case isOneOf(err, diskAwayErrors):
		return newError(Unreachable, "the disk or share does not work", "check that it is connected").withDetail(err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, errReadOnlyDisk):
		return errDenied(err)
	}
	return newError(Other, "the step failed", "to try each step, run: dbremote link test").withDetail(err)
}

func isLost(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || isOneOf(err, []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, net.ErrClosed})
}

func isOneOf(err error, targets []error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func dialFailure(err error) *Error {
	// Windows and macOS also say "no such host" when they are merely offline.
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound && runtime.GOOS == "linux" {
		return newServerError(WrongAddress, "no host has the name "+dns.Name, "check the URL")
	}
	return newServerError(Unreachable, "cannot connect",
		"check the network and the URL's host and port, or try again later").withDetail(err)
}

// mentions reports whether a server's answer has one of the phrases, for failures that have no code of their own.
func mentions(answer string, phrases ...string) bool {
	answer = strings.ToLower(answer)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(answer, phrase) })
}

// isCrowded recognizes a refusal for the number of clients, to which some servers give the code of a wrong password.
func isCrowded(answer string) bool {
	return mentions(answer, "maximum number of", "too many connections", "too many simultaneous", "too many users", "too many clients")
}

// printable makes text one line that cannot steer a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsPrint(r):
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// shorten shortens what a server said.
func shorten(text string) string {
	const most = 300
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "..."
	}
	return text
}

// linkError turns err into an Error of the given link, with its secrets left out.
func linkError(err error, link string, secrets ...string) *Error {
	e := withoutSecrets(classify(err), secrets...)
	e.Link, e.detail = Redact(link), shorten(e.detail)
	return e
}

func ignoreGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
