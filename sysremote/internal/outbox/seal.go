package outbox

import (
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A Sending gives out the messages that are due to one peer on one channel, one at a time.
type Sending struct {
	// Peer has the address and the link that they are to go by.
	Peer    Recipient
	Channel string
	// Limit is the most bytes that a message may take on the link.
	Limit int
	// Reminder is set for a probe by a [Stick] that says nothing new. It is needless while an earlier message is still on the stick.
	Reminder bool

	site *site.Site
	// file is the one that it was planned on. Another may lack what it would confirm, and has another log.
	file int64
	key  message.Key
	// template has what all the messages have in common, and channels names all that the peer has.
	template message.Message
	channels []string
	priority int
	// lineLimit is 0 unless larger messages have not got through.
	lineLimit int
	// hasStandby is set if some messages of the stream may say how far a standby has come.
	hasStandby bool
	// The log is given out after one commit, up to another.
	after offsets.Mark
	upTo  offsets.Offset
	// resume is where an earlier run broke off in the first transaction, and parts cuts the present one.
	resume offsets.Part
	parts  *parts
	begun  bool
	// acceptance, if set, is the only message, and is sealed already.
	acceptance []byte
	// addition is nil once it has gone, or if there is none.
	addition *addition
	// given is what stick had before, if the sending goes by that.
	given *store.Given
	stick Stick

	mu sync.Mutex
	// inFlight holds the messages that were given out and are not put yet.
	inFlight []inFlight
	receipt  receipt
}

// A Message is sealed, and ready for any link.
type Message struct {
	// Name is a file name for it. Only the content counts.
	Name   string
	Header offsets.Header
	Data   []byte
}

// minPayload is the fewest bytes of the log that a message must be able to carry.
const minPayload = 24

// Next returns the next message, of at most limit bytes, or nil if there is none.
// It may be called before the previous one has been put.
func (s *Sending) Next(limit int) (*Message, error) {
	m := s.template
	room := min(limit, site.MaxMessage) - s.overhead()
	if room < minPayload {
		return nil, site.Usagef("a message cannot fit in %d bytes: allow at least %d", limit, max(site.MinMessage, limit-room+minPayload))
	}
	if s.lineLimit > 0 {
		room = min(room, max(s.lineLimit-s.overhead(), site.MinMessage))
		limit = room + s.overhead()
	}
	hasLog, due := s.after.Offset < s.upTo, false
	if !hasLog && s.begun {
		if s.addition == nil || !s.addition.needed {
			return nil, nil
		}
		m.Report.From, m.Report.To = s.after, s.after
	}
	changes, err := site.Get(s.site, func(tx *site.ControlTx) (int64, error) {
		if due = tx.File() == s.file; !due || !hasLog {
			return 0, nil
		}
		return s.fill(tx, &m, int64(room))
	})
	if err != nil || !due || hasLog && m.Payload == nil {
		return nil, err
	}
	if isLast := s.after.Offset >= s.upTo; isLast && s.addition != nil && (s.addition.addTo(&m, min(limit, site.MaxMessage)) || !hasLog) {
		s.addition = nil
	}
	s.begun, m.TimeSealed = true, s.site.Now().UnixMilli()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight = append(s.inFlight, inFlight{m.Report, changes})
	data := s.acceptance
	if data == nil {
		data = m.Seal(&s.key)
	}
	e, err := message.ReadEnvelope(data)
	name := fmt.Sprintf("%s.%s.%s.%s.msg", e.Sender, e.Channel, strings.Trim(e.Header.String(), "()"), strings.ToLower(rand.Text()[:8]))
	return &Message{Name: name, Header: e.Header, Data: data}, err
}

// overhead is the most that a message may add to its payload, whatever the other channels have
// to say. So each sending cuts a transaction into the same parts.
func (s *Sending) overhead() int {
	m := s.template
	m.Others = offsets.Vector{}
	for _, channel := range slices.AppendSeq(slices.Clone(s.channels), maps.Keys(s.template.Others)) {
		if channel != s.Channel {
			m.Others[channel] = math.MaxInt64
		}
	}
	if s.hasStandby {
		m.Extra.Kept = new(offsets.Offset(math.MaxInt64))
	}
	return m.Overhead()
}

func (s *Sending) setPriority(control *store.Store) error {
	var bytes int64
	return control.Log.Queue(s.stream(), s.after.Offset, func(e store.Entry) (bool, error) {
		if e.Mark.Offset <= s.upTo {
			bytes += e.Size
		}
		s.priority = channels.Priority(bytes)
		return e.Mark.Offset < s.upTo && bytes < site.MaxMessage, nil
	})
}

func (s *Sending) stream() store.Stream { return store.Stream{Peer: s.Peer.Name, Channel: s.Channel} }

// load returns the stream's row, or nil if the peer was revoked, extracted anew or recovered since the sending began.
func (s *Sending) load(tx *site.ControlTx) (*store.StreamState, error) {
	if same, err := peers.HasKey(tx, s.Peer.Name, s.key); !same {
		return nil, err
	}
	main, err := tx.Store.Peers.Get(store.MainStream(s.Peer.Name))
	if err != nil || main.Recovery.Epoch != s.template.Epoch {
		return nil, err
	} else if s.Channel == catalog.MainChannel {
		return main, nil
	}
	return tx.Store.Peers.Get(s.stream())
}

// fill gives m as many whole transactions as fit, or the next part of one that does not.
// It returns how many changes that completes.
func (s *Sending) fill(tx *site.ControlTx, m *message.Message, room int64) (changes int64, err error) {
	st, err := s.load(tx)
	if st == nil || st.Pruned.Offset > s.after.Offset {
		return 0, err // A confirmation has overtaken us. The next sending starts from there.
	}
	m.Report.From = s.after
	if s.parts == nil {
		if s.parts, err = nextRange(tx.Store, s.stream(), s.after.Offset, s.upTo, room); err != nil {
			return 0, err
		}
		if s.parts.left > room {
			s.parts.cut(room, s.resume)
		}
		s.resume = offsets.Part{}
	}
	m.Report.To, m.Report.Part, m.TimeLogged = s.parts.to, s.parts.next, s.parts.time
	if m.Payload, err = s.parts.take(tx.Store); m.Report.Part.Last() {
		changes, s.after, s.parts = s.parts.changes, s.parts.to, nil
	}
	return changes, err
}
