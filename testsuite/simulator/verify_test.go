package simulator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// verify has the site's consolidated site start a verification of it.
func (s *site) verify(repair bool) error {
	_, err := s.parent.Verify(context.Background(), s.name, sysremote.VerifyOptions{Repair: repair})
	s.w.notef("%s verifies %s (repair: %v): %v", s.parent.name, s.name, repair, err)
	return err
}

// verification returns the last one of the site, or nil.
func (s *site) verification() *sysremote.Verification {
	status, err := s.parent.Status()
	s.w.must(err)
	for _, p := range status.Peers {
		if p.Name == s.name && p.Verification != nil {
			return p.Verification
		}
	}
	return nil
}

// verifyAmid verifies sound remotes again and again while the sites scuffle, and requires that nothing is ever found.
func (w *world) verifyAmid(write func(*site), beforeCalm func()) {
	noAlarm := func(parent *site) {
		for _, s := range w.sites {
			if s.parent != parent {
				continue
			}
			if v := s.verification(); v != nil && (v.Repaired > 0 || len(v.Problems) > 0) {
				w.Fatalf("a false alarm about %s: %d repaired, %s", s.name, v.Repaired, v.Problems)
			}
		}
	}
	w.scuffle(120, func(s *site) {
		if write(s); s.parent == nil {
			return
		}
		if v := s.verification(); v == nil || v.Finished != nil || w.chance(0.03) {
			if err := s.verify(w.chance(0.5)); err != nil && !strings.Contains(err.Error(), "a subscription to it is stopped") {
				w.Fatal(err)
			}
		}
	}, noAlarm)
	beforeCalm()
	w.calm(noAlarm)
	for _, s := range w.sites[1:] {
		if v := s.verification(); v != nil && v.Finished == nil {
			w.Fatalf("the verification of %s never finishes", s.name)
		}
	}
}

func (w *world) verifyAmidBrawl(writes []string) {
	k := w.tokens()
	w.verifyAmid(func(s *site) {
		switch n := w.dice.IntN(100); {
		case n < 10:
			s.write(fmt.Sprint("UPDATE stock SET qty = qty - ", n))
		case n < 12 && s.parent != nil:
			s.parent.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR " + s.name)
		case n < 16:
			k.retry(s)
		default:
			s.write(k.fill(pick(w, writes...)))
		}
	}, func() {})
	w.agree("t", "firm", "line", "bag", "stock")
}

// fewer tells a story for a third of the seeds.
func fewer(t *testing.T, story func(*world)) { simulateSeeds(t, max(*seedCount/3, 1), story) }

// TestVerifyAmidBrawl raises no alarm over conflicts, holds and rows that make way.
func TestVerifyAmidBrawl(t *testing.T) {
	fewer(t, func(w *world) {
		hq := w.top(w.file("hq"), brawlSchema, sysremote.Setup{})
		hq.admin("RESOLVE UPDATE OF qty ON stock BY SUM; RESOLVE UPDATE OF a ON t BY " + pick(w, "REMOTE", "CONSOLIDATED", "MAX"))
		if w.chance(0.3) {
			hq.admin("CREATE CHANNEL bulk (TABLE firm, TABLE bag)")
		}
		w.grow(1 + w.dice.IntN(2))
		w.verifyAmidBrawl(pick(w, brawlWrites[0], brawlWrites[0], brawlWrites[1], brawlWrites[2]))
	})
}

func TestPostgresVerifyAmidBrawl(t *testing.T) {
	portable := slices.DeleteFunc(slices.Concat(brawlWrites...), func(write string) bool {
		return strings.Contains(write, "REPLACE") || strings.Contains(write, "rowid")
	})
	onPostgres(t, func(w *world) {
		w.mixed(typedBrawlSchema, "RESOLVE UPDATE OF qty ON stock BY SUM")
		w.verifyAmidBrawl(portable)
	})
}

// TestVerifyAmidRegions raises none over rows that move between shares, nor over shares that change.
func TestVerifyAmidRegions(t *testing.T) {
	fewer(t, func(w *world) {
		hq := w.top(w.file("hq"), regionsSchema, sysremote.Setup{Empty: true})
		hq.admin(fmt.Sprintf(sales, "region"))
		north, k := w.claim(hq, "north", "region", "0"), w.tokens()
		remotes := []*claimant{north}
		if w.chance(0.5) {
			north.admin(fmt.Sprintf(sales, "shop"))
			remotes = append(remotes, w.claim(north.site, "kiosk", "shop", "0"))
		}
		w.verifyAmid(func(s *site) {
			if c := pick(w, remotes...); w.chance(0.03) || c.stopped && w.chance(0.3) {
				c.reshuffle()
			}
			s.write(k.fill(pick(w, regionWrites...)))
		}, func() {
			for _, c := range remotes {
				if c.stopped {
					c.reshuffle()
				}
			}
		})
		for _, c := range remotes {
			c.holdsItsShare()
		}
	})
}

const assetSchema = `
CREATE TABLE asset(id INTEGER PRIMARY KEY, uses, label); CREATE TABLE tally(n);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300) INSERT INTO asset SELECT i, 0, 'sound' FROM n;
INSERT INTO tally SELECT id / 2 FROM asset`

// Each damage makes one row differ, which no application writes. Rows below 100 are written all the time.
var damages = []string{
	"UPDATE asset SET label = 'rot' WHERE id = %d", "DELETE FROM asset WHERE id = %d", "INSERT INTO asset VALUES(1000 + %d, 0, 'rot')",
	"INSERT INTO tally VALUES(%d / 2)", "DELETE FROM tally WHERE rowid = (SELECT min(rowid) FROM tally WHERE n = %d / 2)",
}

// damage writes unseen by capture, as a failing disk does.
func (s *site) damage(script string) {
	s.w.notef("%s is damaged: %s", s.name, script)
	s.exec(fmt.Sprintf("%s; DELETE FROM sysremotedigest; DELETE FROM sysremotecapture WHERE n > %d", script, s.number("SELECT coalesce(max(n), 0) FROM sysremotecapture")))
}

// TestVerifyFindsDamage finds and repairs exactly the damaged rows, while no site stops writing.
func TestVerifyFindsDamage(t *testing.T) {
	fewer(t, func(w *world) {
		w.top(w.file("hq"), assetSchema, sysremote.Setup{})
		w.grow(1 + w.dice.IntN(2))
		write := func(s *site) {
			s.write(fmt.Sprintf(pick(w, "UPDATE asset SET uses = uses + 1 WHERE id < 100 AND id %% 9 = %d", "INSERT INTO tally VALUES(%d)"), w.dice.IntN(9)))
		}
		w.scuffle(10, write, nothing)
		victim, damaged := pick(w, w.sites[1:]...), int64(1+w.dice.IntN(20))
		for _, n := range w.dice.Perm(100)[:damaged] {
			victim.damage(fmt.Sprintf(pick(w, damages...), 100+2*n))
		}
		rotten := victim.number("SELECT count(*) FROM asset WHERE label = 'rot'")
		outcome := func(repair bool) string {
			w.must(victim.verify(repair))
			for rounds := 0; victim.verification().Finished == nil; rounds++ {
				if rounds == 200 {
					w.Fatal("the verification does not finish")
				}
				w.scuffle(10, write, nothing)
			}
			v := victim.verification()
			return fmt.Sprintf("%d differ, %d repaired", v.Differing, v.Repaired)
		}
		if got, want := outcome(false), fmt.Sprintf("%d differ, 0 repaired", damaged); got != want {
			w.Fatalf("verify gives %s, want %s", got, want)
		}
		if got, want := outcome(true), fmt.Sprintf("0 differ, %d repaired", damaged); got != want {
			w.Fatalf("verify --repair gives %s, want %s", got, want)
		}
		w.calm(nothing)
		w.agree("asset", "tally")
		for _, e := range victim.exceptions() {
			rotten -= int64(strings.Count(e.Lost.String(), "'rot'"))
		}
		if rotten != 0 {
			w.Fatalf("%d replaced values are not kept once each", rotten)
		}
	})
}
