package diff_test

import (
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/diff"
	"example.org/dbremote/sysremote/internal/store"
)

func counted(rows []change.Row) map[string]int {
	counts := map[string]int{}
	for _, row := range rows {
		counts[row.Encode()]++
	}
	return counts
}

// edited returns rows of which a stretch is gone, some are changed, some are new, and all may have moved.
func edited(dice *rand.Rand, rows []change.Row) []change.Row {
	from := dice.IntN(len(rows))
	rows = slices.Delete(slices.Clone(rows), from, from+dice.IntN(len(rows)-from))
	for range 50 {
		i := dice.IntN(len(rows))
		rows[i] = change.Row{rows[i][0], change.Int(-1)}
	}
	for id := range 50 {
		rows = slices.Insert(rows, dice.IntN(len(rows)+1), change.Row{change.Int(-id - 1), change.Int(0)})
	}
	if dice.IntN(2) == 0 {
		slices.Reverse(rows)
	}
	return rows
}

func TestTheDifferenceLeadsFromOneStateToTheOtherAndNoFurther(t *testing.T) {
	for seed := range uint64(12) {
		dice, table := rand.New(rand.NewPCG(seed, 0)), &catalog.Table{ID: 1, Columns: make([]catalog.Column, 2)}
		distinct := 300
		if seed%2 == 0 {
			table.Key, distinct = []int{0}, 9000
		}
		var before []change.Row
		for i := range 9000 {
			before = append(before, change.Row{change.Int(i % distinct), change.Int(0)})
		}
		after, rest, difference := edited(dice, before), before, diff.New(store.New(nil))
		err := difference.Compare(table, func() (row change.Row, _ error) {
			if len(rest) == 0 {
				return nil, io.EOF
			}
			row, rest = rest[0], rest[1:]
			return row, nil
		}, func(each func(change.Row) error) (err error) {
			for i := 0; err == nil && i < len(after); i++ {
				err = each(after[i])
			}
			return err
		})
		state, went := counted(before), map[string]bool{}
		if err == nil {
			err = difference.Drain(func(c *change.Change) error {
				if c.Old != nil {
					state[c.Old.Encode()]--
					went[table.Identity(c.Old).Encode()] = true
				}
				if c.New != nil {
					state[c.New.Encode()]++
				}
				if c.Op == change.Insert && went[table.Identity(c.New).Encode()] {
					t.Errorf("seed %d: the row %v is deleted and inserted again", seed, c.New)
				}
				return nil
			})
		}
		maps.DeleteFunc(state, func(_ string, n int) bool { return n == 0 })
		if err != nil || !maps.Equal(state, counted(after)) {
			t.Errorf("seed %d: the changes do not lead to the later state (%v)", seed, err)
		}
	}
}
