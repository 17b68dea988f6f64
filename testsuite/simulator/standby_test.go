package simulator

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

const salesSchema = `CREATE TABLE product(id INTEGER PRIMARY KEY, stock); INSERT INTO product VALUES(1, 0);
	CREATE TABLE sale(id INTEGER PRIMARY KEY, region TEXT, n); CREATE TABLE receipt(region TEXT, n)`

// A till is the oracle of "every sale counts once". A sale is a row with a key, a row without one, and a difference under SUM.
type till struct {
	w    *world
	sold int64
	// hasty is set if a top was lost before all remotes had recovered with it.
	hasty bool
}

func (k *till) sell(s *site) {
	region := s.name
	if s.parent != nil && s.parent.parent != nil {
		region = s.parent.name
	} else if s.parent == nil {
		region = pick(k.w, "north", "south", region)
	}
	k.sold++
	s.write(fmt.Sprintf("INSERT INTO sale(region, n) VALUES('%s', %d); INSERT INTO receipt VALUES('%[1]s', %[2]d); "+
		"UPDATE product SET stock = stock - 1", region, k.sold))
}

func (k *till) check(top *site) {
	counts := []string{"SELECT count(*) FROM sale", "SELECT count(DISTINCT n) FROM sale", "SELECT count(DISTINCT n) FROM receipt"}
	for table, count := range map[string]string{"product": "SELECT -stock FROM product", "receipt": "SELECT count(*) FROM receipt"} {
		if doubted := k.w.doubted(table); doubted && !k.hasty {
			k.w.Fatalf("%s is in doubt, though no recovery was cut short", table)
		} else if !doubted {
			counts = append(counts, count)
		}
	}
	for _, count := range counts {
		if got := top.number(count); got != k.sold {
			k.w.Fatalf("%s gives %d at %s, after %d sales", count, got, top.name, k.sold)
		}
	}
	for _, s := range k.w.sites[1:] {
		s.holds("product", "SELECT * FROM product")
		for _, table := range []string{"sale", "receipt"} {
			share := "SELECT * FROM " + table
			if s.parent == top && (s.name == "north" || s.name == "south") {
				share += " WHERE region = '" + s.name + "'"
			}
			s.holds(table, share)
		}
	}
}

// promote loses the top, perhaps with all that is on the link, and puts a standby in its place.
func (w *world) promote(standby *site) {
	lost := w.sites[0]
	w.notef("%s is lost, and %s is promoted", lost.name, standby.name)
	w.lost = append(w.lost, lost)
	w.sites = slices.DeleteFunc(w.sites[1:], func(s *site) bool { return s == standby })
	for _, s := range w.sites {
		if s.parent == lost {
			s.parent = standby
		}
	}
	w.sites, standby.parent = slices.Insert(w.sites, 0, standby), nil
	if w.chance(0.5) {
		w.delayed = nil
		for _, s := range w.sites {
			s.inbox = nil
		}
	}
	// Promoting begins with this, which may bring the news of the last promotion.
	_, err := standby.Apply(context.Background(), sysremote.ApplyOptions{Prompt: true})
	w.must(err)
	topology, err := standby.Topology()
	w.must(err)
	var options sysremote.PromoteOptions
	if topology.Peers[0].Name != lost.name {
		// It has not heard of the last promotion, so it takes that site for a remote, and only its clock shows which was later.
		options.Statements = "REVOKE REMOTE FROM " + lost.name
		w.clock.Sleep(24 * time.Hour)
	}
	_, err = standby.Promote(context.Background(), options)
	w.must(err)
}

// rejoin extracts the former top in its own database. Without a subscription, that makes it a standby.
func (w *world) rejoin(former *site) {
	top := w.sites[0]
	w.notef("%s rejoins", former.name)
	_, err := top.Extract(context.Background(), former.name, former.database, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	w.must(err)
	former.parent, former.inbox, w.sites, w.lost = top, nil, append(w.sites, former), nil
	former.start()
}

// TestStandby loses the top at a random moment. Then either the promoted standby is lost too, or the former top
// comes back. A site that is lost for good sells nothing, as that would be lost with it.
func TestStandby(t *testing.T) { simulateSeeds(t, max(*seedCount/2, 1), loseTheTop) }

func TestStandbysThatOnceWentWrong(t *testing.T) {
	for _, seed := range []uint64{110022, 110213} {
		simulateSeed(t, seed, false, loseTheTop)
	}
}

func loseTheTop(w *world) {
	hq := w.top(w.file("hq"), salesSchema, sysremote.Setup{Empty: true})
	hq.admin(`CREATE PUBLICATION p (TABLE product, TABLE sale SUBSCRIBE BY region, TABLE receipt SUBSCRIBE BY region);
			RESOLVE UPDATE OF stock ON product BY SUM; GRANT REMOTE TO north, south, depot, vault; GRANT STANDBY TO depot, vault;
			CREATE SUBSCRIPTION TO p ('north') FOR north; CREATE SUBSCRIPTION TO p ('south') FOR south`)
	if w.chance(0.7) {
		w.arranger(hq, "product", "sale", "receipt").deal()
	}
	north := w.extract(hq, "north")
	w.extract(hq, "south")
	if w.chance(0.3) {
		w.extract(north, "van")
	}
	var heirs []*site
	for _, name := range []string{"depot", "vault"}[:1+w.dice.IntN(2)] {
		heirs = append(heirs, w.extract(hq, name))
	}
	w.calm(nothing)
	w.faulty = true
	heirs = heirs[:1+w.dice.IntN(len(heirs))]
	k := &till{w: w}
	comesBack := len(heirs) == 1 && w.chance(0.7)
	write := func(s *site) {
		if (s != hq || comesBack) && !slices.Contains(heirs[:len(heirs)-1], s) {
			k.sell(s)
		}
	}
	for i, heir := range heirs {
		if k.hasty = i > 0 && w.chance(0.3); i > 0 && !k.hasty {
			w.scuffle(w.dice.IntN(30), write, nothing)
			w.calm(nothing)
			w.faulty = true
		}
		w.scuffle(w.dice.IntN(70), write, nothing)
		w.promote(heir)
	}
	w.scuffle(w.dice.IntN(50), write, nothing)
	w.calm(nothing)
	if comesBack {
		w.rejoin(hq)
		w.calm(nothing)
	}
	k.check(w.sites[0])
}
