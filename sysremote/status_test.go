package sysremote_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

func (s *site) overview(maxAge time.Duration) *sysremote.Status {
	status, err := s.Status()
	s.net.must(err)
	status.MarkOverdue(maxAge)
	return status
}

// states returns the rows as in "shop/main ok".
func states(status *sysremote.Status) string {
	var rows []string
	for _, p := range status.Peers {
		rows = append(rows, fmt.Sprintf("%s/%s %s", p.Name, p.Channel, p.State))
	}
	return strings.Join(rows, "; ")
}

// problems returns a line for each, as in "held shop: 1 change ...".
func problems(status *sysremote.Status) string {
	var lines []string
	for _, p := range status.Problems {
		lines = append(lines, fmt.Sprintf("%s %s: %s", p.Kind, p.Peer, p.Message))
	}
	return strings.Join(lines, "\n")
}

func TestStatusPutsTheWorstFirst(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(id int PRIMARY KEY, v text UNIQUE)", sysremote.Setup{})
	fine, late, clashing := hq.extract("a-fine"), hq.extract("b-late"), hq.extract("d-clashing")
	hq.extract("c-lost")
	hq.admin("GRANT REMOTE TO a_new")
	hq.write("INSERT INTO t VALUES(1, 'taken')")
	clashing.write("INSERT INTO t VALUES(2, 'taken')")
	hq.run()
	late.run()
	clashing.run()
	n.Sleep(time.Hour)
	hq.write("INSERT INTO t VALUES(3, 'later')")
	hq.run()
	fine.run()
	clashing.run()
	hq.run()
	n.Sleep(time.Hour)

	n.equal(states(hq.overview(3*time.Hour)), "d-clashing/main held; a_new/main not_extracted; c-lost/main ok; b-late/main ok; a-fine/main ok")
	status := hq.overview(time.Minute)
	n.equal(states(status), "d-clashing/main held; c-lost/main overdue; b-late/main overdue; a_new/main not_extracted; a-fine/main ok")
	const check = "Check that its agent runs and reaches the link. To try this end of the link, run: dbremote link test"
	n.equal(problems(status), "held d-clashing: 1 change from d-clashing could not be applied. To see why, and to retry or discard, run: dbremote exceptions\n"+
		"overdue c-lost: c-lost is overdue: a change has been unconfirmed for 2 hours. "+check+"\n"+
		"overdue b-late: b-late is overdue: a change has been unconfirmed for 1 hour. "+check)
	n.equal([]any{status.Log.KeptFor, status.Time.Sub(*status.Log.Oldest), hq.status("c-lost").Unconfirmed}, "[c-lost 2h0m0s 2]")
	n.equal(status.Log.Bytes, hq.query("SELECT sum(length(block)) FROM sysremotelog"))
	n.equal(status.Log.KeptBytes, status.Log.Bytes)

	hq.admin(`REVOKE REMOTE FROM "c-lost"`)
	after := hq.overview(time.Minute).Log
	n.equal([]any{after.KeptFor, after.Bytes < status.Log.Bytes}, "[b-late true]")
}

func TestStatusSplitsTheLatency(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	n.equal(shop.status("hq").Latency, "<nil>")
	hq.write(series(30) + "INSERT INTO t SELECT i, '' FROM n")
	logged := n.now
	hq.sendWith(sysremote.SendOptions{}, 0)
	n.Sleep(2 * time.Second)
	hq.send()
	n.Sleep(time.Minute)
	_, err := shop.Receive(n.Context(), dataOf(shop.take()))
	n.must(err)
	n.equal(shop.status("hq").State, "ok") // What is stored is no gap.
	n.Sleep(500 * time.Millisecond)
	shop.run()
	row := shop.status("hq")
	n.equal([]any{*row.Latency, row.Received, hq.status("shop").Sent, *row.TimeCommitted}, []any{"{62.5 2 60 0.5} {30 1} {30 1}", logged})
}

func TestStatusSaysWhichChannelIsWaitedFor(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable+"CREATE TABLE photo(id int PRIMARY KEY)", "CREATE CHANNEL bulk (TABLE photo)", "CREATE MCG NAME g (CHANNEL main, CHANNEL bulk)")
	hq.write("BEGIN; INSERT INTO t VALUES(1, ''); INSERT INTO photo VALUES(1); COMMIT")
	n.settle()
	point, logged := shop.status("hq").LogReceived, n.now
	n.Sleep(time.Minute)
	hq.write("BEGIN; INSERT INTO t VALUES(2, ''); INSERT INTO photo VALUES(2); COMMIT")
	hq.send()
	for _, m := range shop.take() {
		if e, _ := sysremote.Inspect(m.Data); e.Channel == sysremote.MainChannel {
			shop.apply(m)
		}
	}
	n.Sleep(time.Hour)
	late := hq.overview(time.Minute)
	n.equal([]any{states(late), len(late.Problems)}, "[shop/main overdue; shop/bulk overdue 1]")
	status := shop.overview(2 * time.Hour)
	g := status.Groups[0]
	n.equal([]any{status.Peers[0].State, status.Peers[0].Wait.Channel, status.Peers[1].Channel, len(status.Problems)}, "[waiting bulk bulk 0]")
	n.equal([]any{g.CommonPoint, *g.CommonTime, g.WaitingFor}, []any{point, logged, "bulk"})
	n.refused(fmt.Errorf("%v", shop.overview(time.Minute).Problems), "hq is overdue: its changes have waited for 1 hour, because")

	hq.admin("DROP MCG g; DROP CHANNEL bulk")
	n.settle()
	n.equal(states(shop.overview(time.Minute)), "hq/main ok")
}

func (s *site) history() []sysremote.Sample {
	histories, err := s.Histories()
	s.net.must(err)
	s.net.equal(len(histories), 1)
	return histories[0].Samples
}

func TestHistoryFollowsTheBacklog(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	for _, rows := range []string{"(1, ''), (2, '')", "(3, '')"} {
		hq.write("INSERT INTO t VALUES" + rows)
		hq.run()
		n.Sleep(time.Minute)
	}
	n.settle()
	var backlogs []int64
	for _, sample := range hq.history() {
		backlogs = append(backlogs, sample.Backlog)
	}
	n.equal(backlogs, "[2 3 0]")
	n.equal(shop.history(), []sysremote.Sample{{Time: n.now, Latency: time.Minute}})

	before := hq.file()
	n.Sleep(time.Hour)
	hq.run()
	hq.overview(time.Minute)
	n.equal(bytes.Equal(hq.file(), before), true)
}

func TestStatusAndHistoryOnPostgres(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(plainTable)
	hq.write("INSERT INTO t VALUES(1, 'a'), (2, 'b')")
	hq.send()
	status := hq.overview(time.Hour)
	n.equal([]any{status.Log.KeptFor, status.Log.Bytes == status.Log.KeptBytes, status.Peers[0].Unconfirmed, hq.history()[0].Backlog}, "[shop true 2 2]")
	n.Sleep(time.Second)
	n.settle()
	n.equal([]any{hq.overview(time.Hour).Log.Bytes, hq.history()[1].Backlog, shop.history()[0].Latency}, "[0 0 1s]")
}

func TestADifferenceIsAProblem(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	shop.write("INSERT INTO t VALUES(1, 'unseen'); DELETE FROM sysremotecapture; DELETE FROM sysremotedigest")
	for _, repair := range []bool{false, true} {
		_, err := hq.Verify(n.Context(), "shop", sysremote.VerifyOptions{Repair: repair})
		n.must(err)
		n.settle()
		status := hq.overview(time.Hour)
		n.equal([]any{states(status), len(status.Problems)}, map[bool]string{false: "[shop/main differs 1]", true: "[shop/main ok 0]"}[repair])
	}
}
