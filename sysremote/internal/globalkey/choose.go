package globalkey

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
)

// A chooser describes the counters that a site has not inherited, and decides which of them are global.
// That is so once another site has them too: until then, nothing about a table or a sequence is changed.
type chooser struct {
	tx           *site.Tx
	former, next *catalog.Catalog
	local        bool
	published    map[change.TableID]bool
	// unmoved holds the tables whose keys had better not leap.
	unmoved map[*catalog.Table]bool
}

func (c *chooser) choose() error {
	described, err := c.tx.DB.Counters().Describe()
	if err != nil {
		return err
	}
	c.unmoved = map[*catalog.Table]bool{}
	if len(catalog.Remotes(c.next)) > 0 {
		c.published = catalog.TablesToCapture(c.next)
	}
	own := slices.DeleteFunc(slices.Clone(c.next.Tables), func(t *catalog.Table) bool { return t.Inherited || t.Translated })
	for _, t := range own {
		t.Counters = nil
	}
	c.next.Sequences = slices.DeleteFunc(c.next.Sequences, func(s catalog.Sequence) bool { return !s.Inherited })
	for _, s := range described {
		if len(s.Fills) > 0 {
			c.addToTables(s)
		} else {
			c.addSequence(s)
		}
	}
	for _, t := range own {
		c.chooseKey(t)
	}
	return nil
}

// wants reports whether a table's counters are to become global.
func (c *chooser) wants(t *catalog.Table) bool {
	// The consolidated site will soon make the tables that a local migration has made here.
	expected := c.local && c.next.Depth > 0 && c.former.TableByID(t.ID) == nil && !t.Excluded
	return c.next.GlobalKeys && !t.NoGlobalKeys && t.Unfit == "" && (c.published[t.ID] || expected)
}

func (c *chooser) chooseKey(t *catalog.Table) {
	if !t.AutoKey || len(t.Key) != 1 {
		return
	}
	// Format 1 did not record DROP GLOBAL AUTOINCREMENT. It shows in a table that could have had global keys, and has none.
	if was := c.former.TableByID(t.ID); c.former.Fixed != nil && c.former.GlobalKeys && was != nil {
		t.NoGlobalKeys = was.AutoKey && was.Captured && !was.Excluded && !t.GlobalKeys && t.KeyCounter().Plain()
	}
	t.GlobalKeys = t.GlobalKeys || c.wants(t) && !c.unmoved[t]
	key := t.KeyCounter()
	for i, n := range t.Counters {
		t.Counters[i].Global = n.Column == key.Column && t.GlobalKeys || n.Column != key.Column && n.Global
	}
}

func (c *chooser) addToTables(s engine.Sequence) {
	var counters []catalog.TableCounter
	use, bounded := catalog.ForColumn, false
	for _, filled := range s.Fills {
		t := c.next.Table(filled.Table)
		if t == nil || t.Inherited || t.Translated || t.Column(filled.Column) < 0 {
			continue
		}
		column := t.Columns[t.Column(filled.Column)]
		n := catalog.TableCounter{Table: t, Counter: catalog.Counter{Name: s.Name, Column: column.ID, Required: column.NotNull, Step: s.Step}}
		if counters, bounded = append(counters, n), bounded || filled.Bounded; n.IsKey() {
			use = catalog.ForKey
		}
	}
	for _, n := range counters {
		was, _ := catalog.FindCounter(c.former, n)
		n.Scale = catalog.NewScale(use, s.Start, s.Max)
		n.Global = !bounded && (c.wants(n.Table) || was.Global && !n.Table.NoGlobalKeys) && c.mayMove(s)
		if n.IsKey() {
			c.unmoved[n.Table] = !n.Global
		}
		if !n.Plain() {
			n.Table.Counters = append(n.Table.Counters, n.Counter)
		}
	}
}

func (c *chooser) addSequence(s engine.Sequence) {
	sequence := catalog.Sequence{
		Counter: catalog.Counter{Name: s.Name, Step: s.Step, Scale: catalog.NewScale(catalog.ForAnything, s.Start, s.Max), Global: true},
	}
	_, inherited := catalog.FindCounter(c.next, catalog.TableCounter{Counter: sequence.Counter})
	excluded := catalog.MatchAny(c.next.Exclude, strings.ReplaceAll(strings.TrimPrefix(s.Name, "public."), `"`, ""))
	wanted := len(s.Tables) == 0 && c.next.GlobalKeys && c.published != nil && !excluded
	for _, name := range s.Tables {
		if t := c.next.Table(name); t != nil && !t.Inherited && c.wants(t) {
			wanted, sequence.Tables = true, append(sequence.Tables, t.ID)
		}
	}
	if wanted && !inherited && c.mayMove(s) {
		c.next.Sequences = append(c.next.Sequences, sequence)
	}
}

func (c *chooser) mayMove(s engine.Sequence) bool {
	if s.Denied {
		c.tx.Logger.Warnf("Other sites may draw the same numbers from the sequence %s, which this user may not move. "+
			"To mend that, have its owner run: GRANT SELECT, UPDATE ON SEQUENCE %[1]s TO this user.", s.Name)
	}
	return !s.Denied
}
