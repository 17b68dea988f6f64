package postgres

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A buffered write has been reported as made, so if the server then refuses it or stores something else, the transaction is run
// again. The next try writes those rows directly. So that it soon succeeds, it does that with the whole table once that has more than
// maxSuspects, or has failed maxTableFailures times, and with all tables after maxBatchFailures.
const (
	maxSuspects      = 64
	maxTableFailures = 3
	maxBatchFailures = 6
)

// suspects are the rows of one table whose buffered writes have come out otherwise than was foreseen.
type suspects struct {
	names    map[string]bool
	failures int
}

func (s suspects) tooMany() bool { return len(s.names) > maxSuspects || s.failures >= maxTableFailures }

// A bufferedWrite is an insert, an update or a delete. before is nil for an insert, and set and after for a delete.
type bufferedWrite struct {
	name               string
	before, set, after change.Row
}

// writesAlone reports whether a write to the table neither reads nor writes another, and needs no look at its outcome.
func (s *tableInfo) writesAlone() bool {
	return !s.replicaTriggers && !s.DeferrableUniques && len(s.unjudged) == 0 && !s.checksReadTables
}

// write buffers a write if it can, and returns the row that it leaves or deletes, if any. identity is nil for an insert, and set for a delete.
func (b *batch) write(r *rows, identity, set change.Row) (row change.Row, buffered bool, err error) {
	if b == nil || b.db.tx.hints.batchFailures >= maxBatchFailures {
		return nil, false, nil
	}
	s, err := r.describe()
	if err != nil {
		return nil, false, err
	}
	t, known := b.table(s), b.db.tx.hints.suspects[s.name]
	if t == nil || !s.writesAlone() || known.tooMany() {
		return nil, false, nil
	}
	w, err := t.foresee(identity, set)
	if errors.Is(err, errUnforeseeable) || engine.AsConstraintError(err) != nil || known.names[w.name] {
		return nil, false, nil //nolint:nilerr // The row is written directly, and the server decides.
	} else if err != nil || w.before == nil && w.after == nil {
		return nil, true, err
	}
	if _, err := r.prepareTable(); err != nil {
		return nil, false, err
	}
	t.replace(w.before, w.after)
	t.add(w)
	if set == nil {
		return slices.Clone(w.before), true, nil
	}
	return slices.Clone(w.after), true, nil
}

// foresee returns what a write will do, which is nothing if its row is missing.
func (t *cachedTable) foresee(identity, set change.Row) (w bufferedWrite, err error) {
	s, key := t.info, t.info.table.Key
	if set != nil {
		w.set = slices.Clone(s.withoutComputed(set))
	}
	if identity == nil && len(key) == 0 && slices.ContainsFunc(w.set, change.Value.Present) {
		w.after, err = t.predict(nil, w.set)
		if err == nil {
			w.name = w.set.Encode()
		}
		return w, err
	}
	row := identity
	if identity == nil {
		row = set
	}
	if !s.byKey(row) || identity != nil && set != nil && !s.plainUpdate(w.set) {
		return w, errUnforeseeable
	}
	var cached bool
	if w.before, cached, _ = t.findOne(key, row); !cached || identity == nil && w.before != nil {
		return w, errUnforeseeable
	}
	if w.name = t.name(key, row); set != nil && (identity == nil || w.before != nil) {
		w.after, err = t.predict(w.before, w.set)
	}
	return w, err
}

// add merges an update with its row's last write, if nothing could have refused the values that it replaces.
// Each version of a row that a transaction leaves behind makes its next update slower.
func (t *cachedTable) add(w bufferedWrite) {
	if at, written := t.lastWrite[w.name]; written && w.before != nil && w.after != nil && !t.info.checked && !t.setsUnique(w.set) {
		last, onlyNumbers := &t.writes[at], true
		for i, v := range w.set {
			replaced := last.set[i].Kind()
			onlyNumbers = onlyNumbers && (!v.Present() || replaced < change.Text || t.info.codecs[i].Cast() == "numeric")
		}
		if onlyNumbers {
			last.set, last.after = last.set.With(w.set), w.after
			return
		}
	}
	put(&t.lastWrite, w.name, len(t.writes))
	t.writes = append(t.writes, w)
}

func (t *cachedTable) setsUnique(set change.Row) bool {
	return slices.ContainsFunc(t.info.uniqueColumns, func(i int) bool { return set[i].Present() })
}

// A writeGroup is writes of one kind, to different rows and with values for the same columns, which one statement makes.
type writeGroup struct {
	table  *cachedTable
	round  int
	writes []bufferedWrite
}

// group puts writes into as few statements as will succeed exactly if the writes would, one by one. Those to one row stay
// in order. So do one that takes a unique value and one that may free it.
func (t *cachedTable) group(writes []bufferedWrite) (groups []*writeGroup) {
	hasUniques := len(t.info.uniques) > min(len(t.info.table.Key), 1)
	rounds, byKind := make(map[string]int, len(writes)), map[string]*writeGroup{}
	var lastTaking, lastFreeing int
	var kind []byte
	for _, w := range writes {
		round, moves := 1, hasUniques && (w.before == nil || w.after == nil || t.setsUnique(w.set))
		if len(t.info.table.Key) > 0 {
			round = rounds[w.name] + 1
		}
		if moves && w.after != nil {
			round = max(round, lastFreeing+1)
		}
		if moves && w.before != nil {
			round = max(round, lastTaking+1)
			lastFreeing = max(lastFreeing, round)
		}
		if rounds[w.name] = round; moves && w.after != nil {
			lastTaking = max(lastTaking, round)
		}
		kind = strconv.AppendBool(strconv.AppendInt(kind[:0], int64(round), 10), w.before == nil)
		for _, v := range w.set {
			kind = append(kind, min(byte(v.Kind()), 1))
		}
		g := byKind[string(kind)]
		if g == nil {
			g = &writeGroup{table: t, round: round}
			groups, byKind[string(kind)] = append(groups, g), g
		}
		g.writes = append(g.writes, w)
	}
	slices.SortStableFunc(groups, func(a, b *writeGroup) int { return cmp.Compare(a.round, b.round) })
	return groups
}

// statement gives each row that it writes, then its place and, unless it inserts, the number of its write.
func (g *writeGroup) statement() (statement, error) {
	s, first := g.table.info, g.writes[0]
	var key []int
	if first.before != nil {
		key = s.table.Key
	}
	columns := present(first.set)
	arrays := s.writing.newArrays(slices.Concat(key, columns))
	values := make(change.Row, 0, len(arrays.columns))
	for _, w := range g.writes {
		values = values[:0]
		for _, i := range key {
			values = append(values, w.before[i])
		}
		for _, i := range columns {
			values = append(values, w.set[i])
		}
		if err := arrays.add(values); err != nil {
			return statement{}, err
		}
	}
	st := statement{args: arrays.args(), formats: allBinary}
	if returning := " RETURNING " + s.writing.all() + ", t.ctid"; first.before == nil {
		st.sql = s.insertFrom(arrays) + returning
	} else if st.sql = s.updateFrom(arrays); first.after != nil {
		st.sql += returning + ", u.n"
	}
	return st, nil
}

// check compares what a group has stored with what was foreseen, and returns the places of the rows.
func (g *writeGroup) check(count int64, written [][][]byte, suspect func(*cachedTable, bufferedWrite)) (places []string) {
	s := g.table.info
	for i := 0; count != int64(len(g.writes)) && i < len(g.writes); i++ {
		suspect(g.table, g.writes[i])
	}
	for n, texts := range written {
		if len(texts) > len(s.names)+1 {
			n = int(number(texts[len(s.names)+1])) - 1
		}
		if !slices.Equal(s.decode(texts), g.writes[n].after) {
			suspect(g.table, g.writes[n])
		}
		places = append(places, string(texts[len(s.names)]))
	}
	return places
}

func (b *batch) flushAll() error {
	if b == nil {
		return nil
	}
	return b.flush(b.tables...)
}

// flush makes the buffered writes to some tables, in one round trip.
func (b *batch) flush(tables ...*cachedTable) error {
	var groups []*writeGroup
	writes := map[*cachedTable][]bufferedWrite{}
	for _, t := range tables {
		if len(t.writes) > 0 {
			groups, writes[t] = append(groups, t.group(t.writes)...), t.writes
			t.writes, t.lastWrite = nil, nil
		}
	}
	if len(groups) == 0 {
		return nil
	}
	f := flush{db: b.db}
	refused, err := f.send(groups)
	for i := 0; refused && err == nil && i < len(tables); i++ {
		err = f.findRefused(tables[i], writes[tables[i]])
	}
	if err == nil && (refused || len(f.failed) > 0) {
		err = f.retry()
	}
	if err != nil {
		b.db.main.queue.failed = err // The cache has rows that the tables lack.
	}
	return err
}

// A flush sends buffered writes, and finds out which of them went wrong.
type flush struct {
	db *database
	// failed holds the tables that have had such a write.
	failed map[string]bool
}

func (f *flush) suspect(t *cachedTable, w bufferedWrite) {
	hints := &f.db.tx.hints
	if known := hints.suspects[t.info.name]; !known.tooMany() {
		addTo(&known.names, w.name)
		put(&hints.suspects, t.info.name, known)
	}
	addTo(&f.failed, t.info.name)
}

func (f *flush) retry() error {
	hints := &f.db.tx.hints
	for table := range f.failed {
		known := hints.suspects[table]
		known.failures++
		hints.suspects[table] = known
	}
	hints.batchFailures++
	return f.db.server.retry("a write has come out otherwise than was foreseen")
}

// send makes all writes of some groups, or none if the server refuses one.
func (f *flush) send(groups []*writeGroup) (refused bool, err error) {
	main := f.db.main
	statements := append([]statement{{sql: savepoint}}, plainStatements(main.locale.enter())...)
	first := len(statements)
	for _, g := range groups {
		st, err := g.statement()
		if err != nil {
			return true, ignoreConstraintError(err)
		}
		statements = append(statements, st)
	}
	prepared, err := main.batch(slices.Concat(statements, plainStatements(main.locale.leave()), []statement{{sql: release}}))
	if err != nil {
		return false, err
	}
	results, err := main.send(prepared)
	if constraintErrorOf(err) != nil {
		return true, main.exec(undo)
	} else if err != nil {
		return false, f.db.tx.noteCollision(groups[min(max(succeeded(results)-first, 0), len(groups)-1)].table.info.name, err)
	}
	for i, g := range groups {
		result := results[first+i]
		if places := g.check(result.CommandTag.RowsAffected(), result.Rows, f.suspect); len(places) > 0 {
			if err := f.db.tx.lookups.addRows(main, g.table.info, places...); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

// findRefused makes some writes in ever smaller parts, to find those that the server refuses.
func (f *flush) findRefused(t *cachedTable, writes []bufferedWrite) error {
	if len(writes) == 0 || f.db.tx.hints.suspects[t.info.name].tooMany() {
		return nil
	}
	if refused, err := f.send(t.group(writes)); !refused || err != nil {
		return err
	} else if len(writes) == 1 {
		f.suspect(t, writes[0])
		return nil
	}
	if err := f.findRefused(t, writes[:len(writes)/2]); err != nil {
		return err
	}
	return f.findRefused(t, writes[len(writes)/2:])
}
