package catalog

import (
	"reflect"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
)

const firstAtRemote = idsPerDepth + 1

func described(name string, columns ...string) *Table {
	t := &Table{Name: name}
	for _, column := range columns {
		t.Columns = append(t.Columns, Column{Name: column})
	}
	return t
}

func ids(t *Table) (ids []change.ColumnID) {
	for _, column := range t.Columns {
		ids = append(ids, column.ID)
	}
	return ids
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// customer is keyed by id, with a unique mail.
func customer() *Table {
	t := described("customer", "secret", "id", "mail")
	t.Key, t.Uniques = []int{1}, []Unique{{Columns: []int{1}}, {Columns: []int{2}}, {Columns: []int{0, 2}}}
	return new(Catalog).Adopt(t)
}

func withoutSecret(column int) bool { return column != 0 }

func TestAdoptKeepsIDsAndNeverGivesOneTwice(t *testing.T) {
	c := new(Catalog)
	first := c.Adopt(described("t", "a", "b", "c"))
	equal(t, "reordered, in other case, one dropped and one added", ids(c.Adopt(described("T", "B", "d", "a"))), []change.ColumnID{2, 4, 1})
	equal(t, "a dropped name used again", ids(c.Adopt(described("t", "a", "c"))), []change.ColumnID{1, 5})
	equal(t, "tables", c.Tables, []*Table{first})
	c.Tables = nil
	equal(t, "a table made after one was dropped", c.Adopt(described("t", "a")).ID, 2)
}

func TestAdoptAtARemoteUsesItsOwnRange(t *testing.T) {
	c := &Catalog{Depth: 1, Exclude: []string{"cache_*"}}
	own := c.Adopt(described("Cache_Pages", "a"))
	equal(t, "table", own.ID, firstAtRemote)
	equal(t, "columns", ids(own), []change.ColumnID{firstAtRemote})
	equal(t, "excluded", own.Excluded, true)
	equal(t, "inherited", []bool{c.Inherits(firstAtRemote - 1), c.Inherits(firstAtRemote)}, []bool{true, false})
}

func inherit(c *Catalog, defined *Table) { c.Inherit(c.Pair([]*Table{defined}, nil, false)[0]) }

func TestAdoptKeepsWhatTheConsolidatedSiteSaid(t *testing.T) {
	c, defined := &Catalog{Depth: 1}, customer().Narrowed(withoutSecret)
	defined.ForeignKeys = []ForeignKey{{Table: "region", Partial: true}}
	inherit(c, defined)
	local := described("customer", "note", "mail", "id")
	local.Key, local.ForeignKeys = []int{0}, []ForeignKey{{Table: "REGION"}, {Table: "other"}}
	got := c.Adopt(local)
	equal(t, "columns", ids(got), []change.ColumnID{firstAtRemote, 3, 2})
	equal(t, "key", got.Key, []int{2})
	equal(t, "uniques", got.Uniques, []Unique{{Columns: []int{2}}, {Columns: []int{1}}})
	equal(t, "foreign keys", got.ForeignKeys, []ForeignKey{{Table: "REGION", Partial: true, Inherited: true}, {Table: "other"}})
}

func TestNarrowedDropsWhatNeedsAHiddenColumn(t *testing.T) {
	whole := customer()
	narrow := whole.Narrowed(withoutSecret)
	equal(t, "table", narrow, &Table{
		ID: 1, Name: "customer", Inherited: true, Columns: whole.Columns[1:], Key: []int{0}, Uniques: []Unique{{Columns: []int{0}}, {Columns: []int{1}}},
	})
	key, ok := whole.NarrowedKey(ForeignKey{Columns: []int{2}}, narrow)
	if _, hidden := whole.NarrowedKey(ForeignKey{Columns: []int{2, 0}}, narrow); !ok || hidden {
		t.Errorf("a visible foreign key is kept: %t; a hidden one: %t", ok, hidden)
	}
	equal(t, "foreign key", key.Columns, []int{1})
	equal(t, "the original", whole, customer())
}

func TestInheritTakesOverATableOfTheSameName(t *testing.T) {
	c := &Catalog{Depth: 1}
	own, other := c.Adopt(described("Customer", "mail", "note", "id")), c.Adopt(described("invoice", "id"))
	c.Publications = []*Publication{{Articles: []Article{
		{Table: own.ID, Columns: ids(own), Via: ids(own)[:1]}, {Table: other.ID, Columns: ids(other), Follows: own.ID},
	}}}
	c.Rules = []Rule{{Table: own.ID}, {Table: other.ID}}
	inherit(c, customer().Narrowed(withoutSecret))
	equal(t, "columns", ids(c.TableByID(1)), []change.ColumnID{2, 3, firstAtRemote + 1})
	equal(t, "articles", c.Publications[0].Articles, []Article{
		{Table: 1, Columns: []change.ColumnID{3, firstAtRemote + 1, 2}, Via: []change.ColumnID{3}},
		{Table: other.ID, Columns: []change.ColumnID{firstAtRemote}, Follows: 1},
	})
	equal(t, "rules", c.Rules, []Rule{{Table: other.ID}})
	equal(t, "a column added later", ids(c.Adopt(described("customer", "id", "later"))), []change.ColumnID{2, firstAtRemote + 3})
}

func TestInheritDropsAColumnThatLeftTheShare(t *testing.T) {
	c := &Catalog{Depth: 1}
	inherit(c, customer())
	inherit(c, customer().Narrowed(withoutSecret))
	equal(t, "columns", ids(c.Table("customer")), []change.ColumnID{2, 3})
}

func TestACloneSharesNothing(t *testing.T) {
	c := &Catalog{Tables: []*Table{customer()}, Peers: []*Peer{{Name: "shop"}}}
	clone := c.Clone()
	equal(t, "clone", clone, c)
	clone.Tables[0].Columns[0].Name, clone.Peers[0].Name = "x", "x"
	equal(t, "original", c, &Catalog{Tables: []*Table{customer()}, Peers: []*Peer{{Name: "shop"}}})
}

func TestInheritedForeignKeysOutliveASchemaThatLacksThem(t *testing.T) {
	above := &Table{ID: 1, Name: "t", Columns: []Column{{ID: 1, Name: "hidden"}, {ID: 2, Name: "a"}, {ID: 3, Name: "b"}}}
	defined := above.Narrowed(func(i int) bool { return i > 0 })
	for _, key := range []ForeignKey{
		{Columns: []int{1, 2}, Table: "p", OnDelete: SetNull, NullColumns: []int{2}},
		{Columns: []int{2}, Table: "q", OnUpdate: Cascade},
	} {
		key, _ = above.NarrowedKey(key, defined)
		defined.ForeignKeys = append(defined.ForeignKeys, key)
	}
	c := &Catalog{Depth: 1}
	c.Inherit(Pair{Defined: defined})
	described := &Table{Name: "t", Columns: []Column{{Name: "b"}, {Name: "a"}}, ForeignKeys: []ForeignKey{{Columns: []int{1, 0}, Table: "p"}}}
	c.Adopt(described)
	equal(t, "foreign keys", c.Adopt(described).ForeignKeys, []ForeignKey{
		{Columns: []int{1, 0}, Table: "p", Inherited: true, OnDelete: SetNull, NullColumns: []int{0}},
		{Columns: []int{0}, Table: "q", Inherited: true, OnUpdate: Cascade},
	})
}
