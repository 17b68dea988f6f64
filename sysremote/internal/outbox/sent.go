package outbox

import (
	"context"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// inFlight is a message on its way to the link, which completes a range of so many changes.
type inFlight struct {
	offsets.Report
	changes int64
}

// A receipt sums up messages that are on the link.
type receipt struct {
	count     int64
	last      offsets.Report
	completed offsets.Mark
	traffic   store.Traffic
}

// Put says that one more of the messages from Next, in their order, is durable on the link.
func (s *Sending) Put() {
	s.mu.Lock()
	defer s.mu.Unlock()
	put := s.inFlight[0]
	// A message that follows the changes must not hide what they were.
	if s.inFlight = s.inFlight[1:]; put.HasChanges() || !s.receipt.last.HasChanges() {
		s.receipt.last = put.Report
	}
	if put.HasChanges() {
		s.receipt.traffic.Messages++
		s.receipt.traffic.Changes += put.changes
	}
	s.receipt.count++
	// All before a message has been put too, or was left out as the peer has it.
	if s.receipt.completed = put.From; put.Part.Last() {
		s.receipt.completed = put.To
	}
}

func (s *Sending) takeReceipt() receipt {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.receipt
	s.receipt.count, s.receipt.traffic = 0, store.Traffic{}
	return r
}

// RecordSent moves LogSent over what the sendings have put, in one transaction.
// The messages are on the link already, so a crash before this only repeats them.
func RecordSent(ctx context.Context, s *site.Site, sendings []*Sending) error {
	receipts := map[*Sending]receipt{}
	for _, sending := range sendings {
		if r := sending.takeReceipt(); r.count > 0 {
			receipts[sending] = r
		}
	}
	if len(receipts) == 0 {
		return nil
	}
	return s.Write(ctx, func(tx *site.ControlTx) error {
		for sending, r := range receipts {
			if sending.file != tx.File() {
				continue
			}
			st, err := sending.load(tx)
			if st != nil {
				before := *st
				st.Sent(r.last, r.completed, r.count, tx.Now())
				st.Outward.Changes += r.traffic.Changes
				st.Outward.Messages += r.traffic.Messages
				if err = peers.SaveStream(tx, st, &before); err == nil {
					err = sending.recordGiven(tx, st, r)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
