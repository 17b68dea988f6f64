package globalkey

import "example.org/dbremote/sysremote/internal/site"

// skippedPeriods is for how many rounds of exchanges a restored site allows since its backup, if its ids have room for that.
const skippedPeriods = 1024

// SkipUsedBlocks moves the counters past the blocks that a restored site may have used after its backup.
func SkipUsedBlocks(tx *site.Tx) error {
	c := tx.Catalog()
	counters, err := read(tx, c, globalCounters(c))
	if err != nil {
		return err
	}
	for _, n := range counters {
		from, err := n.floor()
		if err != nil {
			return err
		}
		period := max(n.Stretch(c.Keys.Period), 1)
		periods := max(min(n.spare(from)/period, skippedPeriods), 1)
		// The clock makes a second restore of the same backup land elsewhere.
		if err := n.skip(from, (periods+tx.Now().Unix()%periods)*period); err != nil {
			return err
		}
	}
	return Advance(tx)
}
