package definition

import (
	"encoding/json"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/target"
)

// A Builder makes the definitions of one catalog.
type Builder struct {
	db       engine.DB
	plan     *route.Plan
	store    *store.Store
	standbys catalog.Standbys
	// dumps are kept by the ids of their tables and columns, since many remotes have the same.
	dumps map[string]engine.SchemaDump
	// refined holds portable schemas with the types that their rows need, by what they were made from.
	refined map[string]portable.Schema
	// floors are those of all counters, once one is needed.
	floors *Definition
}

// NewBuilder returns one for the transaction's present catalog.
func NewBuilder(tx *site.ControlTx) *Builder {
	return &Builder{
		db: tx.DB, plan: tx.Plan, store: tx.Store, standbys: catalog.StandbysToTell(tx.Catalog()), dumps: map[string]engine.SchemaDump{},
		refined: map[string]portable.Schema{},
	}
}

// Build returns a remote's definition, without what depends on the rows: see [Builder.AddSequences] and [Builder.AddValueKinds].
func (b *Builder) Build(remote *catalog.Peer) (def *Definition, err error) {
	share := b.plan.Share(remote.Name)
	def = &Definition{Address: remote.Address, Terms: remote.Terms, Keys: remote.Keys, Arrangement: b.plan.Arrangement(remote.Name)}
	// The schedule is for the way down. A remote sends whenever it runs.
	def.Terms.SendEvery, def.Terms.SendAt = 0, nil
	def.LocalVersion = b.plan.Catalog().LocalVersion
	def.Standbys, def.Standby = b.standbys, remote.Standby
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
		if def.Tables = append(def.Tables, t); v.UploadOnly() {
			def.UploadOnly = append(def.UploadOnly, t.ID)
		}
		def.AsksTriggers = def.AsksTriggers || !remote.TellsTriggers && len(v.Table.Triggers) > 0
		for _, rule := range b.plan.Catalog().Rules {
			if rule.Table == t.ID && (rule.Column == 0 || t.Position(rule.Column) >= 0) {
				def.Rules = append(def.Rules, rule)
			}
		}
	}
	def.NoGlobalKeys, def.Counters = !b.plan.Catalog().GlobalKeys, b.sequencesFor(def.Tables)
	withheld := catalog.Withheld(b.plan.Catalog(), remote)
	def.Withholds = len(withheld) > 0
	def.Dump, err = b.dumpWith(def.Tables, def.Counters, withheld...)
	return def, err
}

// sequencesFor returns the sequences that go with some tables, as a remote is to have them.
func (b *Builder) sequencesFor(tables []*catalog.Table) (sequences []catalog.Sequence) {
	lacking := func(id change.TableID) bool {
		return !slices.ContainsFunc(tables, func(t *catalog.Table) bool { return t.ID == id })
	}
	for _, s := range b.plan.Catalog().Sequences {
		forAll := len(s.Tables) == 0 && len(tables) > 0
		if s.Tables, s.Inherited = slices.DeleteFunc(slices.Clone(s.Tables), lacking), true; forAll || len(s.Tables) > 0 {
			sequences = append(sequences, s)
		}
	}
	return sequences
}

func (b *Builder) dump(tables []*catalog.Table) (engine.SchemaDump, error) {
	return b.dumpWith(tables, nil)
}

// dumpWith leaves a remote the copy that it may have of a withheld table.
func (b *Builder) dumpWith(tables []*catalog.Table, sequences []catalog.Sequence, withheld ...*catalog.Table) (dump engine.SchemaDump, err error) {
	var ids change.Row
	copied := catalog.CopiedOnly(b.plan.Catalog())
	for _, t := range withheld {
		if t.Virtual && t.Unreplicated {
			ids, copied = append(ids, change.Int(t.ID)), append(copied, t)
		}
	}
	var names []string
	for _, s := range sequences {
		ids, names = append(ids, change.String(s.Name)), append(names, s.Name)
	}
	for _, t := range tables {
		ids = append(ids, change.NullValue(), change.Int(t.ID))
		for _, column := range t.Columns {
			ids = append(ids, change.Int(column.ID))
		}
	}
	dump, known := b.dumps[ids.Encode()]
	if !known {
		for _, t := range copied {
			tables = append(slices.Clip(tables), &catalog.Table{Name: t.Name})
		}
		if dump, err = b.db.Schema().Export(tables); err == nil {
			dump, err = b.db.Counters().Export(dump, names)
		}
		b.dumps[ids.Encode()] = dump
	}
	return dump, err
}

// asRemoteHasIt returns a table with only the columns of the share, and the foreign keys that stay within it.
func asRemoteHasIt(share *route.Share, v *route.View) *catalog.Table {
	t := v.Table.Narrowed(v.Visible)
	// A remote of format 1 would stop at global keys on any but a plain counter. Newer ones go by the counter's own flag.
	t.GlobalKeys = t.GlobalKeys && len(t.Key) == 1 && t.KeyCounter().Plain()
	for _, r := range v.Table.References {
		to := share.View(r.To.ID)
		if to == nil || r.Implied || to.Target != nil || slices.ContainsFunc(r.Targets, func(i int) bool { return !to.Visible(i) }) {
			continue
		}
		if key, ok := v.Table.NarrowedKey(r.Key, t); ok {
			key.Partial = key.Partial || !to.Unfiltered() && !v.HasParents(r)
			t.ForeignKeys = append(t.ForeignKeys, key)
		}
	}
	return t
}

// AddSequences lets the remote start above ids that it may never get to see.
func (b *Builder) AddSequences(def *Definition) error {
	if b.floors == nil {
		c := b.plan.Catalog()
		counters := catalog.CountersOf(catalog.CapturedTables(c), c.Sequences)
		floors, err := globalkey.Floors(b.db.Counters(), counters)
		if err != nil {
			return err
		}
		b.floors = new(Definition)
		for i, n := range counters {
			b.floors.raiseFloor(n, floors[i])
		}
	}
	for _, n := range catalog.CountersOf(def.Tables, def.Counters) {
		if floor, given := b.floors.Floor(n); given {
			def.raiseFloor(n, floor)
		}
	}
	return nil
}

// AddValueKinds records what kinds of value the tables hold that the remote may have to create,
// so that a remote of another engine can choose column types that keep them.
func (b *Builder) AddValueKinds(def *Definition, isNew func(*catalog.Table) bool) (err error) {
	tables := slices.DeleteFunc(slices.Clone(def.Tables), func(t *catalog.Table) bool { return !isNew(t) })
	if def.Dump, err = b.refine(def.Dump, tables); err != nil {
		return err
	}
	if !b.db.Facts().Typed {
		def.unspell(b.plan.Catalog().Spelling)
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

// refine is [engine.Schema.RefineTypes], which reads the tables once for all remotes that have the same schema.
func (b *Builder) refine(dump engine.SchemaDump, tables []*catalog.Table) (engine.SchemaDump, error) {
	encoded, err := json.Marshal(dump.Portable)
	if err != nil {
		return dump, err
	}
	for _, t := range tables {
		encoded = change.Int(t.ID).Append(encoded)
	}
	if refined, known := b.refined[string(encoded)]; known {
		dump.Portable = refined
		return dump, nil
	}
	if dump, err = b.db.Schema().RefineTypes(dump, tables); err == nil {
		b.refined[string(encoded)] = dump.Portable
	}
	return dump, err
}
