package summary

import (
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

func TestOnlyTheRangesOfDifferingRowsDiffer(t *testing.T) {
	ours := &catalog.Table{Key: []int{0}, Columns: []catalog.Column{{ID: 1}, {ID: 2}}}
	theirs := &catalog.Table{Key: []int{1}, Columns: []catalog.Column{{ID: 2}, {ID: 1}}}
	const rows = 20_000
	sent := New(ours)
	for i := range rows {
		sent.Add(change.Row{change.Int(i), change.Int(i)})
	}
	sums := sent.Sums()
	exchanged, here := map[int]int{7: 8, 8: 7}, Like(theirs, sums)
	for i := 1; i < rows; i++ {
		value, differs := exchanged[i]
		if !differs {
			value = i
		}
		here.Add(change.Row{change.Int(value), change.Int(i)})
	}
	ranges, inRanges := here.Differing(sums), 0
	for i := range rows {
		if ranges.Has(ours, change.Row{change.Int(i), {}}) {
			inRanges++
		} else if i == 0 || exchanged[i] != 0 {
			t.Errorf("row %d differs, and is in no range", i)
		}
	}
	if !sums.Valid() || !ranges.Valid() || inRanges > 100 || len(sums) > rows*2 {
		t.Errorf("%d rows are in the ranges, for %d bytes of sums", inRanges, len(sums))
	}
}
