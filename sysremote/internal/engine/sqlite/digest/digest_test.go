package digest

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

var oneKey = Shape{Columns: []change.ColumnID{1, 2}, Key: []KeyTerm{{Position: 0}}}

func rowOf(key, value change.Value) *Row {
	r := new(Row)
	r.Set(&oneKey, conn.UTF8, change.Row{key, value})
	return r
}

func TestSortKeysOrderAsSQLiteDoes(t *testing.T) {
	ascending := []change.Value{
		change.Float(math.Inf(-1)), change.Float(-1e30), change.Int(int64(math.MinInt64)), change.Float(-1.5), change.Float(-1.25), change.Int(-1),
		change.Int(0), change.Float(0.5), change.Int(1), change.Int(int64(math.MaxInt64)), change.Float(1e30), change.String(""),
		change.String("\x00"), change.String("a"), change.String("a\x00"), change.String("ab"), change.BlobOf(""), change.BlobOf("\xff"),
	}
	previous := Lowest
	for _, v := range ascending {
		key := string(rowOf(v, v).Key)
		if got := oneKey.KeyValues(key, conn.UTF8); key <= previous || len(got) != 1 || got[0] != v {
			t.Errorf("%v has the key %q after %q, which reads as %v", v, key, previous, got)
		}
		if between := oneKey.Separator(previous, key, conn.UTF8); between <= previous || between > key {
			t.Errorf("%q does not separate %q from %q", between, previous, key)
		}
		previous = key
	}
}

func TestHashesNeverChange(t *testing.T) {
	if got := rowOf(change.Int(7), change.String("herring")).Hash; got != 3335560631 {
		t.Errorf("got %d", got)
	}
}

func TestSumsRevealOneKey(t *testing.T) {
	var with, without Page
	for i := range 100 {
		r := rowOf(change.Int(i*i), change.NullValue())
		if with.Insert(r); i != 40 {
			without.Insert(r)
		}
	}
	key, ok := with.OneMore(&without.Sums)
	if got := oneKey.KeyValues(key, conn.UTF8); !ok || got[0] != change.Int(1600) {
		t.Errorf("got %v, %t", got, ok)
	}
}

func somePage() *Page {
	p := &Page{First: Lowest, Detail: KeysAndHashes}
	for _, key := range []change.Value{change.Int(255), change.Int(256), change.Int(257), change.Int(900), change.String("a")} {
		p.Insert(rowOf(key, key))
	}
	return p
}

func TestPageIsReadAsWritten(t *testing.T) {
	want, got := somePage(), &Page{First: Lowest}
	want.list.recent = 0
	if err := got.Decode(want.Encode(true), 2); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(somePage().Encode(true))
	f.Add(somePage().Encode(false))
	f.Fuzz(func(t *testing.T, content []byte) {
		p, again := &Page{First: Lowest}, &Page{First: Lowest}
		if p.Decode(content, 2) != nil {
			return
		}
		if err := again.Decode(p.Encode(true), 2); err != nil || again.Count != p.Count {
			t.Errorf("a page that was read cannot be read again: %v", err)
		}
	})
}

func TestAPageListsItsKeysWhateverTheOrderOfWrites(t *testing.T) {
	dice, p, want := rand.New(rand.NewPCG(1, 2)), &Page{First: Lowest, Detail: KeysAndHashes}, map[string]*Row{}
	for step := range 20_000 {
		n := dice.IntN(300)
		r := rowOf([]change.Value{change.Int(n - 20), change.Int(n), change.Float(float64(n) / 4), change.String(fmt.Sprintf("%9d", n))}[dice.IntN(4)],
			change.Int(step))
		old := want[string(r.Key)]
		if p.Lacks(r.Key) != (old == nil) || old != nil && p.Contradicts(old) {
			t.Fatalf("step %d: the page is wrong about %q", step, r.Key)
		}
		switch want[string(r.Key)] = r; {
		case old == nil:
			p.Insert(r)
		case dice.IntN(3) == 0:
			p.Delete(old)
			delete(want, string(r.Key))
		default:
			p.Update(old, r)
		}
		if step%500 != 0 {
			continue
		}
		content := p.Encode(true)
		if p = (&Page{First: Lowest}); p.Decode(content, 2) != nil || !slices.Equal(p.Keys(), slices.Sorted(maps.Keys(want))) {
			t.Fatalf("step %d: the page is read back with other keys", step)
		}
	}
}
