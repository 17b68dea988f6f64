package inherit

import (
	"encoding/json"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/statement"
)

// First puts the first definition into a new remote's catalog, once the database has its tables.
func First(tx *site.Tx, c *catalog.Catalog, def *definition.Definition) error {
	return addToCatalog(tx, c, def, c.Pair(def.Tables, nil, false))
}

// TakeSpelling gives a new remote the spelling that its first definition names. It comes before the tables are built.
func TakeSpelling(tx *site.Tx, c *catalog.Catalog, def *definition.Definition) {
	if !tx.DB.Facts().Typed {
		c.Spelling, c.Amounts = def.Spelling, def.Amounts
	}
	def.Spell(c)
}

func addToCatalog(tx *site.Tx, c *catalog.Catalog, def *definition.Definition, pairs []catalog.Pair) error {
	c.Address, c.Parent().Terms = def.Address, def.Terms
	if def.AsksTriggers || def.Triggers != nil && !slices.Equal(*def.Triggers, c.Parent().Triggers) {
		c.Parent().TellsTriggers = false
	}
	c.Succession.Standbys, c.Succession.Ready = def.Standbys, def.Standby
	catalog.TakeBlocks(c, def.Keys)
	c.GlobalKeys, c.Sequences = !def.NoGlobalKeys, slices.Clone(def.Counters)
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
		statement.Rename(c, tx.DB.Schema().Dialect(), before, p.Here)
		c.NoteRename(p.Here, before.Name)
	}
	c.InheritArrangement(def.Arrangement)
	c.Rules = append(slices.DeleteFunc(c.Rules, func(r catalog.Rule) bool { return c.TableByID(r.Table).Inherited }), def.Rules...)
	if err := schema.Describe(tx.ControlTx, c); err != nil {
		return err
	}
	for _, defined := range def.Tables {
		t := c.TableByID(defined.ID)
		if t.Unfit != "" && !t.Ahead {
			return fmt.Errorf("table %s cannot be replicated here: %s", t.Name, t.Unfit)
		}
		t.GlobalKeys = t.GlobalKeys || slices.ContainsFunc(t.Counters, func(n catalog.Counter) bool {
			return n.Global && catalog.TableCounter{Table: t, Counter: n}.IsKey()
		})
	}
	encoded, err := json.Marshal(def.Schema)
	if err != nil {
		return err
	}
	return tx.Store.Definitions.SetReceived(string(encoded))
}
