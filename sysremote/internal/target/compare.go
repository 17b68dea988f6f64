package target

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/store"
)

// comparisonKey holds a [Comparison] in the settingsLedger, from the end of its sweep until it is taken.
const comparisonKey = "comparison"

// ledgerPrefix keeps a ledger's keys apart from a table's, among those that a comparer has seen.
const ledgerPrefix = "ledger "

// shownKeys is how many of the rows that differ a comparison names.
const shownKeys = 5

// A Comparison is what a sweep with the flags [change.Comparing] has found.
type Comparison struct {
	Rows      int64 `json:"rows"`
	Differing int64 `json:"differing"`
	// Keys names some of the rows that differ, and Unread the columns that were left out.
	Keys   []string `json:"keys,omitempty"`
	Unread []string `json:"unread,omitempty"`
	// Problem is set if the target does not work, so that nothing was compared.
	Problem string `json:"problem,omitempty"`
}

// TakeComparison returns the outcome of a target's last comparing sweep, once. It is nil if there is none.
func TakeComparison(st *store.Store, source change.TableID) (*Comparison, error) {
	settings := st.Targets.Map(source, settingsLedger)
	stored, err := settings.Get(comparisonKey)
	if stored == "" {
		return nil, err
	}
	c := new(Comparison)
	if err := json.Unmarshal([]byte(stored), c); err != nil {
		return nil, err
	}
	if err := settings.Put(comparisonKey, ""); err != nil {
		return nil, err
	}
	return c, settings.Flush()
}

// A comparer takes a sweep in place of its target, and changes no row. Only this site can work out what the target should hold.
//
// A CCD's or a procedure's ledger shows whether it has had every change. The rows themselves are
// compared where they must all be there: in a table, and in a condensed and complete CCD.
type comparer struct {
	Comparison
	receiver *receiver
	// rows is nil if only the ledger is compared. varying holds its columns whose expressions may give another result now.
	rows    *rowWriter
	varying []int
	// seen counts the source's rows that were found, by the target's key for them.
	seen  *store.SpillMap
	queue []event
	bytes int
}

func (r *receiver) beginComparison() error {
	c := &comparer{receiver: r, seen: r.applier.session.Store.Temp.SpillMap()}
	switch r.comparer = c; {
	case r.binding == nil:
		c.Problem = r.problem
	case r.table != nil:
		c.rows = r.table.rows
	case r.ccd != nil && r.def.Target.Condensed && r.def.Target.Complete:
		c.rows = r.ccd.rows
	}
	for i, e := range r.def.Target.Expressions {
		if c.rows != nil && mayVary(e) {
			c.varying, c.Unread = append(c.varying, r.binding.expressions[i].field), append(c.Unread, e.Name)
		}
	}
	return r.applier.flush()
}

// steadyCalls are the functions whose results depend on nothing but their arguments, and the other words that stand before a parenthesis.
var steadyCalls = strings.Fields(`abs btrim cast ceil ceiling char_length coalesce concat concat_ws floor format greatest hex ifnull iif initcap
	instr least left length lower lpad ltrim max md5 min mod nullif position power printf quote replace reverse right round rpad rtrim sign
	split_part sqrt strpos substr substring translate trim trunc typeof upper json_extract date time datetime strftime julianday unixepoch
	date_trunc date_part extract to_char char varchar numeric decimal and or not in is like between case when then else from`)

// mayVary reports whether an expression may read a table or the clock.
func mayVary(e catalog.TargetExpression) bool {
	tokens := sqltoken.Mixed().Scan(strings.Join(collect(e.Parts, func(p catalog.ExpressionPart) string { return p.SQL }), " 0 "))
	for i, t := range tokens {
		text, isCall := strings.ToLower(t.Text), t.IsName() && tokens.At(i+1).Is("(")
		readsClock := strings.HasPrefix(text, "current_") || slices.Contains([]string{"localtime", "localtimestamp", "'now'"}, text)
		if readsClock || t.Is("SELECT") || isCall && (!t.Is(steadyCalls...) || tokens.At(i+2).Is(")")) {
			return true
		}
	}
	return false
}

func (c *comparer) receive(in *change.Change) error {
	r := c.receiver
	switch {
	case in.Op == change.EndSweep:
		r.comparer = nil
		return c.finish()
	case in.Op != change.Restate || in.Count > 0 && !in.New.Whole():
		return message.ErrDamaged
	case c.Problem != "" || in.Count == 0:
		return nil
	}
	if c.Rows += in.Count; !r.isTable() {
		if same, err := c.compareWithLedger(in.New, in.Count); err != nil || !same || c.rows == nil {
			return err
		}
	}
	c.queue = append(c.queue, event{op: change.Restate, old: slices.Clone(in.Old), new: slices.Clone(in.New), count: in.Count})
	if c.bytes += in.New.Size() + eventOverhead; c.bytes < maxQueuedBytes {
		return nil
	}
	return c.flush()
}

func (c *comparer) compareWithLedger(row change.Row, count int64) (same bool, err error) {
	r := c.receiver
	key := r.ledger.keyOf(row)
	known, had, err := r.ledger.get(key)
	if err != nil {
		return false, err
	}
	seen, err := c.seen.AddCount(ledgerPrefix+key, count)
	if same = seen <= had && r.sameForTarget(known, row); !same {
		c.differs(r.def.Source, row)
	}
	return same, err
}

// flush compares the queued rows with the table's.
func (c *comparer) flush() error {
	events, b := c.queue, c.receiver.binding
	if c.queue, c.bytes = nil, 0; len(events) == 0 {
		return nil
	}
	if err := b.render(events); err != nil {
		return err
	}
	found := make([]change.Row, len(events))
	if len(b.table.schema.Key) > 0 {
		if all, err := c.rows.findAll(events); err == nil {
			found = all
		} else if engine.AsConstraintError(err) == nil {
			return err
		}
	}
	for i := range events {
		same, err := c.isStored(&events[i], found[i])
		if err != nil && engine.AsConstraintError(err) == nil {
			return err
		} else if !same {
			c.differs(b.def.Source, events[i].new)
		}
	}
	return nil
}

// isStored reports whether the table has a rendered event's row, as often as it should. stored may have been looked up already.
func (c *comparer) isStored(e *event, stored change.Row) (same bool, err error) {
	t, count := c.rows.table, int64(1)
	if e.refusal != nil {
		return false, e.refusal
	}
	if stored == nil || !t.schema.Keyed(stored) {
		if stored, count, err = c.rows.engine.Find(e.identity); stored == nil {
			return false, err
		}
	}
	seen, err := c.seen.AddCount(t.rowKey(stored), e.count)
	if err != nil || seen > count {
		return false, err
	}
	for _, i := range c.varying {
		e.row[i] = change.Value{}
	}
	server, respells := c.rows.engine.(engine.Respeller)
	for i, v := range e.row {
		if same = !v.Present() || t.asStored(i, v) == stored[i] || v == stored[i]; !same && respells {
			same, err = server.StandsFor(i, v, stored[i])
		}
		if !same {
			return false, err
		}
	}
	return true, nil
}

// finish counts the rows that the source lacks, and stores the outcome.
func (c *comparer) finish() error {
	r := c.receiver
	err := c.flush()
	switch {
	case err != nil || c.Problem != "":
	case r.isTable():
		err = c.findSurplusInTable()
	default:
		err = c.findSurplusInLedger()
	}
	if err != nil {
		return err
	}
	encoded, _ := json.Marshal(c.Comparison) // Plain values always encode.
	settings := r.applier.session.Store.Targets.Map(r.def.Source.ID, settingsLedger)
	if err := settings.Put(comparisonKey, string(encoded)); err != nil {
		return err
	}
	if err := settings.Flush(); err != nil {
		return err
	}
	return c.seen.Clear()
}

func (c *comparer) findSurplusInLedger() error {
	l := c.receiver.ledger
	if err := l.entries.Flush(); err != nil {
		return err
	}
	return l.entries.Each(func(key string) error {
		seen, err := c.seen.Count(ledgerPrefix + key)
		if err != nil {
			return err
		}
		known, had, err := l.get(key)
		if had > seen {
			c.differs(l.def.Source, known)
		}
		return err
	})
}

func (c *comparer) findSurplusInTable() error {
	t := c.rows.table
	own := c.rows.session.Store.Targets.Map(c.receiver.def.Source.ID, ownRowsLedger)
	return c.rows.engine.Scan(func(row change.Row) error {
		key := t.rowKey(row)
		left, err := c.seen.Count(key)
		if left > 0 {
			_, err = c.seen.AddCount(key, -1)
		}
		if err != nil || left > 0 {
			return err
		}
		isOwn, err := own.Get(key)
		if isOwn == "" {
			c.differs(t.schema, row)
		}
		return err
	})
}

// differs names a row by its key. Without one it is only counted, since its values may be this site's own.
func (c *comparer) differs(t *catalog.Table, row change.Row) {
	if c.Differing++; len(c.Keys) == shownKeys || !t.Keyed(row) {
		return
	}
	key := collect(t.Key, func(i int) string { return fmt.Sprintf("%s = %.80s", t.Columns[i].Name, row[i].String()) })
	c.Keys = append(c.Keys, strings.Join(key, ", "))
}
