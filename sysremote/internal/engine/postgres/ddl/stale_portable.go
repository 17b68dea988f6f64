package ddl

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// portableOf returns the table of that name in another engine's blueprint, or an empty one.
func portableOf(plan engine.Blueprint, name string) *portable.Table {
	if at := slices.IndexFunc(plan.Portable.Tables, func(t portable.Table) bool { return t.Name == name }); at >= 0 {
		return &plan.Portable.Tables[at]
	}
	return new(portable.Table)
}

func newColumnNames(t engine.Altered, names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = newColumnName(t, name)
	}
	return names
}

func sameNames(a, b []string) bool { return slices.EqualFunc(a, b, catalog.SameName) }

// keepNullableKeys leaves a key that holds NULL a unique index. A blueprint says so only when the table's rows were read for it.
func (f *alterer) keepNullableKeys() {
	f.To.Portable.Tables = slices.Clone(f.To.Portable.Tables)
	for _, t := range f.Tables {
		if t.Now == nil {
			continue
		}
		was, now := portableOf(f.From, t.Was.Name), portableOf(f.To, t.Now.Name)
		if was.Key == nil && len(was.Indexes) > 0 && was.Indexes[0].Name == "" && sameNames(newColumnNames(t, was.Indexes[0].Names()), now.Key) {
			now.KeyToUniqueIndex()
		}
	}
}

// dropTranslated goes by columns, since the server has named most of what was made from another engine's blueprint.
func (f *alterer) dropTranslated() error {
	for _, step := range []func(engine.Altered, *relation, *portable.Table, *portable.Table) error{f.dropTranslatedForeignKeys, f.dropTranslatedIndexes, f.dropTranslatedKey} {
		for _, t := range f.Tables {
			if t.Now == nil || f.table(t.Now.Name) == nil {
				continue
			}
			if err := step(t, f.table(t.Now.Name), portableOf(f.From, t.Was.Name), portableOf(f.To, t.Now.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *alterer) dropTranslatedForeignKeys(t engine.Altered, r *relation, was, now *portable.Table) error {
	for _, k := range was.ForeignKeys {
		k.Columns = newColumnNames(t, k.Columns)
		if at := slices.IndexFunc(f.Tables, func(target engine.Altered) bool { return target.Was.Name == k.Table && target.Now != nil }); at >= 0 {
			k.Table, k.References = f.Tables[at].Now.Name, newColumnNames(f.Tables[at], k.References)
		}
		target := f.table(k.Table)
		if target == nil || slices.ContainsFunc(now.ForeignKeys, func(next portable.ForeignKey) bool { return next.SQL(next.Table) == k.SQL(k.Table) }) {
			continue
		}
		err := f.dropForeignKeys(func(of *relation, c constraint) bool {
			return of == r && c.Target == target.OID && sameNames(r.names(c.Keys), k.Columns)
		}, false)
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *alterer) dropTranslatedIndexes(t engine.Altered, r *relation, was, now *portable.Table) error {
	for _, x := range was.Indexes {
		names := newColumnNames(t, x.Names())
		if slices.ContainsFunc(now.Indexes, func(next portable.Index) bool { return next.Unique == x.Unique && sameNames(next.Names(), names) }) {
			continue
		}
		alike := slices.DeleteFunc(slices.Clone(r.Indexes), func(y index) bool {
			return y.Primary || !y.Plain || y.Unique != x.Unique || !sameNames(r.names(y.Keys), names)
		})
		// Under another name it may be the remote's own, but a unique one would refuse rows whoever has made it.
		for _, y := range alike {
			kind := map[bool]string{true: kindKey, false: kindIndex}[y.Backing]
			if y.Name != x.Name && !x.Unique {
				continue
			}
			if err := f.drop(r, kind, y.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *alterer) dropTranslatedKey(t engine.Altered, r *relation, was, now *portable.Table) error {
	key := r.key()
	if was.Key == nil || !key.Primary || sameNames(r.names(key.Keys), now.Key) || sameNames(newColumnNames(t, was.Key), now.Key) {
		return nil
	}
	if err := f.drop(r, kindKey, key.Name); err != nil {
		return err
	}
	for _, c := range now.Columns {
		if a, there := r.column(c.Name); there && !c.NotNull && slices.Contains(key.Keys, a.Number) {
			alter := "ALTER TABLE " + r.sql() + " ALTER " + portable.Quote(a.Name)
			if err := f.mustRunAll(alter+" DROP IDENTITY IF EXISTS", alter+" DROP NOT NULL"); err != nil {
				return err
			}
		}
	}
	return nil
}
