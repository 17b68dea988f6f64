package inherit

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// awaitOwnMigration postpones a definition that this site is to reach by a migration of its own, until it has.
func (a *definitionApplier) awaitOwnMigration() error {
	if !a.migrated {
		return nil
	}
	if dropped := a.dropped(); dropped != nil {
		return schema.AwaitMigration(a.parent.Name, "drops the table "+dropped[0].Name)
	}
	described, err := a.tx.DB.Schema().Describe()
	if err != nil {
		return err
	}
	actual := &catalog.Catalog{Tables: described}
	missing := a.missingMigration(a.pairs, actual)
	if missing == "" {
		return nil
	}
	// One migration here may have done the work of several there, and passed over this state.
	later, err := newestDefinition(a.tx, a.parent)
	if err != nil {
		return err
	}
	if later == nil || a.missingMigration(a.next.Pair(later.Tables, nil, true), actual) != "" {
		return schema.AwaitMigration(a.parent.Name, missing)
	}
	for i, p := range a.pairs {
		a.pairs[i].Ahead = p.Ahead || a.missingMigration(a.pairs[i:i+1], actual) != ""
	}
	return nil
}

// newestDefinition returns the last of those in the stored messages that are not applied yet, or nil.
func newestDefinition(tx *site.Tx, parent *peers.State) (*definition.Definition, error) {
	blob, err := backlog.LastDefinition(tx.ControlTx, parent.Main())
	if err != nil || blob == "" {
		return nil, err
	}
	return definition.Decode(blob)
}

// missingMigration says what a migration has yet to do here for some tables to be as they are defined, or "".
func (a *definitionApplier) missingMigration(pairs []catalog.Pair, actual *catalog.Catalog) string {
	for _, p := range pairs {
		if p.Here == nil {
			return "makes the table " + p.Defined.Name
		}
		if missing := missingChange(p, a.lastDefined(p), actual.Table(p.Here.Name)); missing != "" {
			return missing
		}
	}
	return ""
}

// missingChange is missingMigration for one table, which may also be further than its definition.
// was is how it was last defined, and actual how the database describes it.
func missingChange(p catalog.Pair, was, actual *catalog.Table) string {
	now := p.Defined
	switch {
	case actual == nil:
		return ""
	case was.Name != now.Name && p.Here.Name == was.Name:
		return "renames the table " + was.Name
	}
	here := p.Renumbered(p.Here)
	for _, c := range now.Beyond(was) {
		if here.Position(c.ID) < 0 {
			return fmt.Sprintf("adds the column %s to %s", c.Name, now.Name)
		}
	}
	for _, c := range here.Columns {
		if was.Position(c.ID) < 0 {
			continue
		} else if now.Position(c.ID) < 0 {
			return fmt.Sprintf("drops the column %s of %s", c.Name, here.Name)
		}
		before, after := was.Columns[was.Position(c.ID)], now.Columns[now.Position(c.ID)]
		oldName := before.Name != after.Name && c.Name == before.Name
		oldType := before.Type != after.Type && c.Type == before.Type
		if stillNotNull := before.NotNull && !after.NotNull && c.NotNull; oldName || oldType || stillNotNull {
			return fmt.Sprintf("changes the column %s of %s", c.Name, here.Name)
		}
	}
	for _, u := range was.Uniques {
		sameIn := func(t *catalog.Table) func(catalog.Unique) bool {
			return func(other catalog.Unique) bool { return slices.Equal(t.IDs(other.Columns), was.IDs(u.Columns)) }
		}
		if !slices.ContainsFunc(now.Uniques, sameIn(now)) && slices.ContainsFunc(actual.Uniques, sameIn(here)) {
			return "drops a unique constraint of " + here.Name
		}
	}
	return ""
}

// stillAhead reports whether this site's migration has renamed or dropped something of a table that the consolidated site's has not.
func stillAhead(p catalog.Pair, was *catalog.Table) bool {
	if p.Here == nil || !p.Here.Ahead {
		return false
	}
	here := p.Renumbered(p.Here)
	if here.Unfit != "" || here.Name != p.Defined.Name && here.Name != was.Name {
		return true
	}
	return slices.ContainsFunc(p.Defined.Columns, func(c catalog.Column) bool {
		at, before := here.Position(c.ID), was.Position(c.ID)
		if at < 0 {
			return before >= 0
		}
		return !catalog.SameName(here.Columns[at].Name, c.Name) && (before < 0 || here.Columns[at].Name != was.Columns[before].Name)
	})
}
