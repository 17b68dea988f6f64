// Package provenance decides whether a table may hold rows that are kept back from some remote.
// It records the answer as the table's origins, by which ALL TABLES passes it by until a person decides.
// It has no I/O of its own: the facts come from the catalog and from a [Database].
//
// The evidence, from the surest to the weakest, is in identity.go, values.go and structure.go.
package provenance

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A Database supplies the facts that a catalog lacks.
type Database interface {
	// Sample is that of the engines' Schema.
	Sample(t *catalog.Table, keys []string, limit int) (rows [][]string, readable bool, err error)
	// Fits reports whether an article's filters can be evaluated on a table.
	Fits(t *catalog.Table, a catalog.Article) bool
}

// A Change is a change of schema, from one catalog to the next. Next describes the database as it is, and is not pruned yet.
type Change struct {
	Former, Next *catalog.Catalog
	// Loaded is set if all that the consolidated site has sent is applied.
	Loaded bool
}

// Screen gives the tables of Next their origins, and has a rebuilt table take over the restrictions of the one that it
// replaces. It returns the captured tables whose waiting changes may hold kept-back rows, and so must be routed by Next.
func (c Change) Screen(db Database) (recalled []change.TableID, err error) {
	for _, t := range c.Next.Tables {
		// What is no longer kept back from anybody is no reason to doubt.
		t.Origins = slices.DeleteFunc(t.Origins, func(id change.TableID) bool { return !restricted(c.Next, c.Next.TableByID(id)) })
		was := c.was(t)
		if madeAgain := was != nil && was.Unfit == catalog.Gone && t.Unfit != catalog.Gone; madeAgain || t.Screening == catalog.AwaitsLoad {
			t.Origins = nil
		}
	}
	tables := c.startScreening()
	LinkParts(c.Former, c.Next)
	if err := c.screenTables(tables, db); err != nil {
		return nil, err
	}
	c.excludeByName()
	heirs := c.passOnRestrictions(db)
	for _, t := range c.Next.Tables {
		if was := c.was(t); was != nil && was.Captured && (slices.Contains(heirs, t) || c.turnedDoubtful(was, t)) {
			recalled = append(recalled, t.ID)
		}
	}
	return recalled, nil
}

// was returns a table as the former catalog has it, or nil.
func (c Change) was(t *catalog.Table) *catalog.Table {
	if was := c.Former.TableByID(t.ID); was != nil {
		return was
	}
	return c.Former.TableByID(t.Was)
}

// vanished reports whether a table was dropped in this very change.
func (c Change) vanished(t *catalog.Table) bool {
	was := c.was(t)
	return t.Unfit == catalog.Gone && was != nil && was.Unfit != catalog.Gone
}

// turnedDoubtful reports whether kept-back rows may have been written to a table since the former catalog.
func (c Change) turnedDoubtful(was, now *catalog.Table) bool {
	if now.Unfit == catalog.Gone {
		attached := func(t *catalog.Table) bool { return slices.Contains(t.Partitions, was.ObjectID) && KeptBack(c.Next, t) }
		return was.Screening == catalog.AwaitsWrites || slices.ContainsFunc(c.Next.Tables, attached)
	}
	return slices.ContainsFunc(now.Origins, func(id change.TableID) bool {
		return !slices.Contains(was.Origins, id) && restricted(c.Next, c.Next.TableByID(id))
	})
}

// restricted reports whether a person has kept some of a table from remotes that get new tables.
func restricted(c *catalog.Catalog, t *catalog.Table) bool {
	restricts := func(p *catalog.Publication) bool { return p.All && c.Restricts(p, t) }
	return t != nil && !t.Extension && slices.ContainsFunc(c.Publications, restricts)
}

// KeptBack reports whether some of a table is kept from remotes that get new tables, by a person or for its origins.
func KeptBack(c *catalog.Catalog, t *catalog.Table) bool {
	return restricted(c, t) || slices.ContainsFunc(c.Publications, func(p *catalog.Publication) bool { return c.Doubts(p, t) != nil })
}

// descend records that a table may hold rows of another, and so of whatever that one may hold.
func descend(t, from *catalog.Table) {
	t.AddOrigins(from.ID)
	t.AddOrigins(from.Origins...)
}

// startScreening returns the tables that ALL TABLES would take in, and that have not been screened to the end.
func (c Change) startScreening() (tables []*catalog.Table) {
	for _, t := range c.Next.Tables {
		was := c.was(t)
		unscreened := was == nil || was.Unfit != "" || t.Screening != catalog.Screened
		if t.Unfit == "" && unscreened && takenIn(c.Next, t) {
			tables = append(tables, t)
		}
		t.Screening = catalog.Screened
	}
	return tables
}

// takenIn reports whether some publication leaves it to its ALL TABLES to take a table in.
func takenIn(c *catalog.Catalog, t *catalog.Table) bool {
	return slices.ContainsFunc(c.Publications, func(p *catalog.Publication) bool {
		_, declared := p.Declared(t)
		return declared && !p.Names(t)
	})
}

// A candidate is a new table, with some of its rows.
type candidate struct {
	*catalog.Table
	rows [][]string
}

func (c Change) screenTables(tables []*catalog.Table, db Database) error {
	if len(tables) == 0 {
		return nil
	}
	sources := c.sources()
	if len(sources) == 0 {
		return nil
	}
	for _, t := range tables {
		rows, readable, err := db.Sample(t, nil, candidateRows)
		if err != nil {
			return err
		}
		if len(rows) == 0 && c.loading(t) || !readable {
			postpone(t, sources)
		} else if err := c.screenTable(candidate{t, rows}, sources, db); err != nil {
			return err
		}
	}
	return nil
}

// loading reports whether a table that is not published yet may be about to get rows from above.
// To wait for them spares the remotes a table that would be taken away again.
func (c Change) loading(t *catalog.Table) bool {
	was := c.was(t)
	return t.Inherited && !c.Loaded && (was == nil || was.Screening != catalog.AwaitsWrites)
}

func (c Change) screenTable(t candidate, sources []*source, db Database) error {
	for _, s := range sources {
		if s.ID == t.ID {
			continue
		}
		copied, err := c.mayBeCopy(t, s, db)
		if err != nil {
			return err
		}
		if copied {
			descend(t.Table, s.Table)
		}
	}
	if len(t.rows) == 0 {
		t.Screening = catalog.AwaitsWrites
	}
	return nil
}

// postpone keeps a table back, as if it were a copy of every source, until its rows can be read.
func postpone(t *catalog.Table, sources []*source) {
	t.Screening = catalog.AwaitsLoad
	for _, s := range sources {
		descend(t, s.Table)
	}
}

// mayBeCopy weighs all the evidence on one new table and one that is kept back.
func (c Change) mayBeCopy(t candidate, s *source, db Database) (bool, error) {
	if s.Unfit == catalog.Gone && !c.vanished(s.Table) {
		return catalog.SameName(s.LastName(), t.Name) && overlaps(t.Table, s.Table), nil
	}
	if c.resembles(t.Table, s) {
		return true, nil
	}
	if len(t.rows) == 0 {
		return false, nil
	}
	values, err := s.valuesFor(t, db)
	switch {
	case err != nil:
		return false, err
	case values != nil && values.rows == 0:
		return mayHoldMovedRows(t.Table, s.Table), nil
	case values != nil:
		return values.copiedTo(t), nil
	}
	return mayHoldUnreadRows(t.Table, s.Table), nil
}

// A source is a table that is kept back, or was until it was dropped.
type source struct {
	*catalog.Table
	// hidden says of each column whether some remote is not to have all its values.
	hidden []bool
	// sorting is set for the columns that filters name. Their values, such as regions, are no secret by themselves.
	sorting []bool
	// budget is how many values may be read from each end of it.
	budget int
	// values is nil until read is set, and afterwards if the table cannot be read.
	values *index
	read   bool
}

func (c Change) sources() (sources []*source) {
	for _, t := range c.Next.Tables {
		lost := c.vanished(t) && KeptBack(c.Former, c.was(t))
		if lost || KeptBack(c.Next, t) {
			sources = append(sources, newSource(c.Next, t))
		}
	}
	for _, s := range sources {
		s.budget = max(valueBudget/len(sources), leastBudget)
	}
	return sources
}

func newSource(c *catalog.Catalog, t *catalog.Table) *source {
	s := &source{Table: t, hidden: make([]bool, len(t.Columns)), sorting: make([]bool, len(t.Columns))}
	mapped := slices.ContainsFunc(c.Targets, func(to *catalog.Target) bool { return to.Table == t.ID })
	for _, p := range c.Publications {
		a, declared := p.Declared(t)
		restricts := p.All && c.Restricts(p, t)
		onlyColumns := declared && !a.Filtered() && !mapped
		for i, column := range t.Columns {
			published := onlyColumns && slices.Contains(a.Columns, column.ID)
			s.hidden[i] = s.hidden[i] || restricts && !published || len(t.Origins) > 0
			s.sorting[i] = s.sorting[i] || hasWords(words(a.Where+" "+a.SubscribeBy), words(column.Name))
		}
	}
	return s
}
