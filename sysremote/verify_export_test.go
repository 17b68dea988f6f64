package sysremote

import (
	"context"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// LogStep logs any bytes as a step of a verification, as a faulty peer might.
func (s *Site) LogStep(ctx context.Context, peer string, step []byte) error {
	return schema.NewWriter(ctx, s.site, 0).InTx(func(tx *site.Tx) error {
		return tx.Log(peer, func(log *route.LogWriter) error { return log.AddInstruction(MainChannel, change.Compare, step) })
	})
}
