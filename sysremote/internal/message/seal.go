package message

import (
	"bytes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"

	"golang.org/x/crypto/chacha20poly1305"

	"example.org/dbremote/offsets"
)

const keyIDSize = 4

// The flags of a report.
const (
	probeFlag = 1 << iota
	divergedFlag
	waitingFlag
	restoredFlag
	restartFlag
	detourFlag
	upgradedFlag
	extraFlag
)

// ErrOtherKey means that a message was not sealed with the key that it was opened with.
var ErrOtherKey = errors.New("it was sealed with another key")

// A Key is the secret of one pair of sites.
type Key [chacha20poly1305.KeySize]byte

// NewKey returns a random key.
func NewKey() (k Key) {
	rand.Read(k[:])
	return k
}

// Sign returns a digest of the text that only the key's holders can compute.
func (k *Key) Sign(text string) []byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// id tells a message of another installation from a damaged one.
func (k *Key) id() []byte { return k.Sign("key id")[:keyIDSize] }

// HasSealed reports whether a message says that it was sealed with the key, which may be nil. Only [Open] proves it.
func (k *Key) HasSealed(data []byte) bool {
	if k == nil {
		return false
	}
	_, c, err := readEnvelope(data)
	return err == nil && bytes.Equal(c.bytes(keyIDSize), k.id())
}

func (k *Key) cipher() cipher.AEAD {
	aead, err := chacha20poly1305.NewX(k.Sign("seal"))
	if err != nil {
		panic(err) // Only a key of the wrong size is refused.
	}
	return aead
}

// A Message is what is sealed.
type Message struct {
	Sender, Recipient, Channel string
	Report                     offsets.Report
	// Others holds the Logged of the sender's other channels, where that is not confirmed.
	Others offsets.Vector
	// TimeLogged is the time of the commit To, and TimeSealed that of the message, in Unix milliseconds.
	TimeLogged, TimeSealed int64
	// Epoch rises with each recovery. It is 0 until the first.
	Epoch int64
	// Restart is set while the sender, having recovered, asks the recipient to take up its epoch. It is the sender's ConfirmSent.
	Restart *offsets.Mark
	// Detour asks for this channel's messages by the peer's link, as the recipient may not have heard that the channel's own has changed.
	Detour bool
	// Upgraded says that the sender runs a later release than the first, which ignores the flag.
	Upgraded bool
	// Extra must be zero unless the recipient is known to be upgraded too.
	Extra Extra
	// Payload is the frames of the range, or one part of them.
	Payload []byte
}

func (m *Message) envelope() Envelope {
	return Envelope{Version: Version, Sender: m.Sender, Recipient: m.Recipient, Channel: m.Channel, Header: m.Report.Header()}
}

// Overhead returns the bytes that sealing adds to the payload.
func (m *Message) Overhead() int {
	return len(m.envelope().append(nil)) + keyIDSize + chacha20poly1305.NonceSizeX + len(m.appendReport(nil)) + chacha20poly1305.Overhead
}

// Seal returns the message's bytes.
func (m *Message) Seal(key *Key) []byte {
	out := m.envelope().append(make([]byte, 0, m.Overhead()+len(m.Payload)))
	out = append(out, key.id()...)
	head := bytes.Clone(out)
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	rand.Read(nonce)
	out = append(out, nonce...)
	body := append(m.appendReport(out[len(out):]), m.Payload...)
	return key.cipher().Seal(out, nonce, body, head)
}

// Open authenticates and decrypts a message.
func Open(data []byte, key *Key) (*Message, error) {
	e, c, err := readEnvelope(data)
	if err != nil {
		return nil, err
	}
	id := c.bytes(keyIDSize)
	head := data[:len(data)-len(c.rest)]
	nonce := c.bytes(chacha20poly1305.NonceSizeX)
	if c.failed {
		return nil, ErrDamaged
	}
	if !bytes.Equal(id, key.id()) {
		return nil, ErrOtherKey
	}
	body, err := key.cipher().Open(nil, nonce, c.rest, head)
	if err != nil {
		return nil, ErrDamaged
	}
	if e.Version > Version {
		return nil, &NewerError{Version: e.Version}
	}
	c = &byteReader{rest: body}
	r, flags := readReport(c, e.Header)
	m := &Message{Sender: e.Sender, Recipient: e.Recipient, Channel: e.Channel, Report: r, Detour: flags&detourFlag != 0}
	m.Upgraded = flags&upgradedFlag != 0
	m.TimeLogged, m.TimeSealed = int64(c.uint64()), int64(c.uint64())
	m.Epoch, m.Others = c.count(), readVector(c)
	if flags&restartFlag != 0 {
		m.Restart = &offsets.Mark{Offset: r.Confirmed, Tag: offsets.Tag(c.uint64())}
	}
	if flags&extraFlag != 0 && json.Unmarshal(c.section().rest, &m.Extra) != nil {
		return nil, ErrDamaged
	}
	hasPayload := len(c.rest) > 0
	if c.failed || r.Part.Number >= r.Part.Count || r.HasChanges() != hasPayload {
		return nil, ErrDamaged
	}
	m.Payload = c.rest
	return m, nil
}

func (m *Message) appendReport(b []byte) []byte {
	r := m.Report
	extra := m.Extra.encode()
	var flags byte
	for bit, set := range []bool{r.Probe, r.Diverged, r.Waiting, r.Restored, m.Restart != nil, m.Detour, m.Upgraded, extra != nil} {
		if set {
			flags |= 1 << bit
		}
	}
	b = append(appendInt64s(b, int64(r.From.Tag), int64(r.To.Tag), r.Part.Count, r.Part.Size,
		int64(r.Received.Offset), int64(r.Received.Tag), int64(r.Confirmed), r.Rereceive, int64(r.Logged)), flags)
	b = AppendVector(appendInt64s(b, m.TimeLogged, m.TimeSealed, m.Epoch), m.Others)
	if m.Restart != nil {
		b = appendInt64s(b, int64(m.Restart.Tag))
	}
	if extra != nil {
		b = appendSection(b, extra)
	}
	return b
}

func readReport(c *byteReader, h offsets.Header) (_ offsets.Report, flags byte) {
	r := offsets.Report{
		Resend:    h.Resend,
		From:      offsets.Mark{Offset: h.From, Tag: offsets.Tag(c.uint64())},
		To:        offsets.Mark{Offset: h.To, Tag: offsets.Tag(c.uint64())},
		Part:      offsets.Part{Number: h.Part, Count: c.count(), Size: c.count()},
		Received:  offsets.Mark{Offset: offsets.Offset(c.count()), Tag: offsets.Tag(c.uint64())},
		Confirmed: offsets.Offset(c.count()),
		Rereceive: c.count(),
		Logged:    offsets.Offset(c.count()),
	}
	flags = c.byte()
	r.Probe, r.Diverged, r.Waiting = flags&probeFlag != 0, flags&divergedFlag != 0, flags&waitingFlag != 0
	r.Restored = flags&restoredFlag != 0
	return r, flags
}
