package replay

import "time"

const (
	// slowChange is the time for one change from which rows are taken to wait for the database. Quicker ones gain nothing by workers.
	slowChange = 500 * time.Microsecond
	// Changes must have been slow in slowStretches stretches on end, and for slowTime, so that one delay is not taken for a rule.
	slowStretches = 3
	slowTime      = 60 * time.Millisecond
)

// A meter times the changes of an applyTx in stretches of growing length, and ends it early once they are slow.
// It goes by the system's clock, as the database does.
type meter struct {
	// onSlow is told the time for one change.
	onSlow func(time.Duration)
	// The present stretch began at start, after so many changes, and ends after length more.
	start         time.Time
	after, length int64
	// slow counts the last stretches that were slow, and slowFor is their time.
	slow    int
	slowFor time.Duration
}

func newMeter(onSlow func(time.Duration)) *meter {
	return &meter{onSlow: onSlow, start: time.Now(), length: 2}
}

// step is [applyTx.step]. A nil meter measures nothing.
func (m *meter) step(t *applyTx) (outcome, error) {
	next, err := t.step()
	if m == nil || next != goOn || err != nil || t.changes < m.after+m.length {
		return next, err
	}
	if err := flush(t.applier); err != nil {
		return exhausted, err
	}
	elapsed := time.Since(m.start)
	each := elapsed / time.Duration(t.changes-m.after)
	if m.start, m.after, m.length = time.Now(), t.changes, 2*m.length; each < slowChange {
		m.slow, m.slowFor, m.length = 0, 0, 2*m.length
		return goOn, nil
	}
	if m.slow, m.slowFor = m.slow+1, m.slowFor+elapsed; m.slow < slowStretches || m.slowFor < slowTime {
		return goOn, nil
	}
	m.onSlow(each)
	return pause, nil
}
