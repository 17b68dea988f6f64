package message

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyMessageSurvives(t *testing.T) {
	key := NewKey()
	rapid.Check(t, func(t *rapid.T) {
		m := messages.Draw(t, "message")
		data := m.Seal(&key)
		if got, err := Open(data, &key); err != nil || !reflect.DeepEqual(got, m) {
			t.Fatalf("opened %+v, %v", got, err)
		}
		if e, err := ReadEnvelope(data); err != nil || e != m.envelope() {
			t.Fatalf("the envelope reads %+v, %v", e, err)
		}
		if len(data) != m.Overhead()+len(m.Payload) {
			t.Fatalf("%d bytes, not %d and %d", len(data), m.Overhead(), len(m.Payload))
		}
	})
}

// refused checks that data is not opened, and is not taken for a newer format, which would be kept.
func refused(t *testing.T, data []byte, how string, where int) {
	t.Helper()
	if _, err := Open(data, &goldenKey); !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotMessage) && !errors.Is(err, ErrOtherKey) {
		t.Errorf("%s %d: got %v", how, where, err)
	}
}

func TestEveryFlippedBitIsRefused(t *testing.T) {
	data := goldenMessage().Seal(&goldenKey)
	for bit := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		refused(t, flipped, "bit", bit)
	}
}

func TestEveryOtherLengthIsRefused(t *testing.T) {
	data := goldenMessage().Seal(&goldenKey)
	for n := range data {
		refused(t, data[:n], "cut to", n)
	}
	refused(t, append(data, 0), "lengthened by", 1)
}

func TestANewerVersionIsBelievedOnlyIfAuthentic(t *testing.T) {
	e := goldenMessage().envelope()
	e.Version = 2
	head, nonce := append(e.append(nil), goldenKey.id()...), make([]byte, goldenKey.cipher().NonceSize())
	sealed := goldenKey.cipher().Seal(slices.Concat(head, nonce), nonce, []byte("what a later format holds"), head)
	_, err := Open(sealed, &goldenKey)
	if newer, ok := errors.AsType[*NewerError](err); !ok || newer.Version != 2 || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
	for n := range sealed {
		refused(t, sealed[:n], "cut to", n)
	}
	relabelled := goldenMessage().Seal(&goldenKey)
	copy(relabelled, head)
	refused(t, relabelled, "relabelled as version", 2)
}

func TestAnotherKeyIsToldFromDamage(t *testing.T) {
	if _, err := Open(goldenMessage().Seal(&goldenKey), new(Key)); !errors.Is(err, ErrOtherKey) {
		t.Errorf("got %v", err)
	}
}

func TestSealingHidesThePayloadAndNeverRepeats(t *testing.T) {
	m := goldenMessage()
	first, second := m.Seal(&goldenKey), m.Seal(&goldenKey)
	if bytes.Contains(first, m.Payload[20:36]) || bytes.Contains(first, second[len(second)-32:len(second)-16]) {
		t.Error("the payload shows, or is encrypted the same way twice")
	}
}

func TestAuthenticNonsenseIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*Message){
		"a name that is a path":     func(m *Message) { m.Sender = "../hq" },
		"a name in upper case":      func(m *Message) { m.Recipient = "Shop" },
		"no channel":                func(m *Message) { m.Channel = "" },
		"a range that goes back":    func(m *Message) { m.Report.From.Offset = m.Report.To.Offset + 1 },
		"a range without a payload": func(m *Message) { m.Payload = nil },
		"a payload without a range": func(m *Message) { m.Report.From = m.Report.To },
		"a part beyond the last":    func(m *Message) { m.Report.Part.Number = m.Report.Part.Count },
		"a negative count":          func(m *Message) { m.Report.Rereceive = -1 },
	} {
		m := goldenMessage()
		spoil(m)
		if _, err := Open(m.Seal(&goldenKey), &goldenKey); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(golden)
	f.Fuzz(func(t *testing.T, data []byte) {
		var err error
		if n := allocated(func() { _, err = Open(data, &goldenKey) }); n > 8<<20+2*uint64(len(data)) {
			t.Fatalf("%d bytes allocated for %d", n, len(data))
		}
		if (err == nil) != bytes.Equal(data, golden) {
			t.Fatalf("got %v", err)
		}
	})
}
