package globalkey

import (
	"example.org/dbremote/sysremote/internal/site"
)

// A restored site skips between skippedBlocks and twice as many of its key blocks, but keeps
// well below safeID, the greatest integer that every language holds exactly.
const (
	skippedBlocks = 1 << 14
	safeID        = 1 << 53
)

// SkipUsedBlocks moves the counters past the blocks that a restored site may have used after its backup.
func SkipUsedBlocks(tx *site.Tx) error {
	c := tx.Catalog()
	for _, t := range c.Tables {
		if !t.GlobalKeys {
			continue
		}
		highest, _, err := tx.DB.Schema().Sequence(t)
		if err != nil {
			return err
		}
		// The clock makes a second restore of the same backup land elsewhere.
		blocks := min(skippedBlocks+tx.Now().Unix()%skippedBlocks, (safeID-max(highest, 0))/c.Keys.Period/16)
		if err := Raise(tx, c, t, highest+max(blocks, 0)*c.Keys.Period, true); err != nil {
			return err
		}
	}
	return nil
}
