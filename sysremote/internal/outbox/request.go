package outbox

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A request asks the peer for what is missing here. It is a message of its own before any changes, so that it takes no room from them.
type request struct {
	// stored is what the peer need not send again. If it is empty, the request is on its way and is not repeated.
	stored []message.Span
}

// maxPartRuns is more than a request has room for.
const maxPartRuns = message.MaxStored / 2

// requestOn returns nil if a higher count in the report says all that there is to say.
func (p planner) requestOn(st *store.StreamState, report offsets.Report, byStick bool) (*request, error) {
	if !st.Asking || !p.peer.Upgraded || st.Diverged {
		return nil, nil
	}
	hasChanges := report.Logged > report.From.Offset
	if hasChanges && !byStick && !st.Owed && !st.Ordered && st.TimeSent.After(st.TimeReceived) {
		return &request{}, nil
	}
	stored, err := storedSpans(p.tx.Store.Inbox, st)
	if len(stored) == 0 {
		return nil, err
	}
	return &request{stored: stored}, err
}

// addTo gives a message without changes as much of the request as fits. The peer sends all that is left out.
func (r *request) addTo(m *message.Message, limit int) {
	const framing = len(`{"stored":""}`) + 3
	m.Extra.Stored = message.EncodeStored(r.stored, limit-m.Overhead()-framing)
}

// storedSpans describes the messages that are stored and not applied, in the order of the peer's log.
func storedSpans(inbox store.Inbox, st *store.StreamState) (spans []message.Span, err error) {
	if st.Waiting() {
		end, err := inbox.EndingAt(st.Stream, st.Stored)
		if err != nil {
			return nil, err
		} else if end.Offset != 0 {
			spans = append(spans, message.Span{From: st.LogReceived.Offset, To: end})
		}
	}
	ranges, err := inbox.Ahead(st.Stream, st.Received())
	lastWhole, runs := -1, 0
	for i := 0; err == nil && i < len(ranges) && runs < maxPartRuns; i++ {
		r := ranges[i]
		span := message.Span{From: r.From.Offset, To: r.To}
		switch {
		case lastWhole >= 0 && r.To.Offset <= spans[lastWhole].To.Offset:
		case !r.Whole:
			span.PartSize = r.PartSize
			span.Parts, err = partRuns(inbox, r)
			spans, runs = append(spans, span), runs+len(span.Parts)
		case r.From.Offset == st.Received():
			// It should have closed the gap. To say that it is here would keep the gap open for ever.
		case lastWhole >= 0 && r.From.Offset <= spans[lastWhole].To.Offset:
			spans[lastWhole].To = r.To
		default:
			spans, lastWhole = append(spans, span), len(spans)
		}
	}
	return spans, err
}

func partRuns(inbox store.Inbox, r store.Range) (runs []message.PartRun, err error) {
	err = inbox.EachPart(r, func(number int64) bool {
		if n := len(runs); n > 0 && runs[n-1].End == number {
			runs[n-1].End++
		} else {
			runs = append(runs, message.PartRun{Start: number, End: number + 1})
		}
		return len(runs) < maxPartRuns
	})
	return runs, err
}
