package inherit

import (
	"encoding/json"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/statement"
)

// First puts the first definition into a new remote's catalog, once the database has its tables.
func First(tx *site.Tx, c *catalog.Catalog, def *definition.Definition) error {
	return addToCatalog(tx, c, def, c.Pair(def.Tables, nil, false))
}

func addToCatalog(tx *site.Tx, c *catalog.Catalog, def *definition.Definition, pairs []catalog.Pair) error {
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
		statement.Rename(c, tx.DB.Schema().Dialect(), before, p.Here)
		c.NoteRename(p.Here, before.Name)
	}
	c.InheritArrangement(def.Arrangement)
	c.Rules = append(slices.DeleteFunc(c.Rules, func(r catalog.Rule) bool { return c.TableByID(r.Table).Inherited }), def.Rules...)
	if err := schema.Describe(tx.ControlTx, c); err != nil {
		return err
	}
	for _, defined := range def.Tables {
		if t := c.TableByID(defined.ID); t.Unfit != "" && !t.Ahead {
			return fmt.Errorf("table %s cannot be replicated here: %s", t.Name, t.Unfit)
		}
	}
	encoded, err := json.Marshal(def.Schema)
	if err != nil {
		return err
	}
	return tx.Store.Definitions.SetReceived(string(encoded))
}

// StartSequences moves a remote's counters past the ids that its consolidated site has given out.
func StartSequences(tx *site.Tx, c *catalog.Catalog, def *definition.Definition, newBlocks bool) error {
	for _, t := range c.Tables {
		floor, given := def.Sequences[t.ID]
		if !given || !t.AutoKey || t.Unfit != "" {
			continue
		}
		if err := globalkey.Raise(tx, c, t, floor, newBlocks); err != nil {
			return err
		}
	}
	return nil
}
