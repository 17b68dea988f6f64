package sqlite

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// staleIndexes are the derived indexes that no longer follow their tables in this transaction. They are filled anew before it commits.
type staleIndexes struct {
	db    *database
	names dbschema.NameSet
}

// add stops the agent's writes to an index.
func (s *staleIndexes) add(name string) {
	if s.names == nil {
		s.names = dbschema.NameSet{}
	}
	if !s.names.Has(name) {
		s.names.Add(name)
		s.db.tempTriggers.ready = false
	}
}

// RefillIndexes passes over an index that the first release kept right. That may have entries which no table would give it again.
func (s schemaManager) RefillIndexes() error {
	ps, err := s.db.loadSchema()
	if err != nil {
		return err
	}
	for _, x := range ps.Virtuals.KeptIndexes() {
		if stale, err := staleSinceFirstRelease(ps, x); err != nil {
			return err
		} else if stale {
			s.db.stale.add(x.Name)
		}
	}
	return s.db.stale.refillBeforeCommit()
}

// staleSinceFirstRelease reports whether that release may have let an index differ from its tables.
func staleSinceFirstRelease(ps *dbschema.Schema, x *dbschema.DerivedIndex) (bool, error) {
	// It ran no trigger that also writes a replicated table.
	isTable := func(name string) bool { return ps.IsKind(name, dbschema.KindTable) }
	writesBoth := func(o *dbschema.Object) bool {
		return slices.ContainsFunc(o.Trigger.Writes, x.IsNamed) && slices.ContainsFunc(o.Trigger.Writes, isTable)
	}
	if x.Content != nil || ps.IsGeoPackage() || slices.ContainsFunc(ps.OfKind(dbschema.KindTrigger), writesBoth) {
		return true, nil
	}
	// It gave extracted rows other hidden rowids.
	for _, o := range x.Feeders {
		table, err := ps.Table(o.Table)
		if err != nil {
			return false, err
		}
		isRowid := func(name string) bool { return table.Column(name) < 0 }
		if table.HiddenRowid() && slices.ContainsFunc(o.Trigger.NewColumns(), isRowid) {
			return true, nil
		}
	}
	return false, nil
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
	written := ps.Reachable([]string{table}, nil)
	for _, x := range ps.Virtuals.KeptIndexes() {
		if written.Has(x.Name) || x.Content != nil && written.Has(x.Content.Name) {
			s.add(x.Name)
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
	for _, x := range ps.Virtuals.KeptIndexes() {
		if !s.names.Has(x.Name) {
			continue
		}
		if err := s.fill(ps, x); err != nil {
			if err := failed(x.Name, err); err != nil {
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
func (s *staleIndexes) fill(ps *dbschema.Schema, x *dbschema.DerivedIndex) error {
	command := func(word string) string {
		return fmt.Sprintf("INSERT INTO main.%[1]s (%[1]s) VALUES ('%s')", syntax.Quote(x.Name), word)
	}
	// The application's triggers come first, since they may index only some rows, or other text than the table's.
	triggers := slices.Clone(x.Feeders)
	slices.SortStableFunc(triggers, func(a, b *dbschema.Object) int { return ps.Find(a.Table).Age - ps.Find(b.Table).Age })
	if x.IsImplied() {
		columns, err := dbschema.ColumnNames(s.db.conn, x.Name)
		if err != nil {
			return err
		}
		return s.db.conn.Run(command("delete-all"), fmt.Sprintf("INSERT INTO main.%s (rowid, %s) SELECT rowid, %[2]s FROM main.%[3]s",
			syntax.Quote(x.Name), syntax.Commas(lists.Map(columns, syntax.Column)), syntax.Quote(x.Content.Name)))
	} else if x.Content != nil {
		if triggers = lists.Filter(triggers, func(o *dbschema.Object) bool { return x.Content.IsNamed(o.Table) }); len(triggers) == 0 {
			return s.db.conn.Run(command("rebuild"))
		}
	}
	empty := command("delete-all")
	if _, external := x.Virtual.Options["content"]; !external {
		empty = "DELETE FROM main." + syntax.Quote(x.Name)
		// Other tables' triggers may add to the entries, as a note's tags do.
		for _, o := range ps.OfKind(dbschema.KindTable) {
			amending := ps.Virtuals.TriggersWriting(x, o.Name, "insert")
			triggers = slices.Concat(triggers, lists.Filter(amending, func(o *dbschema.Object) bool { return !slices.Contains(x.Feeders, o) }))
		}
	}
	if err := s.db.conn.Run(empty); err != nil {
		return err
	}
	isOnView := func(o *dbschema.Object) bool { return ps.IsKind(o.Table, dbschema.KindView) }
	onViews := lists.Filter(ps.OfKind(dbschema.KindTrigger), isOnView)
	_, err := s.db.tempTriggers.copyOnly(ps, onViews, x.IsNamed)
	for _, o := range triggers {
		if err == nil {
			err = s.replay(ps, x, o)
		}
	}
	return cmp.Or(err, s.db.tempTriggers.dropAll())
}

// replay runs, for every row of a trigger's table, those of its statements that write to the index.
// The rows are inserted in a temporary view that has those statements for its trigger.
func (s *staleIndexes) replay(ps *dbschema.Schema, x *dbschema.DerivedIndex, o *dbschema.Object) error {
	steps := lists.Filter(stepsOnApply(ps.Virtuals, o, x.IsNamed), func(step syntax.Step) bool { return !step.Command })
	if len(steps) == 0 {
		return nil
	}
	trigger := syntax.NewTrigger("INSTEAD OF INSERT", o.Trigger.When().String(), steps)
	columns := lists.Map(trigger.NewColumns(), func(name string) string { return syntax.Column(name) + " AS " + syntax.Quote(name) })
	rows := "SELECT " + syntax.Commas(append(columns, "0 AS "+dbschema.Prefix)) + " FROM main." + syntax.Quote(o.Table)
	view := s.db.tempTriggers.nextName()
	err := s.db.conn.Run("CREATE TEMP VIEW "+view+" AS "+rows, trigger.Temporary(view, "temp."+view), "INSERT INTO temp."+view+" "+rows)
	return cmp.Or(err, s.db.conn.Run("DROP VIEW IF EXISTS temp."+view))
}
