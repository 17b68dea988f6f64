package outbox

import (
	"context"
	"errors"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// ErrCannotAsk is a peer that cannot be asked for smaller messages, as it cannot be reached or runs the first release.
var ErrCannotAsk = errors.New("the peer cannot be asked for smaller messages")

// SendSmaller limits the streams of the sendings, after a message of that size did not get through their link.
// It returns the new limit, or 0 if messages can be made no smaller.
func SendSmaller(ctx context.Context, s *site.Site, size int, sendings []*Sending) (limit int, err error) {
	smaller := peers.SmallerThan(size, 0)
	if smaller == 0 {
		return 0, nil
	}
	err = s.Write(ctx, func(tx *site.ControlTx) error {
		limit = 0
		for _, sending := range sendings {
			st, err := sending.load(tx)
			if st != nil && sending.acceptance == nil && (sending.lineLimit == 0 || sending.lineLimit > smaller) {
				before := *st
				limit = smaller
				peers.LimitLine(st, limit, tx.Now())
				err = peers.SaveStream(tx, st, &before)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return limit, err
}

// RequestSmaller notes that the transfer of a message of that size broke off after so many bytes. If that is no single
// mishap, it asks the sender to send all again in smaller messages, and reports so.
func RequestSmaller(ctx context.Context, s *site.Site, e message.Envelope, size, moved int) (asked bool, err error) {
	smaller := peers.SmallerThan(size, moved)
	if smaller == 0 {
		return false, nil
	}
	err = s.Write(ctx, func(tx *site.ControlTx) error {
		p, st, err := streamOf(tx, e)
		if asked = false; st == nil {
			return err
		}
		switch {
		case st.CutSize == 0 && peers.LineLimit(st, tx.Now()) == 0:
		case !p.Upgraded || peers.Unreachable(p.Peer):
			return ErrCannotAsk
		default:
			asked = true
			peers.LimitLine(st, smaller, tx.Now())
			st.RequestMissing()
		}
		st.CutSize = int64(size)
		return peers.Save(tx, p)
	})
	return asked && err == nil, err
}

// Superseded reports whether a message of that size is too large for its line, and what it holds has come or will come in others.
func Superseded(tx *site.ControlTx, e message.Envelope, size int) (bool, error) {
	_, st, err := streamOf(tx, e)
	if st == nil || st.CutSize == 0 {
		return false, err
	}
	limit := peers.LineLimit(st, tx.Now())
	askedSince := limit > 0 && size > limit && e.Header.Resend < st.RereceiveCount
	return askedSince || int64(size) > st.CutSize/2 && e.Header.From < e.Header.To && e.Header.To <= st.Received(), nil
}

// streamOf returns no stream if the envelope names none of ours.
func streamOf(tx *site.ControlTx, e message.Envelope) (*peers.State, *store.StreamState, error) {
	peer := tx.Catalog().Peer(e.Sender)
	if peer == nil || !peer.Extracted {
		return nil, nil, nil
	}
	p, err := peers.Load(tx, peer)
	if err != nil {
		return nil, nil, err
	}
	return p, p.Stream(catalog.Fold(e.Channel)), nil
}
