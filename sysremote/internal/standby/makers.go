package standby

import (
	"context"
	"strings"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// The rows of a table that is UPLOAD ONLY do not show which remote may update them, nor which it has sent already.
// So the top's record of that follows them to the standbys.

// SendMakers logs, for each standby, what has changed in that record.
func SendMakers(ctx context.Context, s *site.Site, limit int) error {
	more, err := site.Get(s, func(tx *site.ControlTx) (bool, error) {
		if len(catalog.StandbysOf(tx.Catalog())) == 0 || IsReplaced(tx.Catalog()) {
			return false, nil
		}
		return tx.Store.MakerNews.Any()
	})
	for w := schema.NewWriter(ctx, s, limit); more && err == nil; {
		err = w.InTx(func(tx *site.Tx) (err error) {
			for more, err = logMakers(tx); more && err == nil && !tx.TimeIsUp(); {
				more, err = logMakers(tx)
			}
			return err
		})
	}
	return err
}

// logMakers logs one page of news, and reports whether there was any.
func logMakers(tx *site.Tx) (bool, error) {
	entries, err := tx.Store.MakerNews.Take()
	if entries == nil {
		return false, err
	}
	for _, p := range catalog.StandbysOf(tx.Catalog()) {
		if !p.Upgraded {
			continue // It would ignore the news. It is sent the whole record once it is upgraded.
		}
		err := tx.Log(p.Name, func(log *route.LogWriter) error {
			return log.AddInstruction(catalog.MainChannel, change.Compare, entries.Append([]byte(change.MakerNews)))
		})
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// KeepMakers stores what [SendMakers] has logged.
func KeepMakers(tx *site.ControlTx, in backlog.Instruction) error {
	entries, err := change.DecodeRow(strings.TrimPrefix(in.Blob, change.MakerNews))
	if err != nil {
		return message.ErrDamaged
	}
	return tx.Store.MakerNews.Put(entries)
}
