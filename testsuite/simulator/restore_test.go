package simulator

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

func (s *site) backUp() []byte {
	s.w.notef("%s is backed up", s.name)
	content, err := os.ReadFile(s.database)
	s.w.must(err)
	return content
}

func (s *site) restore(backup []byte) {
	s.w.notef("%s is restored", s.name)
	s.app.SetMaxIdleConns(0) // That closes the connection.
	s.app.SetMaxIdleConns(1)
	s.w.must(s.Close())
	s.w.must(os.WriteFile(s.database, backup, 0o600))
	s.Site, s.w.restored = nil, s
	s.start()
}

// awaitsLostCommit reports whether the site was told of a commit in the lost log that the restored site's present one has yet
// to pass. It keeps its own log until then.
func (s *site) awaitsLostCommit() bool {
	victim := s.w.restored
	if victim == nil {
		return false
	}
	told := s.number("SELECT coalesce(max(peer_logged), 0) FROM sysremoteuser WHERE user_name = '" + victim.name + "'")
	return told > victim.number("SELECT max(log_sent) FROM sysremoteuser WHERE user_name = '"+s.name+"'")
}

// recoverAll is what an operator does who finds the restored site stopped.
func (s *site) recoverAll() {
	s.w.notef("%s recovers", s.name)
	topology, err := s.Topology()
	s.w.must(err)
	for _, peer := range topology.Peers {
		_, err := s.Recover(context.Background(), peer.Name, sysremote.RecoverOptions{})
		s.w.must(err)
	}
}

// A restoreStory puts one site of a tree back to a backup. Its hooks are called in their order.
type restoreStory struct {
	write func(*site)
	// beforeRestore sees the victim as it is about to be lost, and afterRestore all sites just after.
	beforeRestore, afterRestore func(victim *site)
	// twice has a second restore follow, often before the first recovery is over.
	twice bool
}

// doubted reports whether some site holds an exception which says that a table may be wrong, as a recovery was cut short.
func (w *world) doubted(table string) bool {
	return slices.ContainsFunc(w.sites, func(s *site) bool {
		return slices.ContainsFunc(s.exceptions(), func(e sysremote.Exception) bool {
			return e.Kind == "held" && e.Table == table && strings.Contains(e.Reason, "lost again")
		})
	})
}

func (story restoreStory) loseSince(victim *site, backup []byte) {
	w := victim.w
	w.scuffle(w.dice.IntN(40), story.write, nothing)
	story.beforeRestore(victim)
	victim.restore(backup)
	story.afterRestore(victim)
	w.clock.Sleep(time.Minute)
	w.scuffle(w.dice.IntN(20), story.write, nothing)
	victim.recoverAll()
	w.scuffle(w.dice.IntN(40), story.write, nothing)
}

func (story restoreStory) tell(w *world, victim *site) {
	w.scuffle(w.dice.IntN(20), story.write, nothing)
	backup := victim.backUp()
	if story.loseSince(victim, backup); story.twice {
		if w.chance(0.7) {
			backup = victim.backUp()
		}
		story.loseSince(victim, backup)
	}
	w.calm(func(s *site) {
		if stopped, _ := s.Stopped(); s == victim && len(stopped) > 0 {
			s.recoverAll()
		}
	})
	for _, s := range w.sites {
		if stopped, err := s.Stopped(); err != nil || len(stopped) > 0 {
			w.Fatalf("%s is left with %v, %v", s.name, stopped, err)
		}
	}
}

// insertsAreRestored has sites insert rows, some under the same keys. The sites must come to agree, and no value may
// vanish that some database had just after the restore, or that was written since.
func insertsAreRestored(w *world) {
	hq := w.top(w.file("hq"), "CREATE TABLE a(id PRIMARY KEY, v); CREATE TABLE b(id PRIMARY KEY, v); CREATE TABLE bag(v)", sysremote.Setup{})
	tables := []string{"a", "b", "bag"}
	if w.chance(0.5) {
		w.arranger(hq, tables...).deal()
	}
	w.grow(1 + w.dice.IntN(2))
	k := w.tokens(tables...)
	restoreStory{
		write: func(s *site) {
			k.watch(s, func() {
				s.write(k.fill(pick(w, "INSERT INTO a VALUES($, 0)", "INSERT INTO b VALUES(?, $)", "INSERT INTO bag VALUES($)")))
			})
		},
		beforeRestore: nothing,
		afterRestore: func(*site) {
			clear(k.owed)
			for _, s := range w.sites {
				k.watch(s, func() {})
			}
		},
	}.tell(w, pick(w, w.sites...))
	w.agree(tables...)
	k.accountedFor()
}

// TestRestore tells one of two stories: of keys that clash, or of changes that must each count once.
func TestRestore(t *testing.T) {
	simulate(t, func(w *world) {
		if w.seed%4 == 0 {
			insertsAreRestored(w)
		} else {
			shopsAreRestored(w)
		}
	})
}

// TestSecondRestore requires the same of a site that is restored again, unless an exception says what is in doubt.
func TestSecondRestore(t *testing.T) {
	simulateSeeds(t, max(*seedCount/3, 1), shopsAreRestoredTwice)
}

func TestRestoresThatOnceWentWrong(t *testing.T) {
	for _, seed := range []uint64{70038, 70120, 70285, 70811, 70922, 104072, 105688, 144936} {
		simulateSeed(t, seed, false, insertsAreRestored)
	}
	for _, seed := range []uint64{99, 186, 286, 20335, 20542, 31250, 31447, 31787, 32553, 33178, 101891, 105495, 130447, 140485, 142083} {
		simulateSeed(t, seed, false, shopsAreRestored)
	}
	for _, seed := range []uint64{43, 52, 56, 57, 110022, 120058, 120124, 120170, 200000, 300039} {
		simulateSeed(t, seed, false, shopsAreRestoredTwice)
	}
}
