package ddl

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// portableOf returns the table of that name in another engine's dump, or an empty one.
func portableOf(dump engine.SchemaDump, name string) *portable.Table {
	if at := slices.IndexFunc(dump.Portable.Tables, func(t portable.Table) bool { return t.Name == name }); at >= 0 {
		return &dump.Portable.Tables[at]
	}
	return new(portable.Table)
}

func newColumnNames(t engine.AlteredTable, names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = newColumnName(t, name)
	}
	return names
}

func sameNames(a, b []string) bool { return slices.EqualFunc(a, b, catalog.SameName) }

// keepNullableKeys keeps a unique index in place of a primary key that holds NULL.
// A dump has it so only if the table's rows were read for it, which the new one's may not have been.
func keepNullableKeys(a *engine.Alteration) {
	a.To.Portable.Tables = slices.Clone(a.To.Portable.Tables)
	for _, t := range a.Tables {
		if t.Now == nil {
			continue
		}
		was, now := portableOf(a.From, t.Was.Name), portableOf(a.To, t.Now.Name)
		hadNullableKey := was.Key == nil && len(was.Indexes) > 0 && was.Indexes[0].Name == ""
		if hadNullableKey && sameNames(newColumnNames(t, was.Indexes[0].Names()), now.Key) {
			now.KeyToUniqueIndex()
		}
	}
}

// dropTranslated drops the keys and indexes that another engine's new dump lacks.
// It finds them by their columns, since the server has named most of them.
func (alt *alterer) dropTranslated() error {
	type step func(alt *alterer, t engine.AlteredTable, r *relation, was, now *portable.Table) error
	for _, drop := range []step{dropTranslatedForeignKeys, dropTranslatedIndexes, dropTranslatedKey} {
		for _, t := range alt.Tables {
			if t.Now == nil || alt.build.table(t.Now.Name) == nil {
				continue
			}
			was, now := portableOf(alt.From, t.Was.Name), portableOf(alt.To, t.Now.Name)
			if err := drop(alt, t, alt.build.table(t.Now.Name), was, now); err != nil {
				return err
			}
		}
	}
	return nil
}

func dropTranslatedForeignKeys(alt *alterer, t engine.AlteredTable, r *relation, was, now *portable.Table) error {
	for _, k := range was.ForeignKeys {
		k.Columns = newColumnNames(t, k.Columns)
		parent := find(alt.Tables, func(p engine.AlteredTable) bool { return p.Was.Name == k.Table && p.Now != nil })
		if parent.Now != nil {
			k.Table, k.References = parent.Now.Name, newColumnNames(parent, k.References)
		}
		target := alt.build.table(k.Table)
		isSame := func(next portable.ForeignKey) bool { return next.SQL(next.Table) == k.SQL(k.Table) }
		if target == nil || slices.ContainsFunc(now.ForeignKeys, isSame) {
			continue
		}
		err := alt.dropForeignKeys(func(of *relation, c constraint) bool {
			return of == r && c.Target == target.OID && sameNames(r.names(c.Keys), k.Columns)
		}, false)
		if err != nil {
			return err
		}
	}
	return nil
}

func dropTranslatedIndexes(alt *alterer, t engine.AlteredTable, r *relation, was, now *portable.Table) error {
	for _, x := range was.Indexes {
		names := newColumnNames(t, x.Names())
		isSame := func(next portable.Index) bool { return next.Unique == x.Unique && sameNames(next.Names(), names) }
		if slices.ContainsFunc(now.Indexes, isSame) {
			continue
		}
		alike := slices.DeleteFunc(slices.Clone(r.Indexes), func(y index) bool {
			return y.Primary || !y.Plain || y.Unique != x.Unique || !sameNames(r.names(y.Keys), names)
		})
		// An index of another name may have been made at the remote, and stays. A unique one goes, since it would refuse rows.
		for _, y := range alike {
			kind := map[bool]string{true: kindKey, false: kindIndex}[y.Backing]
			if y.Name != x.Name && !x.Unique {
				continue
			}
			if err := alt.drop(r, kind, y.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func dropTranslatedKey(alt *alterer, t engine.AlteredTable, r *relation, was, now *portable.Table) error {
	key := r.key()
	if was.Key == nil || !key.Primary || sameNames(r.names(key.Keys), now.Key) || sameNames(newColumnNames(t, was.Key), now.Key) {
		return nil
	}
	if err := alt.drop(r, kindKey, key.Name); err != nil {
		return err
	}
	for _, c := range now.Columns {
		if a, there := r.column(c.Name); there && !c.NotNull && slices.Contains(key.Keys, a.Number) {
			alter := "ALTER TABLE " + r.sql() + " ALTER " + portable.Quote(a.Name)
			if err := alt.mustRunAll(alter+" DROP IDENTITY IF EXISTS", alter+" DROP NOT NULL"); err != nil {
				return err
			}
		}
	}
	return nil
}
