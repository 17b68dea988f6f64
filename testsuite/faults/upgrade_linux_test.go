package faults

import (
	"math"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

// upgrades lead up to the first run of this program at a site that the first release has made.
var upgrades = []story{
	{"run_upgrades_consolidated_site", []disk{hqDisk}, func(w *world) job { return w.upgrade(w.hq, w.shop) }},
	{"run_upgrades_remote", []disk{shopDisk}, func(w *world) job { return w.upgrade(w.shop, w.hq) }},
}

// upgrade leaves changes on the link and in capture at both sites. The peer is upgraded only once they have all arrived.
func (w *world) upgrade(site, peer *rig.Site) job {
	first := rig.FirstRelease(w)
	site.Use(first)
	peer.Use(first)
	w.pair()
	for _, s := range w.open {
		w.work(s)
		s.Do("run", "-s", "-l", "8000")
		w.work(s)
	}
	site.Use(w.Program)
	return job{args: site.Args("run"), then: func() {
		w.agree()
		peer.Use(w.Program)
		w.work(w.hq, w.shop)
	}}
}

// TestKilledWhileUpgrading tries several moments on each engine, since an upgrade takes several transactions.
func TestKilledWhileUpgrading(t *testing.T) {
	rig.FirstRelease(t)
	random, most := chance(t), 3
	if *thorough {
		most = math.MaxInt
	}
	for _, s := range upgrades {
		for _, k := range fileKinds(random) {
			t.Run(s.name+"/"+string(k), func(t *testing.T) { killAtSome(t, s, k, most, random) })
		}
		t.Run(s.name+"/"+string(postgres), func(t *testing.T) { killAtSome(t, s, postgres, min(most, 25), random) })
	}
}
