package message

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

func encode(block []Transaction, tables Tables) []byte {
	var b Builder
	for _, tx := range block {
		for i := range tx.Changes {
			b.Add(&tx.Changes[i])
		}
		if tx.Commit.Offset != 0 {
			b.Commit(tx.Commit.Offset, tx.Time, 0)
		}
	}
	return b.Take().Encode(block[0].Commit.Tag, tables)
}

// holds decodes into b, which tests use again so that what is left of an earlier block would show.
func holds(t rapid.TB, b *Block, encoded []byte, tables Tables, lenient bool, want []Transaction) {
	t.Helper()
	if err := b.Decode(encoded, tables, lenient); err != nil {
		t.Fatal(err)
	}
	same := slices.EqualFunc(b.Transactions, want, func(a, b Transaction) bool {
		return a.Commit == b.Commit && a.Time == b.Time && (len(a.Changes)+len(b.Changes) == 0 || reflect.DeepEqual(a.Changes, b.Changes))
	})
	if !same {
		t.Fatalf("decoded\n%.2000v\nwant\n%.2000v", b.Transactions, want)
	}
}

func inserts(id change.TableID, rows ...change.Row) []Transaction {
	tx := Transaction{Commit: offsets.Mark{Offset: 9, Tag: 5}, Time: 1e12}
	for _, row := range rows {
		tx.Changes = append(tx.Changes, change.Change{Op: change.Insert, Table: id, New: row})
	}
	return []Transaction{tx}
}

// relaid returns the block with its rows laid out as other tables are.
func relaid(block []Transaction, other Tables) []Transaction {
	block = slices.Clone(block)
	for i := range block {
		block[i].Changes = slices.Clone(block[i].Changes)
		for j, c := range block[i].Changes {
			if c.Op != change.Define {
				c.Old, c.New = relay(c.Old, known(c.Table), other(c.Table)), relay(c.New, known(c.Table), other(c.Table))
				block[i].Changes[j] = c
			}
		}
	}
	return block
}

func relay(row change.Row, from, to *catalog.Table) change.Row {
	if row == nil {
		return nil
	}
	out := make(change.Row, len(to.Columns))
	for i, column := range to.Columns {
		if at := from.Position(column.ID); at >= 0 {
			out[i] = row[at]
		}
	}
	return out
}

func TestAnyBlockSurvives(t *testing.T) {
	var b Block
	rapid.Check(t, func(t *rapid.T) {
		block := blocks.Draw(t, "block")
		holds(t, &b, encode(block, known), known, false, block)
	})
}

func TestAColumnOfOneKindSurvives(t *testing.T) {
	var b Block
	rapid.Check(t, func(t *rapid.T) {
		row := rapid.Custom(func(t *rapid.T) change.Row {
			return change.Row{change.Int(integers.Draw(t, "i")), change.Float(reals.Draw(t, "r")), change.String(contents.Draw(t, "s"))}
		})
		block := inserts(1, rapid.SliceOfN(row, 40, 150).Draw(t, "rows")...)
		holds(t, &b, encode(block, known), known, false, block)
	})
}

func TestRowsArriveInTheReceiversColumnOrder(t *testing.T) {
	var b Block
	rapid.Check(t, func(t *rapid.T) {
		var theirs []*catalog.Table
		for _, ours := range schema {
			wider := append(slices.Clone(ours.Columns), catalog.Column{ID: 99})
			theirs = append(theirs, &catalog.Table{ID: ours.ID, Columns: rapid.Permutation(wider).Draw(t, "order")})
		}
		block := blocks.Draw(t, "block")
		holds(t, &b, encode(block, known), tablesOf(theirs...), false, relaid(block, tablesOf(theirs...)))
	})
}

func TestAnAbsentColumnLeavesNoTrace(t *testing.T) {
	share := tablesOf(table(1, 1, 3), schema[1], table(1<<20+1, 7))
	rapid.Check(t, func(t *rapid.T) {
		narrow := relaid(blocks.Draw(t, "block"), known)
		for _, tx := range narrow {
			for i, c := range tx.Changes {
				if c.Op != change.Define {
					blank := func(row change.Row) change.Row {
						return relay(relay(row, known(c.Table), share(c.Table)), share(c.Table), known(c.Table))
					}
					tx.Changes[i].Old, tx.Changes[i].New = blank(c.Old), blank(c.New)
				}
			}
		}
		if !bytes.Equal(encode(narrow, known), encode(relaid(narrow, share), share)) {
			t.Fatal("the bytes differ from those of tables that lack the columns")
		}
	})
}

func TestWhatTheSiteLacksIsNamedOrDropped(t *testing.T) {
	encoded := encode(inserts(1, change.Row{change.Int(1), change.String("x"), change.Int(3)}), known)
	for want, tables := range map[UnknownError]Tables{{Table: 1}: tablesOf(), {Table: 1, Column: 2}: tablesOf(table(1, 1, 3))} {
		if got, ok := errors.AsType[*UnknownError](new(Block).Decode(encoded, tables, false)); !ok || *got != want {
			t.Errorf("got %v, want %v", got, &want)
		}
	}
	holds(t, new(Block), encoded, tablesOf(table(1, 3, 1)), true, inserts(1, change.Row{change.Int(3), change.Int(1)}))
	holds(t, new(Block), encoded, tablesOf(), true, inserts(1, nil))
}

func TestValuesOfAnySizeSurvive(t *testing.T) {
	var b Block
	// Around these sizes zstd changes how a frame states its own. Zeros compress best of all.
	for _, size := range []int{0, 200, 215, 220, 225, 230, 256, 1000, 1024, 65536, 128 << 10, 1 << 19, 20 << 20, 1} {
		block := inserts(2, change.Row{change.BlobOf(strings.Repeat("\x00", size))})
		holds(t, &b, encode(block, known), known, false, block)
	}
}

func TestTakeCutsAtTheLastCommit(t *testing.T) {
	var b Builder
	first, second := inserts(2, change.Row{change.Int(1)}), inserts(2, change.Row{change.Int(math.MaxInt32)})
	b.Add(&first[0].Changes[0])
	b.Commit(9, 1e12, 0)
	b.Add(&second[0].Changes[0])
	for _, want := range []Transaction{first[0], {Changes: second[0].Changes}} {
		d := b.Take()
		if d.Commit != want.Commit.Offset || d.Changes != 1 || b.HasCommit() {
			t.Fatalf("took %d changes up to %d", d.Changes, d.Commit)
		}
		holds(t, new(Block), d.Encode(5, known), known, false, []Transaction{want})
	}
	if b.Len() != 0 {
		t.Errorf("%d bytes are left", b.Len())
	}
}

func TestNamesLastUntilTheCommitAndOutliveACut(t *testing.T) {
	table := &catalog.Table{ID: 1, Columns: []catalog.Column{{ID: 1}}}
	tables := func(change.TableID) *catalog.Table { return table }
	first, second := change.Name{Origin: -5, Offset: 9}, change.Name{Origin: 1 << 62, Offset: 3}
	var b Builder
	var got []change.Name
	add := func(names ...change.Name) {
		for _, name := range names {
			b.Add(&change.Change{Op: change.Insert, Table: 1, New: change.Row{change.Int(1)}, Name: name})
		}
	}
	take := func() {
		var block Block
		if err := block.Decode(b.Take().Encode(7, tables), tables, false); err != nil {
			t.Fatal(err)
		}
		for _, tx := range block.Transactions {
			for _, c := range tx.Changes {
				got = append(got, c.Name)
			}
		}
	}
	add(first, first, change.Name{}, second)
	b.Commit(1, 0, 0)
	add(change.Name{}, second)
	take()
	add(second)
	take()
	add(second)
	take()
	if want := []change.Name{first, first, {}, second, {}, second, second, second}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
