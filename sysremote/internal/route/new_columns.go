package route

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// NewColumns are those that a view has gained, for some remotes that have its rows. Their definition names an initial
// value for each column, which they give to all their rows. So only the rows that have another value need to be sent.
type NewColumns struct {
	View    *View
	Remotes []string
	// Columns are positions in the view's table.
	Columns []int
	// OneWay is set if the remotes cannot ask for rows that the changed table has refused. They are sent whole rows, which must have a key.
	OneWay bool

	// Initial is set by [ChooseInitialValues]. It lacks the columns in which no value is common.
	Initial change.Row
	// It sets Unkeyed if any row has no key, and NeedsSweep if those cannot be told from each other without the values to come.
	Unkeyed, NeedsSweep bool

	// differs is set if any row does not have the initial values.
	differs bool
}

const (
	// minMajority is how many rows must speak for a value other than the default. A remote gives it to the rows that it has
	// just inserted too, until it hears what has become of those.
	minMajority = 64
	// maxInitialBytes keeps a definition small.
	maxInitialBytes = 4 << 10
	// valuesPerCommit is how many rows are sent in one transaction, so that a remote's application can write between them.
	valuesPerCommit = 20_000
)

// A vote finds the value that most rows have in a column, in one pass, by the algorithm of Boyer and Moore.
type vote struct {
	leader change.Value
	// lead is at most the number of rows that have the leader, and at least that less the number of the others.
	lead int64
	// byDefault is what adding the column puts in a row, if that is known.
	byDefault change.Value
}

func newVote(c catalog.Column) vote {
	if v, filled := c.Filling(); filled {
		return vote{byDefault: v}
	} else if c.Default == "" && !c.NotNull {
		return vote{byDefault: change.NullValue()}
	}
	return vote{}
}

// spellingTries is how many rows are looked at for a value that is spelt like the default.
const spellingTries = 1000

func (b *vote) add(c *catalog.Column, v change.Value, nth int64) {
	switch {
	case b.lead == 0:
		b.leader, b.lead = v, 1
	case v == b.leader:
		b.lead++
	default:
		b.lead--
	}
	if !b.byDefault.Present() && nth < spellingTries && len(v.Bytes()) < len(c.Default) && v.String() == c.Default {
		b.byDefault = v
	}
}

// An election holds the votes on the new columns of one view.
type election struct {
	votes   []vote
	rows    int64
	unkeyed bool
}

// ChooseInitialValues reads one table, and sets the initial values for some views of it. Each view's come from its own rows,
// so that they reveal nothing of other shares.
func ChooseInitialValues(all []*NewColumns) error {
	t, elections := all[0].View.Table, make([]election, len(all))
	for at, n := range all {
		for _, i := range n.Columns {
			elections[at].votes = append(elections[at].votes, newVote(t.Columns[i]))
		}
	}
	err := scanViews(viewsOf(all), func(at int, row change.Row) error {
		e := &elections[at]
		for k, i := range all[at].Columns {
			e.votes[k].add(&t.Columns[i], row[i], e.rows)
		}
		e.rows, e.unkeyed = e.rows+1, e.unkeyed || !t.Keyed(row)
		return nil
	})
	for at, n := range all {
		n.decide(elections[at])
	}
	return err
}

func (n *NewColumns) decide(e election) {
	t := n.View.Table
	n.Initial, n.Unkeyed = make(change.Row, len(t.Columns)), e.unkeyed
	for k, i := range n.Columns {
		b := e.votes[k]
		n.Initial[i] = b.byDefault
		if b.lead >= minMajority && 2*b.lead > e.rows && len(b.leader.Bytes()) <= maxInitialBytes && !t.InUnique(i) {
			n.Initial[i] = b.leader
		}
		n.differs = n.differs || b.lead < e.rows || e.rows > 0 && b.leader != n.Initial[i]
		n.NeedsSweep = n.NeedsSweep || e.unkeyed && !n.Initial[i].Present()
	}
	n.NeedsSweep = n.NeedsSweep || e.unkeyed && n.OneWay && n.differs
}

func viewsOf(all []*NewColumns) (views []*View) {
	for _, n := range all {
		views = append(views, n.View)
	}
	return views
}

// SendNewColumns logs the values that differ from the initial ones, for some views of one table.
func (g GroupWriter) SendNewColumns(all []*NewColumns) error {
	all = slices.DeleteFunc(slices.Clone(all), func(n *NewColumns) bool { return !n.differs })
	var to []*destination
	for _, n := range all {
		to = append(to, g.destinationFor(n.Remotes))
	}
	var old change.Row
	var sent int64
	return scanViews(viewsOf(all), func(at int, row change.Row) error {
		n := all[at]
		if !slices.ContainsFunc(n.Columns, func(i int) bool { return row[i] != n.Initial[i] }) {
			return nil
		}
		if sent++; sent%valuesPerCommit == 0 {
			if err := g.log.Commit(false); err != nil {
				return err
			}
		}
		if n.OneWay {
			return to[at].appendPresent(n.View, n.View.Project(row), 1)
		}
		old = append(old[:0], row...)
		for _, i := range n.Columns {
			old[i] = n.Initial[i]
		}
		return to[at].sendChanged(n.View, old, row)
	})
}

// sendChanged logs an update of a row that stays in the view.
func (d *destination) sendChanged(v *View, old, updated change.Row) error {
	d.log.advance()
	v.hadRow, v.hasRow = true, true
	defer func() { v.hadRow, v.hasRow = false, false }()
	c := &change.Change{Op: change.Update, Table: v.Table.ID, Old: old, New: updated}
	d.log.entries.setDifference(v, c, false)
	return d.sendUpdate(v, c)
}
