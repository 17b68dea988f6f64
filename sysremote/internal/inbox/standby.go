package inbox

import (
	"context"

	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
)

// tryStranger looks again at a message that was refused, and returns the verdict on it.
func tryStranger(tx *site.ControlTx, data []byte, refusal error) (verdict, err error) {
	stranger, err := standby.Recognize(tx, data)
	if err != nil {
		return refusal, err
	} else if stranger == nil {
		return refusal, noteUnknown(tx, data)
	}
	return verdictFor(stranger.Receive(tx))
}

func hearNotice(tx *site.ControlTx, m *message.Message) (verdict, err error) {
	return verdictFor(standby.HearNotice(tx, m))
}

func verdictFor(refusal string, failure error) (verdict, err error) {
	if refusal == "" {
		return nil, failure
	}
	return &BadMessageError{Reason: refusal}, failure
}

// ReceiveClaims turns to a standby that has been promoted, and receives the messages that have waited for that.
func ReceiveClaims(ctx context.Context, s *site.Site) error {
	for more := true; more; {
		verdicts := make([]error, 1)
		err := s.Write(ctx, func(tx *site.ControlTx) error {
			data, err := standby.NextClaim(tx)
			if more = data != nil; !more || err != nil {
				return err
			}
			return receive(tx, [][]byte{data}, verdicts)
		})
		if err != nil {
			return err
		} else if verdicts[0] != nil {
			s.Logger.Warnf("A message from a site that says it was promoted is dropped: %v.", verdicts[0])
		}
	}
	return nil
}
