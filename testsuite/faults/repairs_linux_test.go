package faults

import (
	"os"
	"strings"

	"example.org/dbremote/testsuite/rig"
)

// restore has a site forget a transaction of its own and one of its peer's.
func (w *world) restore(site *rig.Site) {
	if site.Served() {
		w.Skip("the story restores a file")
	}
	w.pair()
	w.Settle(w.hq, w.shop)
	backup, err := os.ReadFile(site.Database)
	w.Must(err)
	w.work(w.hq, w.shop)
	w.Settle(w.hq, w.shop)
	w.Must(os.WriteFile(site.Database, backup, 0o600))
}

func recoverRemote(w *world) job {
	w.restore(w.shop)
	w.work(w.shop)
	return job{args: w.shop.Args("recover", "hq")}
}

func recoverConsolidatedSite(w *world) job {
	w.restore(w.hq)
	w.open = []*rig.Site{w.shop} // Here a sale since the restore would win over those that were forgotten.
	return job{args: w.hq.Args("recover", "shop")}
}

// afterRounds leads on from a story to a site's run, once the agents have had some turns.
func afterRounds(rounds int, story func(*world) job, name string) func(*world) job {
	return func(w *world) job {
		w.Do(story(w).args...)
		site, peer := w.hq, w.shop
		if name != site.Name {
			site, peer = peer, site
		}
		for range rounds {
			// One of them may be stopped for a while.
			w.Try(site.Args("run")...)
			w.Try(peer.Args("run")...)
		}
		return job{args: site.Args("run")}
	}
}

// verify is to mend a row that was changed unseen, where that can be arranged.
func verify(w *world) job {
	w.pair()
	if !w.shop.Served() {
		w.shop.Write("UPDATE t SET v = 'damaged' WHERE id = 7", "DELETE FROM sysremotecapture", "DELETE FROM sysremotedigest")
	}
	return job{args: w.hq.Args("verify", "shop", "--repair")}
}

func answerVerify(w *world) job {
	w.Do(verify(w).args...)
	w.hq.Do("run")
	return job{args: w.shop.Args("run")}
}

// repair leads up to the run that mends the row.
func repair(w *world) job {
	j := answerVerify(w)
	if w.shop.Served() {
		return j
	}
	for range 2 {
		w.shop.Do("run")
		w.hq.Do("run")
	}
	w.shop.Want("SELECT v FROM t WHERE id = 7", "damaged")
	j.then = func() {
		if kept := w.shop.Do("exceptions").Stdout; !strings.Contains(kept, "damaged") {
			w.Fatalf("what the repair replaced is not kept:\n%s", kept)
		}
	}
	return j
}
