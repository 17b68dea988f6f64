package sqlite

import (
	"errors"
	"math"
)

// maxAheadEntries is how many captured entries are worth reading twice, so that the audit can do without the write lock.
const maxAheadEntries = 1000

// AuditDue compares the tables itself. Most audits find nothing, and so need not keep the application from writing.
func (c *capture) AuditDue() (bool, error) {
	if there, err := c.db.digests.stored(); !there {
		return false, err
	}
	a := &audit{auditor: &c.db.auditor}
	if _, suspect, err := a.nextSuspect(pagePlace{}); suspect || len(a.doubted) > 0 || err != nil {
		return err == nil, err
	}
	if !a.schedule.due() {
		return false, nil
	}
	waiting, err := c.Waiting()
	if err != nil || waiting > maxAheadEntries {
		return err == nil, err
	}
	c.db.digests.unstored = true
	defer c.db.digests.discard()
	if waiting > 0 {
		err = c.digestWaiting()
	}
	if err == nil {
		err = a.compareNext()
	}
	if errors.Is(err, errDiffers) {
		a.schedule.endTransaction(false)
		return true, nil
	}
	return false, err
}

// digestWaiting has the digests follow the captured changes, which stay waiting.
func (c *capture) digestWaiting() error {
	replaced := c.replaced
	defer func() { c.replaced = replaced }()
	r := c.newReader()
	r.admit = r.filter.admit
	_, err := r.run(math.MaxInt64)
	return err
}
