package catalog

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"
)

// A tree is the catalogs of sites that have heard all that they were told.
type tree struct {
	*Catalog
	remotes map[*Peer]*tree
}

func (t *tree) add(blocks int64) *tree {
	p := &Peer{Extracted: true, KeyBlocks: blocks}
	remote := &tree{Catalog: &Catalog{Depth: t.Depth + 1}, remotes: map[*Peer]*tree{}}
	t.Peers, t.remotes[p] = append(t.Peers, p), remote
	return remote
}

func newTree() *tree { return &tree{Catalog: new(Catalog), remotes: map[*Peer]*tree{}} }

// exchange deals down the tree and, with asking, passes the requests for more ids up.
func (t *tree) exchange(asking bool) {
	DealBlocks(t.Catalog)
	for _, p := range Remotes(t.Catalog) {
		remote := t.remotes[p]
		TakeBlocks(remote.Catalog, p.Keys)
		if remote.exchange(asking); asking {
			p.AskedBlocks = max(p.AskedBlocks, SeatsToAsk(remote.Catalog))
		}
	}
}

func (t *tree) all() []*tree {
	all := []*tree{t}
	for _, p := range Remotes(t.Catalog) {
		all = append(all, t.remotes[p].all()...)
	}
	return all
}

func TestNoTwoSitesOfATreeShareAnID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hq := newTree()
		if err := SetBlocks(hq.Catalog, rapid.SampledFrom([]int64{0, 2, 150}).Draw(t, "size"), rapid.SampledFrom([]int64{0, 2, 5}).Draw(t, "sites")); err != nil {
			t.Fatal(err)
		}
		for range rapid.IntRange(1, 25).Draw(t, "steps") {
			site := rapid.SampledFrom(hq.all()).Draw(t, "site")
			if remotes := Remotes(site.Catalog); len(remotes) > 0 && rapid.IntRange(0, 5).Draw(t, "revoke") == 0 {
				remotes[0].Extracted = false
			} else if site.Depth < 4 {
				site.add(rapid.Int64Range(0, 3).Draw(t, "blocks"))
			}
			hq.exchange(rapid.Bool().Draw(t, "asking"))
		}
		scale := NewScale(Use(rapid.IntRange(0, 2).Draw(t, "use")), rapid.SampledFrom([]int64{1, -500, 100}).Draw(t, "start"),
			rapid.SampledFrom([]int64{200, math.MaxInt16, math.MaxInt32, math.MaxInt64}).Draw(t, "limit"))
		var taken [][2]int64
		for _, site := range hq.all() {
			first, last, ok := scale.Block(site.Keys, math.MinInt64)
			for i := 0; ok && i < 20; i++ {
				for _, other := range taken {
					if first <= other[1] && other[0] <= last || last > scale.Max {
						t.Fatalf("%d to %d of %+v meets %v, under %+v", first, last, site.Keys, other, scale)
					}
				}
				taken = append(taken, [2]int64{first, last})
				first, last, ok = scale.Block(site.Keys, last)
			}
		}
	})
}

func TestThePeriodFollowsTheNumberOfSites(t *testing.T) {
	hq, recuts := newTree(), 0
	want := map[int]KeyBlocks{3: {30_000, 10_000, 40_000}, 24: {38_750, 1_250, 40_000}, 1500: {2_011_000, 1_000, 2_048_000}}
	for n := 1; n <= 1500; n++ {
		if hq.add(0); DealBlocks(hq.Catalog) {
			recuts++
		}
		if keys, listed := want[n]; listed && hq.Peers[n-1].Keys != keys {
			t.Errorf("remote %d has %+v", n, hq.Peers[n-1].Keys)
		}
	}
	hq.Peers = hq.Peers[:2]
	if !DealBlocks(hq.Catalog) || hq.Keys.Period != usualPeriod || recuts != 9 {
		t.Errorf("after %d cuts, and with two remotes left: %+v", recuts, hq.Keys)
	}
}

func TestMiddleSitesKeepThePeriodOfTheTop(t *testing.T) {
	hq := newTree()
	middle := hq.add(0)
	for range 200 {
		middle.add(0).add(0)
	}
	for range 6 {
		hq.exchange(true)
	}
	for _, site := range hq.all() {
		if site.Keys.Period != hq.Keys.Period || site.Keys.Length < askBelow || site.Keys.Period > 10_000_000 {
			t.Fatalf("a site at depth %d has %+v, and the top %+v", site.Depth, site.Keys, hq.Keys)
		}
	}
}

func TestARemoteOfFormat1NoticesEveryNewCut(t *testing.T) {
	hq := newTree()
	if err := SetBlocks(hq.Catalog, 10, 2); err != nil {
		t.Fatal(err)
	}
	hq.add(0)
	for range 40 {
		before := hq.Peers[0].Keys
		hq.add(0)
		DealBlocks(hq.Catalog)
		if now := hq.Peers[0].Keys; now != before && now.Start == before.Start && now.Length == before.Length {
			t.Fatalf("%+v differs from %+v only in its period", now, before)
		}
	}
}

func TestFormat1KeepsOnlyTheBlocksThatSomebodyChose(t *testing.T) {
	const stored = `{"keys": {"length": %[1]d, "period": %[1]d000}, "dealing": {"stride": %[1]d, "seats": 1000, "dealt": 2},
		"peers": [{"extracted": true, "keys": {"start": %[1]d, "length": %[1]d, "period": %[1]d000}}, {"extracted": true}]}`
	for size, want := range map[int]string{
		10_000: "true {50000 10000 40000} {20000 10000 40000}",
		500:    "false {500 500 500000} {1500 500 500000}",
	} {
		var c Catalog
		if err := json.Unmarshal(fmt.Appendf(nil, stored, size), &c); err != nil {
			t.Fatal(err)
		}
		if !UpgradeKeys(&c) || UpgradeKeys(c.Clone()) || !c.GlobalKeys {
			t.Fatal("it is not upgraded exactly once")
		}
		if recut := DealBlocks(&c); fmt.Sprint(recut, c.Peers[0].Keys, c.Peers[1].Keys) != want {
			t.Errorf("blocks of %d: %v %+v %+v", size, recut, c.Peers[0].Keys, c.Peers[1].Keys)
		}
	}
}

func TestBlocksEndWithTheNumbers(t *testing.T) {
	k := KeyBlocks{Start: 10_000, Length: 10_000, Period: 40_000}
	for _, c := range []struct {
		scale Scale
		after int64
		want  string
	}{
		{NewScale(ForKey, 1, math.MaxInt32), 0, "10000 19999 true"},
		{NewScale(ForKey, 1, math.MaxInt32), 19_999, "50000 59999 true"},
		{NewScale(ForKey, 1, math.MaxInt32), math.MaxInt32 - 100, "0 0 false"},
		{NewScale(ForKey, 1, math.MaxInt16), 0, "127 253 true"},
		{NewScale(ForKey, 1, math.MaxInt64), math.MaxInt64, "0 0 false"},
		{NewScale(ForKey, math.MinInt64, math.MaxInt64), 5, "0 0 false"},
		{NewScale(ForKey, math.MaxInt64-9, math.MaxInt64), math.MaxInt64 - 1, "0 0 false"},
		{NewScale(ForAnything, 1, math.MaxInt64), 0, "100000 199999 true"},
		{NewScale(ForColumn, 1, math.MaxInt32), 0, "1000000 1999999 true"},
	} {
		if got := fmt.Sprint(c.scale.Block(k, c.after)); got != c.want {
			t.Errorf("%+v after %d: got %s, want %s", c.scale, c.after, got, c.want)
		}
	}
}
