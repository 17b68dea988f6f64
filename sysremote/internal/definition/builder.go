package definition

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/target"
)

// A Builder makes the definitions of one catalog.
type Builder struct {
	db   engine.DB
	plan *route.Plan
	// dumps are kept by the ids of their tables and columns, since many remotes have the same.
	dumps map[string]engine.SchemaDump
}

// NewBuilder returns one for the transaction's present catalog.
func NewBuilder(tx *site.ControlTx) *Builder {
	return &Builder{db: tx.DB, plan: tx.Plan, dumps: map[string]engine.SchemaDump{}}
}

// Build returns a remote's definition, without what depends on the rows: see [Builder.AddSequences] and [Builder.AddValueKinds].
func (b *Builder) Build(remote *catalog.Peer) (def *Definition, err error) {
	share := b.plan.Share(remote.Name)
	def = &Definition{Address: remote.Address, Terms: remote.Terms, Keys: remote.Keys, Arrangement: b.plan.Arrangement(remote.Name)}
	// The schedule is for the way down. A remote sends whenever it runs.
	def.Terms.SendEvery, def.Terms.SendAt = 0, nil
	for _, v := range share.Views() {
		if v.Target != nil {
			described, err := target.Define(b.db.Targets(), v, b.dump)
			if err != nil {
				return nil, err
			}
			def.Targets = append(def.Targets, described)
			continue
		}
		t := asRemoteHasIt(share, v)
		def.Tables = append(def.Tables, t)
		for _, rule := range b.plan.Catalog().Rules {
			if rule.Table == t.ID && (rule.Column == 0 || t.Position(rule.Column) >= 0) {
				def.Rules = append(def.Rules, rule)
			}
		}
	}
	def.Dump, err = b.dump(def.Tables)
	return def, err
}

func (b *Builder) dump(tables []*catalog.Table) (dump engine.SchemaDump, err error) {
	var ids change.Row
	for _, t := range tables {
		ids = append(ids, change.NullValue(), change.Int(t.ID))
		for _, column := range t.Columns {
			ids = append(ids, change.Int(column.ID))
		}
	}
	dump, known := b.dumps[ids.Encode()]
	if !known {
		for _, t := range catalog.CopiedOnly(b.plan.Catalog()) {
			tables = append(slices.Clip(tables), &catalog.Table{Name: t.Name})
		}
		dump, err = b.db.Schema().Export(tables)
		b.dumps[ids.Encode()] = dump
	}
	return dump, err
}

// asRemoteHasIt returns a table with only the columns of the share, and the foreign keys that stay within it.
func asRemoteHasIt(share *route.Share, v *route.View) *catalog.Table {
	t := v.Table.Narrowed(v.Visible)
	for _, r := range v.Table.References {
		to := share.View(r.To.ID)
		if to == nil || to.Target != nil || slices.ContainsFunc(r.Targets, func(i int) bool { return !to.Visible(i) }) {
			continue
		}
		if key, ok := v.Table.NarrowedKey(r.Key, t); ok {
			key.Partial = key.Partial || !to.Unfiltered() && !v.Follows(r)
			t.ForeignKeys = append(t.ForeignKeys, key)
		}
	}
	return t
}

// AddSequences lets the remote start above ids that it may never get to see.
func (b *Builder) AddSequences(def *Definition) error {
	def.Sequences = map[change.TableID]int64{}
	for _, t := range def.Tables {
		if !t.AutoKey {
			continue
		}
		highest, _, err := b.db.Schema().Sequence(b.plan.Describe(t.ID))
		if err != nil {
			return err
		}
		def.Sequences[t.ID] = highest
	}
	return nil
}

// AddValueKinds records what kinds of value the tables hold that the remote may have to create,
// so that a remote of another engine can choose column types that keep them.
func (b *Builder) AddValueKinds(def *Definition, isNew func(*catalog.Table) bool) (err error) {
	tables := slices.DeleteFunc(slices.Clone(def.Tables), func(t *catalog.Table) bool { return !isNew(t) })
	if def.Dump, err = b.db.Schema().RefineTypes(def.Dump, tables); err != nil {
		return err
	}
	for _, described := range def.Targets {
		if !isNew(described.Source) || described.Target.Kind == catalog.TargetProcedure {
			continue
		}
		if err := target.RefineTypes(b.db.Schema(), described); err != nil {
			return err
		}
	}
	return nil
}
