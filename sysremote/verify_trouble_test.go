package sysremote_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/verify/protocol"
)

// A pausing clock ends a turn whenever a scan reports progress, and calls pause when the agent sleeps.
type pausing struct {
	*net
	pause func()
}

func (c pausing) Sleep(d time.Duration) {
	c.net.Sleep(d)
	c.pause()
}

func (s *site) pausing(pause func()) {
	n := s.net
	n.must(s.Close())
	// The agent pauses only for an application that has the file open.
	file, err := os.Open(s.path)
	n.must(err)
	n.Cleanup(func() { file.Close() })
	opened, err := sysremote.Open(s.path, sysremote.Options{Clock: pausing{n, pause}, Progress: func(p sysremote.Progress) {
		if strings.HasPrefix(p.Task, "Comparing") {
			n.Sleep(time.Second)
		}
	}})
	n.must(err)
	n.Cleanup(func() { opened.Close() })
	s.Site = opened
}

func TestScansTakeTurnsWithTheApplication(t *testing.T) {
	for name, table := range map[string]string{
		"rowid":         "t(a, b, v)",
		"without rowid": "t(a, b TEXT, v, PRIMARY KEY(b COLLATE NOCASE DESC, a)) WITHOUT ROWID",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE other(v); CREATE TABLE " + table + ";" +
				series(2000) + "INSERT INTO t SELECT i, substr('aBcD', 1 + i % 4, 1), zeroblob(500) FROM n")
			pauses := 0
			shop.pausing(func() {
				// The application has no busy timeout, so this fails unless the agent has let go.
				shop.write("INSERT INTO other VALUES(1)")
				if pauses++; pauses == 2 {
					shop.write("VACUUM")
				}
			})
			trips, _ := cost(hq, shop, sysremote.VerifyOptions{Tables: []string{"t"}}, nil)
			hq.found("shop", agreed)
			n.equal(trips, 1) // No row was skipped, or passed twice.
			n.equal(pauses > 5, true)
		})
	}
}

func TestTableThatCannotBeReadFailsItsVerificationAlone(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows + "CREATE TABLE bad(v); INSERT INTO bad VALUES('on this page')")
	n.settle()
	file := shop.file()
	clear(file[bytes.Index(file, []byte("on this page"))/4096*4096:][:100])
	shop.restore(file)
	hq.write("DELETE FROM t WHERE id > 1")
	hq.verified("shop", compareOnly, agreed, "Table bad could not be compared with shop: it cannot be read there", "malformed")
	n.equal(hq.status("shop").Verification.Tables, 1)
	shop.has("t", "1 1 0")
}

func TestFaultyStepsDoNotStopReplication(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows)
	question := protocol.NewBegin(1, 1).Encode()
	for _, step := range [][]byte{{}, []byte("nonsense"), bytes.Repeat([]byte{0xff}, 1<<20), question} {
		hq.startVerify("shop", withRepair)
		n.must(shop.LogStep(n.Context(), "hq", step))
		n.settle()
		hq.found("shop", agreed, "its answer was malformed")
	}

	// A report that nobody has asked for is ignored, and so is nonsense from above.
	hq.verified("shop", withRepair, agreed)
	report := &protocol.Step{Kind: protocol.Report, Table: 1, Columns: []protocol.Column{{ID: 1, Key: true}}, Differing: []protocol.RowState{{Row: change.Row{change.Int(1)}}}}
	n.must(shop.LogStep(n.Context(), "hq", report.Encode()))
	n.must(hq.LogStep(n.Context(), "shop", []byte("nonsense")))
	shop.write("DELETE FROM t WHERE id > 1")
	n.everywhere("t", "1 1 0")
	n.equal(hq.outcome("shop"), "0 differ, 0 repaired")
	n.equal(strings.Contains(shop.log.String(), "malformed or too large"), true)
}

func TestRecoveryEndsAVerificationThatIsUnderWay(t *testing.T) {
	for restored, name := range []string{"hq", "shop"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(fiveRows)
			s, peer := n.sites[restored], n.sites[1-restored]
			hq.startVerify("shop", withRepair)
			backup := s.file()
			s.write("INSERT INTO t VALUES(6, 6, 0)")
			trip(hq, shop)
			hq.send()
			shop.receive()
			s.restore(backup)
			hq.startVerify("shop", withRepair)
			s.recover(peer.name)
			n.settle()
			n.equal(hq.status("shop").Verification == nil, true)
			hq.verified("shop", compareOnly, agreed)
			n.equal(hq.status("shop").Verification.Rows, 6)
		})
	}
}
