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
	// These are set if some messages of the stream may say where the log ends, and how far a standby has come.
	upgraded, hasStandby bool
	// The log is given out after one commit, up to another.
	after offsets.Mark
	upTo  offsets.Offset
	// resume is where an earlier run broke off in the first transaction, and parts cuts the present one.
	resume offsets.Part
	parts  *parts
	begun  bool
	// peerStored is what is left out, as the peer has it.
	peerStored []message.Span
	// request is set while the peer is being asked for what is missing here.
	request *request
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
	limit = min(limit, site.MaxMessage)
	asks := !s.begun && s.request != nil && len(s.request.stored) > 0
	hasLog, due := s.after.Offset < s.upTo && !asks, false
	if !hasLog && s.begun && (s.addition == nil || !s.addition.needed) {
		return nil, nil
	}
	m.Report.From, m.Report.To = s.after, s.after
	var changes int64
	err := s.site.Read(func(tx *site.ControlTx) (err error) {
		if due = tx.File() == s.file; due && hasLog {
			changes, due, err = s.fill(tx, &m, int64(room))
		}
		return err
	})
	if err != nil || !due {
		return nil, err
	}
	report := m.Report
	if asks {
		s.request.addTo(&m, limit)
	} else if s.request != nil {
		m.Report.Rereceive-- // This message must not start the resend, as it does not say what to leave out.
	}
	// A long request would leave room for only a part of this site's report.
	isLast := s.after.Offset >= s.upTo && len(m.Extra.Stored) <= limit/8
	if isLast && s.addition != nil && (s.addition.addTo(&m, limit) || !hasLog) {
		s.addition = nil
	}
	s.begun, m.TimeSealed = true, s.site.Now().UnixMilli()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight = append(s.inFlight, inFlight{report, changes})
	data := s.acceptance
	if data == nil {
		data = m.Seal(&s.key)
	}
	e, err := message.ReadEnvelope(data)
	name := fmt.Sprintf("%s.%s.%s.%s.msg", e.Sender, e.Channel, strings.Trim(e.Header.String(), "()"), strings.ToLower(rand.Text()[:8]))
	return &Message{Name: name, Header: e.Header, Data: data}, err
}

// overhead is the most that a message may add to its payload, whatever the report has
// to say. So each sending cuts a transaction into the same parts.
func (s *Sending) overhead() int {
	m := s.template
	m.Others = offsets.Vector{}
	for _, channel := range slices.AppendSeq(slices.Clone(s.channels), maps.Keys(s.template.Others)) {
		if channel != s.Channel {
			m.Others[channel] = math.MaxInt64
		}
	}
	if s.upgraded {
		m.Extra.End = math.MaxInt64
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

// fill gives m as many whole transactions as fit, or the next part of one that does not. It returns how many changes that completes.
// If the peer has all the rest, m goes without changes. It shows how far the resend has come, and so whether any of that is lost.
func (s *Sending) fill(tx *site.ControlTx, m *message.Message, room int64) (changes int64, due bool, err error) {
	st, err := s.load(tx)
	if st == nil || st.Pruned.Offset > s.after.Offset {
		return 0, false, err // A confirmation has overtaken us. The next sending starts from there.
	}
	if err := s.findPart(tx.Store, room); err != nil {
		return 0, false, err
	}
	if m.Report.From, m.Report.To = s.after, s.after; s.parts == nil {
		return 0, true, nil
	}
	m.Report.To, m.Report.Part, m.TimeLogged = s.parts.to, s.parts.next, s.parts.time
	if m.Payload, err = s.parts.take(tx.Store); m.Report.Part.Last() {
		changes = s.parts.changes
		s.moveTo(s.parts.to)
	}
	return changes, true, err
}

// findPart brings parts to the next that the peer lacks. It leaves it nil if there is none.
func (s *Sending) findPart(control *store.Store, room int64) error {
	for s.after.Offset < s.upTo {
		switch {
		case s.parts == nil:
			if err := s.openRange(control, room); err != nil {
				return err
			}
		case s.parts.skipStored():
			return nil
		default:
			s.moveTo(s.parts.to)
		}
	}
	return nil
}

// openRange cuts the next range that the peer lacks, or passes over one that it has whole.
func (s *Sending) openRange(control *store.Store, room int64) (err error) {
	upTo := s.upTo
	var begun []message.Span
	for len(s.peerStored) > 0 && s.peerStored[0].To.Offset <= s.after.Offset {
		s.peerStored = s.peerStored[1:]
	}
	for _, span := range s.peerStored {
		if span.From > s.after.Offset {
			upTo = min(upTo, span.From)
			break
		} else if span.To.Offset <= s.after.Offset {
			continue
		}
		last, err := control.Log.Holding(s.stream(), span.To.Offset)
		switch {
		case err != nil:
			return err
		case !last.Committed || last.Mark != span.To:
			// It is of a log that a restore has cut short.
		case span.PartSize == 0:
			s.moveTo(span.To)
			return nil
		case span.From == s.after.Offset && span.PartSize <= room:
			begun, upTo = append(begun, span), min(upTo, span.To.Offset)
		}
	}
	if s.parts, err = nextRange(control, s.stream(), s.after.Offset, upTo, room); err == nil {
		s.parts.cut(room, s.resume, begun)
	}
	return err
}

// moveTo goes on after a commit up to which the peer has been sent everything.
func (s *Sending) moveTo(commit offsets.Mark) {
	s.after, s.parts, s.resume = commit, nil, offsets.Part{}
}
