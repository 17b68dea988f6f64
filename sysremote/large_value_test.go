package sysremote_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/sysremote/internal/message"
)

const documents = "CREATE TABLE doc(id int PRIMARY KEY, flag int, v text CHECK (v NOT LIKE '%refused%' OR flag = 0));"

// longText returns 40,000 letters that compress to about 25,000 bytes.
func longText(seed uint64) string {
	pick, text := rand.New(rand.NewPCG(seed, 1)), make([]byte, 40_000)
	for i := range text {
		text[i] = byte('A' + pick.IntN(26))
	}
	return string(text)
}

func (s *site) addDocument(id int) {
	s.net.Helper()
	s.write(fmt.Sprintf("INSERT INTO doc VALUES(%d, 0, '%s')", id, longText(uint64(id))))
}

// annotate puts a word at two places of each document.
func (s *site) annotate(word string) {
	s.net.Helper()
	s.write(fmt.Sprintf("UPDATE doc SET v = substr(v, 1, 9000) || '[%s]' || substr(v, 9001) || '[%[1]s]'", word))
}

// annotated returns what annotate makes of the first document.
func annotated(words ...string) string {
	text := longText(1)
	for _, word := range words {
		text = text[:9000] + "[" + word + "]" + text[9000:] + "[" + word + "]"
	}
	return text
}

// carry runs the agents until they are silent, and returns the bytes of all messages.
func (n *net) carry() (bytes int) {
	n.Helper()
	for round, silent := 0, false; !silent; round++ {
		if silent = true; round == 20 {
			n.Fatal("the agents do not fall silent")
		}
		for _, s := range n.sites {
			for _, m := range n.inboxes[s.address()] {
				bytes += len(m.Data)
			}
			silent = s.run() == 0 && silent
		}
	}
	return bytes
}

// holdDocuments requires that all sites have these texts, and keep no value for edits any more.
func (n *net) holdDocuments(texts ...string) {
	n.Helper()
	n.settle()
	for _, s := range n.sites {
		if got := s.query("SELECT CAST(v AS text) FROM doc ORDER BY id"); got != strings.Join(texts, "; ") {
			n.Fatalf("%s has other texts, with the words %q", s.name, wordsIn(got))
		}
		n.must(s.stopped())
		for _, table := range []string{"sysremotevalue", "sysremotevalueuse"} {
			n.equal(s.query("SELECT count(*) FROM "+s.controlTable(table)), 0)
		}
	}
}

func (s *site) controlTable(name string) string {
	if strings.HasPrefix(s.path, "postgres") {
		return "sysremote." + name
	}
	return name
}

// wordsIn leaves out the letters of [longText].
func wordsIn(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return -1
		}
		return r
	}, text)
}

func (s *site) keeps(text string) {
	s.net.Helper()
	if lost := s.lost(); !strings.Contains(lost, text) {
		s.net.Fatalf("the exceptions at %s lack a whole value: %s", s.name, wordsIn(lost))
	}
}

func (s *site) waitsForValue() bool {
	return s.query("SELECT count(*) FROM sysremoteuser WHERE wait_reason LIKE '%large value%'") != "0"
}

// forgetBase has a site lose a value that it keeps for edits.
func (s *site) forgetBase(text string) {
	s.write(fmt.Sprintf("DELETE FROM sysremotevalue WHERE hash = x'%x'", sha256.Sum256([]byte(text))))
}

func TestSmallChangesToALargeValueTakeFewBytes(t *testing.T) {
	engines := map[string]func(n *net, name, schema string) *site{"sqlite": (*net).database, "postgres": (*net).postgres}
	for _, way := range [][2]string{{"sqlite", "sqlite"}, {"postgres", "sqlite"}, {"sqlite", "postgres"}} {
		t.Run(way[0]+" to "+way[1], func(t *testing.T) {
			n := newNet(t)
			hq := engines[way[0]](n, "hq", documents).top()
			shop := hq.extractInto(engines[way[1]](n, "shop", ""), sysremote.Extraction{}).reopen(nil)
			hq.extract("other")
			for _, writer := range []*site{hq, shop} {
				writer.addDocument(1)
				writer.annotate("unsent")
				whole := n.carry()
				for _, write := range []func(){
					func() { writer.annotate("one") },
					func() { writer.annotate("two"); writer.annotate("three") },
					func() { writer.write("UPDATE doc SET id = 2") },
				} {
					write()
					if bytes := n.carry(); bytes > whole/12 {
						t.Fatalf("a change at %s took %d bytes, and the insert %d", writer.name, bytes, whole)
					}
				}
				n.holdDocuments(annotated("unsent", "one", "two", "three"))
				writer.write("DELETE FROM doc")
				if bytes := n.carry(); bytes > whole/12 {
					t.Fatalf("the delete at %s took %d bytes, and the insert %d", writer.name, bytes, whole)
				}
				n.holdDocuments()
			}
			n.equal(hq.lost(), "")
		})
	}
}

func (n *net) documentPair(statements ...string) (hq, shop *site) {
	hq, shop = n.pair(documents, statements...)
	hq.addDocument(1)
	n.settle()
	return hq, shop
}

func TestCrossingEditsAreDecidedAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		rule, atHQ string
		ends       []string
		kept       string
	}{
		"remote wins":  {"REMOTE", "UPDATE doc SET v = v || '[hq]'", []string{annotated("one", "two")}, longText(1) + "[hq]"},
		"remote loses": {"CONSOLIDATED", "UPDATE doc SET v = 'short'", []string{"short"}, annotated("one", "two")},
		"deleted":      {"REMOTE", "DELETE FROM doc", nil, annotated("one", "two")},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.documentPair("RESOLVE UPDATE OF v ON doc BY " + c.rule)
			hq.write(c.atHQ)
			hq.send()
			for _, word := range []string{"one", "two"} {
				shop.annotate(word)
				shop.send()
				n.equal(hq.receive().Changes, 1)
			}
			hq.keeps(c.kept)
			shop.run()
			n.equal(shop.waitsForValue(), false)
			n.holdDocuments(c.ends...)
		})
	}
}

func TestEditOfAHeldValueIsKeptWhole(t *testing.T) {
	n := newNet(t)
	hq, shop := n.documentPair()
	hq.write("UPDATE doc SET flag = 1")
	for _, word := range []string{"refused", "again"} {
		shop.annotate(word)
		shop.send()
		n.equal(hq.receive().Held, 1)
	}
	hq.keeps(annotated("refused", "again"))
	n.holdDocuments(longText(1))
}

func TestMissingBasesAreFetched(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(documents)
	hq.addDocument(1)
	hq.addDocument(2)
	n.settle()
	// Each site replaces one document and edits the other, so each waits for the other.
	for id, s := range []*site{hq, shop} {
		s.write(fmt.Sprintf("INSERT INTO doc VALUES(%d, 0, 'before')", id+3))
		s.send()
		s.write(fmt.Sprintf("UPDATE doc SET v = '%s' WHERE id = %d; UPDATE doc SET v = v || ' edited' WHERE id = %d", s.name, id+1, 2-id))
		s.send()
		s.forgetBase(longText(uint64(id + 1)))
	}
	for _, s := range n.sites {
		n.equal(s.receive().Changes, 1)
		n.equal(s.waitsForValue(), true)
		s.receive()
		s.send()
	}
	clear(n.inboxes) // The requests are lost, and sent again.
	n.holdDocuments(longText(1)+" edited", "shop", "before", "before")
	hq.keeps(longText(2) + " edited")
	hq.keeps("'hq'")
}

func TestBaseIsFetchedForAnotherChannel(t *testing.T) {
	for name, senderHasIt := range map[string]bool{"the sender has it": true, "neither has it": false} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.documentPair("CREATE CHANNEL bulk (TABLE doc)")
			hq.write("UPDATE doc SET v = 'short'")
			hq.send()
			hq.forgetBase(longText(1))
			shop.annotate("edited")
			shop.send()
			hq.run()
			n.equal(hq.query("SELECT v FROM doc"), "short")
			if !senderHasIt {
				shop.forgetBase(longText(1))
			}
			shop.run()
			if hq.receive(); !senderHasIt {
				n.refused(hq.stopped(), "neither site has")
				return
			}
			n.equal(hq.query("SELECT length(v) FROM doc"), len(annotated("edited")))
			n.holdDocuments(annotated("edited"))
		})
	}
}

func TestRestoredSenderEndsTheWaitForABase(t *testing.T) {
	n := newNet(t)
	hq, shop := n.documentPair()
	backup := shop.file()
	hq.write("UPDATE doc SET v = 'short'")
	hq.send()
	hq.forgetBase(longText(1))
	shop.annotate("lost")
	shop.write("INSERT INTO doc VALUES(2, 0, 'behind it')")
	shop.send()
	hq.run()
	n.equal(hq.waitsForValue(), true)
	shop.restore(backup)
	n.settle()
	n.refused(shop.stopped(), "restored")
	shop.recover("hq")
	n.holdDocuments("short", "behind it")
	n.contains(hq.exceptions()[0].Reason, "an edit of a value that neither site has")
}

func TestEditsOutliveARestoreAbove(t *testing.T) {
	n := newNet(t)
	hq, shop := n.documentPair()
	backup := hq.file()
	hq.annotate("forgotten")
	n.settle()
	hq.restore(backup)
	shop.annotate("unsettled")
	n.settle()
	hq.recover("shop")
	n.holdDocuments(annotated("forgotten", "unsettled"))
}

func TestRespeltDocumentIsRestatedAsAnEdit(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE TABLE doc(id int PRIMARY KEY, v jsonb)").top()
	shop := hq.extract("shop")
	hq.write(`INSERT INTO doc VALUES(1, '{"n": 0, "text": "` + longText(1) + `"}')`)
	whole := n.carry()
	for i := 1; i <= 2; i++ {
		shop.write(fmt.Sprintf("UPDATE doc SET v = json_set(v, '$.n', %d)", i))
		if bytes := n.carry(); bytes > whole/10 {
			t.Fatalf("the edit took %d bytes, and the insert %d", bytes, whole)
		}
	}
	n.holdDocuments(`{"n": 2, "text": "` + longText(1) + `"}`)
}

func TestFirstReleaseIsSentWholeValues(t *testing.T) {
	n := newNet(t)
	hq, shop := n.documentPair()
	for _, way := range [][2]*site{{hq, shop}, {shop, hq}} {
		writer, old := way[0], way[1]
		n.Sleep(time.Minute)
		n.must(old.Confirm(n.Context(), writer.name))
		old.send()
		writer.apply(writer.resealed(old.name, func(m *message.Message) { m.Upgraded = false })...)
		writer.annotate("one")
		if bytes := n.carry(); bytes < 20_000 {
			t.Fatalf("%s was sent only %d bytes", old.name, bytes)
		}
	}
}
