package sysremote

import (
	"encoding/json"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/statement"
)

// An obeying makes a remote follow a definition that came through the log.
type obeying struct {
	*backlog
	in  instruction
	def *definition
	// last is the shape that the site followed before.
	last         shape
	former, next *catalog.Catalog
	pairs        []catalog.Pair
	// migrated is set if the database is this site's to change, and not the definition's.
	migrated  bool
	takeovers []*takeover
	// aside holds the rows that were in the way of a change to their table.
	aside []*asideRows
}

func (b *backlog) obey(in instruction) error {
	o := &obeying{backlog: b, in: in, def: new(definition), former: b.catalog(), next: b.catalog().Clone()}
	for _, step := range []func() error{o.read, o.pair, o.awaitOwnMigration, o.alter, o.adopt, o.offer} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (o *obeying) read() error {
	last, err := o.store.Shape()
	if err == nil && last != "" {
		err = json.Unmarshal([]byte(last), &o.last)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(o.in.blob), o.def)
}

func (o *obeying) pair() error {
	if err := o.releaseTargets(o.next, o.def); err != nil {
		return err
	}
	o.pairs, o.migrated = o.next.Pair(o.def.Tables, o.def.Dropped, o.def.Local), o.def.Local
	for i, p := range o.pairs {
		if p.Here == nil {
			continue
		}
		o.pairs[i].Ahead = stillAhead(p, o.was(p))
		o.migrated = o.migrated || o.pairs[i].Ahead
		here := *p.Here
		k := &takeover{Pair: p, whole: !here.Inherited, columns: o.next.Joined(p)}
		if k.Here = &here; (k.whole || len(k.columns) > 0) && o.former.Filler(&here) == nil {
			k.takeBaselines(o.next)
			k.missed = o.passedOver(p)
			o.takeovers = append(o.takeovers, k)
		}
	}
	return nil
}

// passedOver reports whether the last definition had a table or column that only now finds its counterpart here.
func (o *obeying) passedOver(p catalog.Pair) bool {
	known := o.next.TableByID(p.Defined.ID)
	return known != nil && known.Ahead && (known != p.Here || slices.ContainsFunc(known.Former, func(c catalog.Column) bool {
		return p.Renumbered(known).Position(c.ID) >= 0
	}))
}

// was returns a table that is here as it was last defined, under the new definition's ids.
func (o *obeying) was(p catalog.Pair) *catalog.Table {
	if at := slices.IndexFunc(o.last.Tables, func(t *catalog.Table) bool { return t.ID == p.Here.ID }); at >= 0 {
		return p.Renumbered(o.last.Tables[at])
	}
	return p.Renumbered(p.Here.Narrowed(func(i int) bool { return o.next.Inherits(p.Here.Columns[i].ID) }))
}

// dropped returns the tables here that the consolidated site has dropped.
func (o *obeying) dropped() (tables []*catalog.Table) {
	for _, t := range o.next.Tables {
		if t.Unfit != catalog.Gone && t.Inherited && slices.Contains(o.def.Dropped, t.ID) &&
			!slices.ContainsFunc(o.pairs, func(p catalog.Pair) bool { return p.Here == t }) {
			tables = append(tables, t)
		}
	}
	return tables
}

// awaitOwnMigration postpones a definition that this site is to reach by a migration of its own.
func (o *obeying) awaitOwnMigration() error {
	if !o.migrated {
		return nil
	}
	if dropped := o.dropped(); dropped != nil {
		return o.awaitsMigration("drops the table " + dropped[0].Name)
	}
	described, err := o.db.Schema().Describe()
	if err != nil {
		return err
	}
	actual := &catalog.Catalog{Tables: described}
	which := o.lacks(o.pairs, actual)
	if which == "" {
		return nil
	}
	// One migration here may have done the work of several there, and passed over this state.
	later, err := o.lastDefinition()
	if err != nil {
		return err
	}
	if later == nil || o.lacks(o.next.Pair(later.Tables, nil, true), actual) != "" {
		return o.awaitsMigration(which)
	}
	for i, p := range o.pairs {
		o.pairs[i].Ahead = p.Ahead || o.lacks(o.pairs[i:i+1], actual) != ""
	}
	return nil
}

func (o *obeying) lacks(pairs []catalog.Pair, actual *catalog.Catalog) string {
	for _, p := range pairs {
		if p.Here == nil {
			return "makes the table " + p.Defined.Name
		}
		if which := lack(p, o.was(p), actual.Table(p.Here.Name)); which != "" {
			return which
		}
	}
	return ""
}

// adopt makes the catalog follow the definition, which the database now fits.
func (o *obeying) adopt() error {
	var widened []*catalog.Table
	var restate []change.TableID
	for _, p := range o.pairs {
		if p.Here != nil && !o.def.Local {
			was := p.Renumbered(p.Here)
			if widened = append(widened, was); !recognizable(o.was(p), p.Defined) {
				restate = append(restate, was.ID)
			}
		}
	}
	if err := o.inheritPairs(o.next, o.def, o.pairs); err != nil {
		return err
	}
	if err := o.followTargets(o.next, o.def); err != nil {
		return err
	}
	for _, rows := range o.aside {
		if err := o.putBack(rows); err != nil {
			return err
		}
		restate = append(restate, rows.table.ID)
	}
	if err := o.startSequences(o.next, o.def, o.former.Keys != o.next.Keys); err != nil {
		return err
	}
	if _, err := o.surveyor().screen(o.next); err != nil {
		return err
	}
	for _, note := range o.next.Prune() {
		o.options.Logger.Warn(note)
	}
	if blocked := o.surveyor().tryPublications(o.next); blocked != nil {
		return &StoppedError{Peer: o.peer, Cause: blocked.cause, Remedy: blocked.edit}
	}
	if err := o.revise(revision{next: o.next, carried: true, local: o.def.Local, regroup: true}); err != nil {
		return err
	}
	return o.restateBelow(restate, widened, false)
}

// offer sends up what this site had in tables and columns of its own, whose names the
// consolidated site has now given to its share, and asks for the rows that it could not keep.
func (o *obeying) offer() error {
	var missed []change.TableID
	err := o.withUnsent(func(unsent apply.Unsent) error {
		for _, k := range o.takeovers {
			if k.missed {
				missed = append(missed, k.Defined.ID)
			}
			if err := k.offer(o.shift, unsent); err != nil {
				return err
			}
		}
		for _, rows := range o.aside {
			if err := rows.Drain(func(row change.Row) error { return unsent.Ask(rows.table.ID, row) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && missed != nil {
		err = o.askForTables(missed)
	}
	if err != nil {
		return err
	}
	return o.dropBaselines(o.former)
}

func (o *obeying) withUnsent(work func(apply.Unsent) error) error {
	return o.inSession(o.peer, func(session *apply.Session) error { return work(session.Unsent(o.unseen, o.in.Seen)) })
}

// inherit puts a definition into a new remote's catalog, once the database has its tables.
func (s *Site) inherit(c *catalog.Catalog, def *definition) error {
	return s.inheritPairs(c, def, c.Pair(def.Tables, nil, false))
}

func (s *Site) inheritPairs(c *catalog.Catalog, def *definition, pairs []catalog.Pair) error {
	c.Address, c.Parent().Terms = def.Address, def.Terms
	if def.Keys.Start != c.Keys.Start || def.Keys.Length != c.Keys.Length {
		c.Keys, c.Dealing = def.Keys, catalog.Dealing{}
	}
	for _, t := range c.Tables {
		t.GlobalKeys, t.Inherited, t.Ahead = t.GlobalKeys && !t.Inherited, false, false
	}
	for _, p := range pairs {
		if p.Here == nil {
			c.Inherit(p)
			continue
		}
		before := p.Renumbered(p.Here)
		c.Inherit(p)
		statement.Rename(c, before, p.Here)
		c.NoteRename(p.Here, before.Name)
	}
	c.InheritArrangement(def.Arrangement)
	c.Rules = append(slices.DeleteFunc(c.Rules, func(r catalog.Rule) bool { return c.TableByID(r.Table).Inherited }), def.Rules...)
	if err := s.surveyor().describe(c); err != nil {
		return err
	}
	for _, defined := range def.Tables {
		if t := c.TableByID(defined.ID); t.Unfit != "" && !t.Ahead {
			return fmt.Errorf("table %s cannot be replicated here: %s", t.Name, t.Unfit)
		}
	}
	encoded, err := json.Marshal(def.shape)
	if err != nil {
		return err
	}
	return s.store.SetShape(string(encoded))
}

// startSequences moves a remote's counters past the ids that its consolidated site has given out.
func (s *Site) startSequences(c *catalog.Catalog, def *definition, newBlocks bool) error {
	for _, t := range c.Tables {
		floor, given := def.Sequences[t.ID]
		if !given || !t.AutoKey || t.Unfit != "" {
			continue
		}
		if err := s.keyKeeper().raiseSequence(c, t, floor, newBlocks); err != nil {
			return err
		}
	}
	return nil
}
