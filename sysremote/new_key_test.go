package sysremote_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

// eavesdropper returns a copy of a site that is no part of the net.
func (s *site) eavesdropper() *site {
	copied := s.net.database("copy of "+s.name, "")
	s.net.must(os.WriteFile(copied.path, s.file(), 0o600))
	copied.open()
	s.net.sites = s.net.sites[:len(s.net.sites)-1]
	return copied
}

func (s *site) verdictOn(m *sysremote.Message) error {
	verdicts, err := s.Receive(s.net.Context(), [][]byte{m.Data})
	s.net.must(err)
	return verdicts[0]
}

// outwait has the sites probe for what was lost last.
func (n *net) outwait() {
	for range 4 {
		n.Sleep(25 * time.Hour)
		n.settle()
	}
}

func TestNewKeyWhateverIsLostOrLate(t *testing.T) {
	for lost := range 1 << 5 {
		t.Run(fmt.Sprintf("%05b", lost), func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(plainTable)
			thief := shop.eavesdropper()
			hq.admin("ALTER REMOTE shop NEW KEY")
			late := map[*site][]*sysremote.Message{}
			for i := range 5 {
				from, to := n.sites[i%2], n.sites[1-i%2]
				from.write(fmt.Sprintf("INSERT INTO t VALUES(%d, 'x')", i))
				n.Sleep(time.Second)
				from.run()
				if lost>>i&1 != 0 {
					late[to] = append(late[to], to.take()...)
				}
				for _, m := range n.inboxes["shop"] {
					_ = thief.verdictOn(m) // It follows for as long as it can.
				}
				thief.apply()
			}
			n.outwait()
			n.equal(hq.status("shop").Advice+shop.status("hq").Advice, "")
			hq.apply(late[hq]...)
			shop.apply(late[shop]...)
			hq.write("INSERT INTO t VALUES(5, 'secret')")
			hq.send()
			n.refused(thief.verdictOn(n.inboxes["shop"][0]), "not sealed with the key")
			n.everywhere("t", "0 x; 1 x; 2 x; 3 x; 4 x; 5 secret")

			thief.write("DELETE FROM t; INSERT INTO t VALUES(6, 'forged')")
			thief.send()
			n.refused(hq.verdictOn(hq.take()[0]), "NEW KEY has replaced")
		})
	}
}

func TestNewKeyIsAskedForAgainAtAnyStep(t *testing.T) {
	for steps := range 5 {
		t.Run(fmt.Sprint(steps), func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(plainTable)
			hq.admin("ALTER REMOTE shop NEW KEY")
			for i := range steps {
				n.sites[i%2].run()
			}
			thief := shop.eavesdropper()
			hq.admin("ALTER REMOTE shop NEW KEY")
			n.equal(strings.Contains(hq.status("shop").Advice, "new key"), true)
			n.settle()
			hq.write("INSERT INTO t VALUES(1, 'secret')")
			hq.send()
			n.refused(thief.verdictOn(n.inboxes["shop"][0]), "not sealed with the key")
			n.everywhere("t", "1 secret")
			n.equal(hq.status("shop").Advice, "")
		})
	}
}

func TestNewKeyOnPostgres(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(plainTable)
	code := shop.status("hq").ConfirmCode
	hq.admin("ALTER REMOTE shop NEW KEY")
	shop.write("INSERT INTO t VALUES(1, 'a')")
	n.agree(shop, "t")
	n.equal(hq.status("shop").Advice, "")
	n.refused(hq.ConfirmByCode(n.Context(), "shop", code), "not a present code")
	n.must(hq.ConfirmByCode(n.Context(), "shop", shop.status("hq").ConfirmCode))
}

func TestRestoreFromBeforeANewKey(t *testing.T) {
	for _, restored := range []int{0, 1} {
		t.Run(fmt.Sprint(restored), func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(plainTable)
			backup := n.sites[restored].file()
			hq.admin("ALTER REMOTE shop NEW KEY")
			n.settle()
			n.sites[restored].restore(backup)
			n.Sleep(time.Second)
			hq.write("INSERT INTO t VALUES(1, 'hq')")
			shop.write("INSERT INTO t VALUES(2, 'shop')")
			hq.send()
			shop.send()
			n.refused(hq.verdictOn(hq.take()[0]), "restored")
			n.refused(shop.verdictOn(shop.take()[0]), "restored")
			n.must(shop.Close())
			hq.extractInto(shop, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
			n.everywhere("t", "1 hq; 2 shop")
		})
	}
}

func TestNewKeyNeedsAnAnswer(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(plainTable, "GRANT REMOTE TO shop ONE WAY KEEP 3 DAYS; GRANT REMOTE TO van")
	for remote, want := range map[string]string{"shop": "is ONE WAY", "van": "that has a database"} {
		_, err := hq.Exec(n.Context(), "ALTER REMOTE "+remote+" NEW KEY")
		n.refused(err, want)
	}
}

func TestPromotionAtAnyStepOfANewKey(t *testing.T) {
	for steps := range 10 {
		t.Run(fmt.Sprint(steps), func(t *testing.T) {
			n := newNet(t)
			hq, depot, north, _ := n.fleet("")
			hq.admin("ALTER REMOTE north, depot NEW KEY")
			for i := range steps {
				[]*site{hq, depot, north}[i%3].run()
			}
			n.lose(hq)
			north.ringUp("sold")
			depot.promote()
			n.sold(depot, "sold")
			n.equal(depot.status("north").Advice, "")
		})
	}
}

func TestPromotionOfAStandbyThatMissedTwoKeys(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	n.lose(depot)
	for range 2 {
		hq.admin("ALTER REMOTE north NEW KEY")
		n.settle()
	}
	n.lose(hq)
	n.sites = append(n.sites, depot)
	north.ringUp("sold")
	depot.promote()
	n.sold(depot, "sold")
}

func TestOldKeyPromotesNobody(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	thief := depot.eavesdropper()
	hq.admin("ALTER REMOTE north NEW KEY")
	n.settle()
	thief.promote()
	thief.send()
	n.contains(north.runRefusing(), "not a peer")
	n.equal(north.consolidated(), "hq")
}
