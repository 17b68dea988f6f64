package simulator

import (
	"slices"
	"testing"

	"example.org/dbremote/sysremote"
)

// TestNewKeys changes keys all over a tree, while messages are lost and agents crash. Each pair must end with one key, and a new one.
func TestNewKeys(t *testing.T) {
	simulateSeeds(t, max(*seedCount/2, 1), func(w *world) {
		hq := w.top(w.file("hq"), "CREATE TABLE a(id PRIMARY KEY); CREATE TABLE b(v)", sysremote.Setup{})
		if w.chance(0.5) {
			w.arranger(hq, "a", "b").deal()
		}
		w.grow(2)
		keyAt := func(s, peer *site) []string {
			return s.rows("SELECT secret FROM sysremotekey WHERE user_name = '" + peer.name + "'")
		}
		k, old := w.tokens("a", "b"), map[*site][]string{}
		w.scuffle(80, func(s *site) {
			if s != hq && w.chance(0.2) {
				w.rekeyed, old[s] = true, keyAt(s.parent, s)
				s.parent.admin("ALTER REMOTE " + s.name + " NEW KEY")
			}
			k.watch(s, func() { s.write(k.fill(pick(w, "INSERT INTO a VALUES($)", "INSERT INTO b VALUES($)"))) })
		}, nothing)
		w.calm(nothing)
		w.agree("a", "b")
		k.accountedFor()
		for s, before := range old {
			if key := keyAt(s, s.parent); slices.Equal(key, before) || !slices.Equal(key, keyAt(s.parent, s)) {
				w.Fatalf("%s and %s have agreed no new key", s.name, s.parent.name)
			}
		}
	})
}
