package site

import (
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

func TestWhichIDsCountAsPicked(t *testing.T) {
	for name, c := range map[string]struct {
		// drawn is 0 for a counter that follows chosen ids.
		drawn     int64
		ids, want []int64
	}{
		"in a row":                      {0, []int64{10_000, 10_001}, []int64{10_000, 10_001}},
		"with ignored rows between":     {0, []int64{10_002, 10_060}, []int64{10_002, 10_060}},
		"chosen below the counter":      {0, []int64{1, 10_000, 7, 10_001, 10_000}, []int64{10_000, 10_001}},
		"saved again in between":        {0, []int64{10_000, 10_000, 10_001}, []int64{10_000, 10_001}},
		"chosen above the counter":      {0, []int64{10_000, 100_000, 100_001, 10_001}, []int64{10_000}},
		"a chosen run across it":        {0, []int64{9_980, 9_990, 10_000, 10_001}, nil},
		"out of order":                  {10_002, []int64{10_002, 10_000, 10_001}, []int64{10_002, 10_000, 10_001}},
		"after a large rollback":        {15_000, []int64{15_000}, []int64{15_000}},
		"never drawn":                   {10_000, []int64{10_001, 100_000, 10_000}, []int64{10_000}},
		"drawn before the agent looked": {10_000, []int64{9_998, 10_000}, []int64{10_000}},
		"chosen, and then set":          {100_000, []int64{100_000}, nil},
		"a chosen run, and then set":    {10_100, []int64{9_800, 9_900, 10_000, 10_100}, nil},
	} {
		p := tablePicks{Picks: store.Picks{Left: 9_999, Reached: 9_999, Chosen: change.NullValue()}, gap: smallGap}
		if c.drawn > 0 {
			p.sequence, p.drawn, p.gap = true, c.drawn, 10_000
		}
		if got := slices.DeleteFunc(c.ids, func(id int64) bool { return !p.picked(id) }); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
