package sysremote

import (
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify"
)

// A subject is the rows that a step of a verification is about, at either site. It lasts as long as the plan.
type subject struct {
	*route.View
	lens *verify.Lens
	// filtered is set if the table has rows that the peer is not meant to have.
	filtered bool
}

// subjectOf returns nil unless the table is as the step takes it to be. That includes its
// channel, as a step has its place only among the changes of its own.
func (ver verifier) subjectOf(stream store.Stream, step *verify.Step) *subject {
	share := ver.plan.Share(stream.Peer)
	if share == nil {
		return nil
	}
	v := share.View(step.Table)
	if v == nil || v.Unfit != "" || v.Ahead || ver.carrier(stream.Peer, v.ID) != stream.Channel {
		return nil
	}
	lens := verify.NewLens(step, v.Table.Table, v.Visible)
	if lens == nil {
		return nil
	}
	return &subject{View: v, lens: lens, filtered: !ver.catalog().Peer(stream.Peer).Consolidated && !v.Unfiltered()}
}

// carrier names the channel by which a table travels to and from a peer.
func (ver verifier) carrier(peer string, table change.TableID) string {
	return (&catalog.Catalog{Channels: ver.plan.Arrangement(peer).Channels}).ChannelOf(table)
}

// describeColumn says what a column is at this site.
func (ver verifier) describeColumn(v *route.View, i int) (c verify.Column, err error) {
	c = verify.Column{ID: v.Columns[i].ID, Type: ver.db.Schema().Engine() + " " + v.Columns[i].Type}
	c.Form, err = v.Rows.Form(i)
	return c, err
}

func (t *subject) identity(c verify.Claim) change.Row { return t.Identity(t.lens.Unpack(c.Row)) }

// look returns the row of the share that has an identity, and how many there are.
func (t *subject) look(identity change.Row) (row change.Row, count int64, err error) {
	if t.filtered {
		row, count, err = t.Shared(identity)
	} else {
		row, count, err = t.Find(identity)
	}
	// A key that only this site's collation takes as equal is another row.
	if row == nil || t.lens.Name(row) != t.lens.Name(identity) {
		return nil, 0, err
	}
	return row, count, err
}

// prime spares each row without a key a scan of its own.
func (t *subject) prime(claims []verify.Claim) error {
	rows, primes := t.Rows.(engine.Resumable)
	if !primes {
		return nil
	}
	var identities []change.Row
	for _, c := range claims {
		if identity := t.identity(c); !t.Keyed(identity) {
			identities = append(identities, identity)
		}
	}
	return rows.Prime(identities)
}

// A verdict sorts a peer's claims. Each has become this site's own on the same row.
type verdict struct {
	upheld          int64
	differing, busy []verify.Claim
}

func (t *subject) judge(j *apply.Judge, claims []verify.Claim) (v verdict, err error) {
	for _, c := range claims {
		identity := t.identity(c)
		row, count, err := t.look(identity)
		if err != nil {
			return v, err
		}
		own := verify.Claim{Row: t.lens.Pack(identity), Sum: t.lens.Sum(row, count)}
		if own.Sum == c.Sum {
			v.upheld++
			continue
		}
		if busy, err := j.Busy(identity); err != nil {
			return v, err
		} else if busy {
			v.busy = append(v.busy, own)
		} else {
			v.differing = append(v.differing, own)
		}
	}
	return v, nil
}

// fill makes a step's claims say what their rows are now, as far as one step and half a turn
// allow. It returns a step with the others, or nil. The log must have caught up.
func (ver verifier) fill(t *subject, step *verify.Step) (rest *verify.Step, err error) {
	if err := t.prime(step.Claims); err != nil {
		return nil, err
	}
	size, deadline := 0, ver.now().Add(turnLength/2)
	for i := range step.Claims {
		if i > 0 && (size >= verify.StepBytes || i%rowsBetweenLooks == 0 && !ver.now().Before(deadline)) {
			later := *step
			later.Claims, step.Claims, step.Last = step.Claims[i:], step.Claims[:i], false
			return &later, nil
		}
		c := &step.Claims[i]
		row, count, err := t.look(t.identity(*c))
		if err != nil {
			return nil, err
		}
		if c.Sum = t.lens.Sum(row, count); step.Kind == verify.Mend && row != nil {
			c.Row, c.Count = t.lens.Pack(row), count
		}
		size += max(row.Size(), c.Row.Size())
	}
	return nil, nil
}

const (
	// The clock is looked at after so many rows that are searched for, or bytes that are scanned.
	rowsBetweenLooks  = 4
	bytesBetweenLooks = 256 << 10
)

// errDisturbed means that the schema has changed under a scan.
var errDisturbed = errors.New("the schema keeps changing")

// A scan passes a table's rows to a tally or a listing, in turns that let the application
// write. It sees no single state, and need not: it only finds the rows that are worth judging.
type scan struct {
	*shift
	stream store.Stream
	step   *verify.Step
	add    func(*verify.Lens, change.Row)
	// wary is set to give up at any change of schema, since VACUUM is one and may reorder the rows.
	wary        bool
	fingerprint string
	place       change.Row
	progress    Progress
}

func (c *scan) run() error {
	for {
		if err := c.read(c.turn); err != nil || c.place == nil {
			return err
		}
		c.options.Clock.Sleep(turnPause)
	}
}

func (c *scan) turn() error {
	fingerprint, err := c.db.Schema().Fingerprint()
	if err != nil {
		return err
	}
	t := c.verifier().subjectOf(c.stream, c.step)
	if t == nil || c.wary && c.place != nil && fingerprint != c.fingerprint {
		return errDisturbed
	}
	c.fingerprint, c.progress.Task = fingerprint, fmt.Sprintf("Comparing %s with %s", t.Name, c.stream.Peer)
	deadline, size := c.now().Add(turnLength), 0
	each := func(row change.Row) (more bool, err error) {
		if err := c.take(t, row); err != nil {
			return false, err
		}
		if size += row.Size(); size < bytesBetweenLooks {
			return true, nil
		}
		size = 0
		c.options.Progress(c.progress)
		return c.now().Before(deadline), c.ctx.Err()
	}
	if rows, resumable := t.Rows.(engine.Resumable); resumable {
		c.place, err = rows.ScanFrom(c.place, each)
	} else {
		err = t.Scan(func(row change.Row) error {
			_, err := each(row)
			return err
		})
	}
	if err != nil && c.ctx.Err() == nil && fingerprint != c.stamp.Fingerprint {
		return errDisturbed
	}
	return err
}

func (c *scan) take(t *subject, row change.Row) error {
	c.progress.Done++
	if t.filtered {
		if !c.step.Ranges.Has(t.lens.Name(row)) {
			return nil // The filter costs more than the name.
		}
		if contained, err := t.Contains(row); !contained {
			return err
		}
	}
	c.add(t.lens, row)
	return nil
}
