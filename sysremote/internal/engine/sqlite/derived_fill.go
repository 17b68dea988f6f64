package sqlite

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// staleIndexes are the derived indexes that no longer follow their tables in this transaction. They are filled anew before it commits.
type staleIndexes struct {
	db    *database
	names nameSet
}

// add stops the agent's writes to an index.
func (s *staleIndexes) add(name string) {
	if s.names == nil {
		s.names = nameSet{}
	}
	if !s.names.has(name) {
		s.names.add(name)
		s.db.tempTriggers.ready = false
	}
}

// RefillIndexes passes over an index that the first release kept right. That may have entries which no table would give it again.
func (s schemaManager) RefillIndexes() error {
	ps, err := s.db.loadSchema()
	if err != nil {
		return err
	}
	for _, x := range ps.virtuals.keptIndexes() {
		stale := x.content != nil || ps.isGeoPackage() || slices.ContainsFunc(ps.ofKind(kindTrigger), func(o *schemaObject) bool {
			// It ran no trigger that also writes a replicated table.
			isTable := func(name string) bool { return ps.find(name) != nil && ps.find(name).kind == kindTable }
			return slices.ContainsFunc(o.trigger.Writes, x.isNamed) && slices.ContainsFunc(o.trigger.Writes, isTable)
		})
		for _, o := range x.feeders {
			table, err := ps.table(o.table)
			if err != nil {
				return err
			}
			// It gave extracted rows other hidden rowids.
			stale = stale || table.hiddenRowid() && slices.ContainsFunc(o.trigger.NewColumns(), func(name string) bool { return table.column(name) < 0 })
		}
		if stale {
			s.db.stale.add(x.name)
		}
	}
	return s.db.stale.refillBeforeCommit()
}

// forget has the agent write to all indexes again.
func (s *staleIndexes) forget() {
	if len(s.names) > 0 {
		s.names, s.db.tempTriggers.ready = nil, false
	}
}

// despite runs a write to a table. If an index turns out not to match the table, it runs the write again without the table's indexes.
func (s *staleIndexes) despite(table string, write func() error) error {
	failure := write()
	if failure == nil || !conn.DamagedVirtualTable(failure) || !s.db.conn.InTransaction() {
		return failure
	}
	ps, err := s.db.loadSchema()
	if err != nil {
		return err
	}
	written := ps.reachable([]string{table}, nil)
	for _, x := range ps.virtuals.keptIndexes() {
		if written.has(x.name) || x.content != nil && written.has(x.content.name) {
			s.add(x.name)
		}
	}
	if err := s.db.tempTriggers.ensure(); err != nil {
		return err
	}
	return write()
}

// refill fills the stale indexes. failed is told of each that SQLite refuses to fill, and decides whether that is an error.
func (s *staleIndexes) refill(failed func(name string, err error) error) error {
	if len(s.names) == 0 {
		return nil
	}
	ps, err := s.db.loadSchema()
	if err != nil {
		return err
	}
	for _, x := range ps.virtuals.keptIndexes() {
		if !s.names.has(x.name) {
			continue
		}
		if err := s.fill(ps, x); err != nil {
			if err := failed(x.name, err); err != nil {
				return err
			}
		}
	}
	s.forget()
	return nil
}

// refillBeforeCommit passes over an index that its own definition keeps from being filled, as when its content
// table has lost a column. The application cannot use that either, and replication does not need it.
func (s *staleIndexes) refillBeforeCommit() error {
	return s.refill(func(_ string, err error) error {
		if _, rejected := conn.Rejected(err); rejected {
			return nil
		}
		return err
	})
}

// fill gives an index what it would hold if the present rows had just been inserted.
func (s *staleIndexes) fill(ps *parsedSchema, x *derivedIndex) error {
	command := func(word string) string {
		return fmt.Sprintf("INSERT INTO main.%[1]s (%[1]s) VALUES ('%s')", syntax.Quote(x.name), word)
	}
	// The application's triggers come first, since they may index only some rows, or other text than the table's.
	triggers := slices.Clone(x.feeders)
	slices.SortStableFunc(triggers, func(a, b *schemaObject) int { return ps.find(a.table).age - ps.find(b.table).age })
	if x.isImplied() {
		columns, err := columnNames(s.db.conn, x.name)
		if err != nil {
			return err
		}
		return s.db.conn.Run(command("delete-all"), fmt.Sprintf("INSERT INTO main.%s (rowid, %s) SELECT rowid, %[2]s FROM main.%[3]s",
			syntax.Quote(x.name), commas(mapped(columns, syntax.Column)), syntax.Quote(x.content.name)))
	} else if x.content != nil {
		if triggers = filtered(triggers, func(o *schemaObject) bool { return x.content.isNamed(o.table) }); len(triggers) == 0 {
			return s.db.conn.Run(command("rebuild"))
		}
	}
	empty := command("delete-all")
	if _, external := x.virtual.Options["content"]; !external {
		empty = "DELETE FROM main." + syntax.Quote(x.name)
		// Other tables' triggers may add to the entries, as a note's tags do.
		for _, o := range ps.ofKind(kindTable) {
			amending := ps.virtuals.triggersWriting(x, o.name, "insert")
			triggers = slices.Concat(triggers, filtered(amending, func(o *schemaObject) bool { return !slices.Contains(x.feeders, o) }))
		}
	}
	if err := s.db.conn.Run(empty); err != nil {
		return err
	}
	onViews := filtered(ps.ofKind(kindTrigger), func(o *schemaObject) bool { return ps.find(o.table).kind == kindView })
	_, err := s.db.tempTriggers.copyOnly(ps, onViews, x.isNamed)
	for _, o := range triggers {
		if err == nil {
			err = s.replay(ps, x, o)
		}
	}
	return cmp.Or(err, s.db.tempTriggers.dropAll())
}

// replay runs, for every row of a trigger's table, those of its statements that write to the index.
// The rows are inserted in a temporary view that has those statements for its trigger.
func (s *staleIndexes) replay(ps *parsedSchema, x *derivedIndex, o *schemaObject) error {
	steps := filtered(ps.virtuals.stepsOnApply(o, x.isNamed), func(step syntax.Step) bool { return !step.Command })
	if len(steps) == 0 {
		return nil
	}
	trigger := syntax.NewTrigger("INSTEAD OF INSERT", o.trigger.When().String(), steps)
	columns := mapped(trigger.NewColumns(), func(name string) string { return syntax.Column(name) + " AS " + syntax.Quote(name) })
	rows := "SELECT " + commas(append(columns, "0 AS "+prefix)) + " FROM main." + syntax.Quote(o.table)
	view := s.db.tempTriggers.nextName()
	err := s.db.conn.Run("CREATE TEMP VIEW "+view+" AS "+rows, trigger.Temporary(view, "temp."+view), "INSERT INTO temp."+view+" "+rows)
	return cmp.Or(err, s.db.conn.Run("DROP VIEW IF EXISTS temp."+view))
}
