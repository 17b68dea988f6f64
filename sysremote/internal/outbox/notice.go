package outbox

import (
	"context"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
)

// noticesDue returns a Sending for each former top that is to be told of this site's promotion.
func noticesDue(ctx context.Context, s *site.Site, o Options) (sendings []*Sending, err error) {
	if o.Only != "" || !peers.Picks(o.Channels, catalog.MainChannel) {
		return nil, nil
	}
	if owed, err := site.Get(s, standby.NoticesOwed); err != nil || owed == nil {
		return nil, err
	}
	err = s.Write(ctx, func(tx *site.ControlTx) error {
		notices, err := standby.TakeNotices(tx)
		sendings = nil
		for _, n := range notices {
			to := Recipient{Name: n.To.Name, Address: n.To.Address, LinkName: n.To.LinkName, Consolidated: true}
			sendings = append(sendings, &Sending{
				Peer: to, Channel: catalog.MainChannel, Limit: site.MessageLimit(o.Limit), site: s, file: tx.File(), key: n.To.Key, template: n.Message,
			})
		}
		return err
	})
	return sendings, err
}
