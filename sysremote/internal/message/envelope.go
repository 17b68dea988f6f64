// Package message turns changes into the bytes that travel, and back: it encodes,
// compresses and seals. docs/internals/format.md lays the bytes out.
package message

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
)

// Version is the format that this package writes, and the newest that it reads.
const Version = 1

const magic = "\x89DBRMSG\n"

// ErrNotMessage means that the bytes do not start as a message does.
var ErrNotMessage = errors.New("not a dbremote message")

// ErrDamaged means that a message is cut short, or not as it was written.
var ErrDamaged = errors.New("it is damaged or forged")

// A NewerError is a message in a format of a later release. [Open] returns it only for an authentic one.
type NewerError struct{ Version int }

func (e *NewerError) Error() string {
	return fmt.Sprintf("it has format version %d, and this dbremote reads up to %d: upgrade dbremote at this site", e.Version, Version)
}

// An Envelope is the part of a message that anyone can read. All formats lay it out alike.
type Envelope struct {
	Version                    int
	Sender, Recipient, Channel string
	Header                     offsets.Header
}

func (e Envelope) append(b []byte) []byte {
	// The version's complement tells a newer format from a flipped bit.
	b = append(append(b, magic...), byte(e.Version), ^byte(e.Version))
	for _, name := range []string{e.Sender, e.Recipient, e.Channel} {
		b = appendName(b, name)
	}
	return appendInt64s(b, e.Header.Resend, int64(e.Header.From), int64(e.Header.To), e.Header.Part)
}

func appendName(b []byte, name string) []byte { return append(append(b, byte(len(name))), name...) }

func appendInt64s(b []byte, values ...int64) []byte {
	for _, w := range values {
		b = binary.BigEndian.AppendUint64(b, uint64(w))
	}
	return b
}

// ReadEnvelope reads the start of a message. Nothing in it can be trusted until
// [Open] has accepted the whole.
func ReadEnvelope(data []byte) (Envelope, error) {
	e, _, err := readEnvelope(data)
	return e, err
}

func readEnvelope(data []byte) (Envelope, *byteReader, error) {
	if !bytes.HasPrefix(data, []byte(magic)) {
		return Envelope{}, nil, ErrNotMessage
	}
	c := &byteReader{rest: data[len(magic):]}
	version, complement := c.byte(), c.byte()
	if c.failed || version != ^complement || version == 0 {
		return Envelope{}, nil, ErrDamaged
	}
	e := Envelope{Version: int(version), Sender: readName(c), Recipient: readName(c), Channel: readName(c)}
	e.Header = offsets.Header{Resend: c.count(), From: offsets.Offset(c.count()), To: offsets.Offset(c.count()), Part: c.count()}
	if c.failed || e.Header.From > e.Header.To {
		return Envelope{}, nil, ErrDamaged
	}
	return e, c, nil
}

func readName(c *byteReader) string {
	name := string(c.bytes(uint64(c.byte())))
	if proper, _ := catalog.SiteName(name); name == "" || proper != name {
		c.fail()
	}
	return name
}
