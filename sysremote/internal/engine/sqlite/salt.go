package sqlite

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// saltColumn ends each row of the capture table. Nothing else could tell a write that
// a backup has brought back from an equal one that was made after the restore.
const saltColumn = "salt DEFAULT (random() >> 32)"

func (c *capture) Salt() (uint32, error) {
	salt, err := c.db.conn.Int("SELECT coalesce((SELECT salt FROM main." + captureTable + " ORDER BY n LIMIT 1), 0)")
	return uint32(salt), c.unlessMissing(err)
}

// SinceRestore has nothing to find: the triggers are part of every backup, so capture goes on.
func (*capture) SinceRestore(*catalog.Table, func(change.Row) error) (bool, error) { return false, nil }
