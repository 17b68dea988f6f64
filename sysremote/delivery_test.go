package sysremote_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote"
)

const plain = "CREATE TABLE t(id INTEGER PRIMARY KEY, v);"

var bulky = series(300) + "INSERT INTO t SELECT i, randomblob(100) FROM n"

func TestIdleRunWritesNothing(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(plain)
	hq.write("INSERT INTO t VALUES(1, 'a')")
	n.everywhere("t", "1 a")
	before := hq.file()
	_, err := hq.Apply(t.Context(), sysremote.ApplyOptions{})
	n.must(err)
	if hq.send() != 0 || !bytes.Equal(before, hq.file()) {
		t.Error("a run with nothing to do sent or wrote something")
	}
}

func TestSmallTransactionsAreNeverCutIntoParts(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(strings.Repeat("INSERT INTO t(v) VALUES(randomblob(200)); INSERT INTO sysremotecommit DEFAULT VALUES;", 100))
	hq.sendWith(sysremote.SendOptions{Limit: 3000}, -1)
	messages := shop.take()
	if len(messages) < 7 || slices.ContainsFunc(messages, func(m *sysremote.Message) bool { return m.Header.Part > 0 || len(m.Data) > 3000 }) {
		t.Fatalf("%d messages, some of them parts or too large", len(messages))
	}
	if applied := shop.apply(messages[0]).Changes; applied == 0 || applied == 100 {
		t.Errorf("the first message held %d of 100 transactions", applied)
	}
}

func TestPartsOfTwoSendingsCompleteEachOther(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(bulky)
	small := sysremote.SendOptions{Limit: 5000}
	hq.sendWith(small, -1)
	first := shop.take()
	n.must(hq.Resend(t.Context(), "shop", sysremote.Resending{}))
	hq.sendWith(sysremote.SendOptions{Limit: 6000}, -1)
	n.equal(shop.apply(slices.Concat(first[1:], shop.take()[:1])...).Changes, 0)
	n.must(hq.Resend(t.Context(), "shop", sysremote.Resending{}))
	hq.sendWith(small, 1)
	n.equal(shop.receive().Changes, 300)
}

func TestSendingGoesOnWhereItBrokeOff(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(bulky)
	runs := 0
	for ; hq.status("shop").LogSent == hq.status("shop").ConfirmSent && runs < 20; runs++ {
		hq.sendWith(sysremote.SendOptions{Limit: 5000}, 2)
	}
	n.equal(runs, 4)
	n.equal(shop.receive().Changes, 300)
}

func TestConfirmationThatOvertakesASendingEndsIt(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	for _, row := range []string{"1, 'a'", "2, 'b'"} {
		hq.write("INSERT INTO t VALUES(" + row + ")")
		hq.send()
	}
	shop.run()
	n.must(hq.Resend(t.Context(), "shop", sysremote.Resending{}))
	hq.write("INSERT INTO t VALUES(3, 'c')")
	sendings, err := hq.Outgoing(t.Context(), sysremote.SendOptions{})
	n.must(err)
	hq.receive()
	if m, err := sendings[0].Next(sysremote.DefaultMessage); m != nil || err != nil {
		t.Fatalf("a range whose start is pruned was sent: %v", err)
	}
	n.everywhere("t", "1 a; 2 b; 3 c")
}

func TestUnusableMessagesGetAVerdictEach(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	depot := hq.extract("depot")
	hq.write("INSERT INTO t VALUES(1, 'a')")
	hq.send()
	stale := shop.take()[0].Data
	hq.extractInto(shop, sysremote.Extraction{Replace: true, Existing: sysremote.ReplaceExisting})
	hq.write("INSERT INTO t VALUES(2, 'b')")
	hq.send()
	good := shop.take()[0].Data
	newer := slices.Concat(good[:8], []byte{2, ^byte(2)}, good[10:])

	verdicts, err := shop.Receive(t.Context(), [][]byte{[]byte("Lunch?"), good[:len(good)-1], depot.take()[0].Data, stale, newer, good})
	n.must(err)
	for i, want := range []string{"not a dbremote message", "damaged", "for the site depot", "earlier extraction", "forged"} {
		n.refused(verdicts[i], want)
		bad, _ := errors.AsType[*sysremote.BadMessageError](verdicts[i])
		n.equal(bad != nil && bad.Newer, false)
	}
	n.must(verdicts[5])
	shop.receive()
	shop.has("t", "1 a; 2 b")
}

func TestRestoredSiteMayBeExtractedAgain(t *testing.T) {
	for _, restored := range []int{0, 1} {
		t.Run([]string{"hq", "shop"}[restored], func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(plain)
			s := n.sites[restored]
			backup := s.file()
			s.write("INSERT INTO t VALUES(1, 'sent')")
			n.settle()
			s.restore(backup)
			s.write("INSERT INTO t VALUES(2, 'later')")
			n.settle()
			n.refused(hq.stopped(), "restored")
			n.refused(shop.stopped(), "dbremote recover")
			n.sites[1-restored].has("t", "1 sent")

			hq.extractInto(shop, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
			n.everywhere("t", "1 sent; 2 later")
			n.must(errors.Join(hq.stopped(), shop.stopped()))
		})
	}
}

func TestOneWayLinkKeepsItsLogForSoManyDays(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain, "GRANT REMOTE TO shop ONE WAY KEEP 30 DAYS")
	start := shop.status("hq").LogReceived
	for _, row := range []string{"1, 'a'", "2, 'lost'", "3, 'c'"} {
		hq.write("INSERT INTO t VALUES(" + row + ")")
		hq.send()
	}
	shop.apply(slices.Delete(shop.take(), 1, 2)...)
	n.equal(shop.send()+hq.send()+hq.send(), 0)
	from := shop.status("hq").LogReceived
	if advice := shop.status("hq").Advice; !strings.Contains(advice, "resend shop --from") {
		t.Errorf("the advice is %q", advice)
	}
	n.must(hq.Resend(t.Context(), "shop", sysremote.Resending{From: &from}))
	n.everywhere("t", "1 a; 2 lost; 3 c")

	n.Sleep(31 * 24 * time.Hour)
	hq.send()
	hq.has("sysremotelog", "")
	n.refused(hq.Resend(t.Context(), "shop", sysremote.Resending{From: &start}), "kept only from")
	n.refused(hq.Resend(t.Context(), "shop", sysremote.Resending{From: new(offsets.Offset(1000))}), "only up to")
}

func TestRequestForWhatOneWayHasLetGoStopsThePeer(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain, "GRANT REMOTE TO shop ONE WAY KEEP 1 DAYS")
	hq.write("INSERT INTO t VALUES(1, 'lost')")
	hq.send()
	shop.take()
	n.Sleep(48 * time.Hour)
	hq.send()
	n.must(shop.RequestResend(t.Context(), "hq"))
	n.settle()
	n.refused(hq.stopped(), "has let go")
}

func TestConfirmationCodeCatchesEverySlip(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(bulky)
	hq.send()
	shop.receive()
	code := shop.status("hq").ConfirmCode
	for i := range code {
		if code[i] != '-' && hq.ConfirmByCode(t.Context(), "shop", code[:i]+string('0'+(code[i]-'0'+1)%10)+code[i+1:]) == nil {
			t.Errorf("%s was taken with character %d wrong", code, i)
		}
	}
	n.refused(hq.ConfirmByCode(t.Context(), "shop", hq.status("shop").ConfirmCode), "not a present code")
	n.equal(hq.status("shop").Unconfirmed, 300)
	n.must(hq.ConfirmByCode(t.Context(), "SHOP", strings.ReplaceAll(code, "-", " ")))
	n.equal(hq.status("shop").Unconfirmed, 0)
	hq.has("sysremotelog", "")
}

func TestChangesWaitForTheirSchedule(t *testing.T) {
	for terms, wait := range map[string]time.Duration{"SEND EVERY '03:00:00'": 3 * time.Hour, "SEND AT '11:00:00'": 23 * time.Hour} {
		t.Run(terms, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(plain, "GRANT REMOTE TO shop "+terms)
			n.Sleep(24 * time.Hour)
			hq.write("INSERT INTO t VALUES(1, 'lost once')")
			hq.send()
			shop.take()
			hq.write("INSERT INTO t VALUES(2, 'waits')")
			n.Sleep(wait - time.Minute)
			n.settle()
			shop.has("t", "1 lost once")
			n.Sleep(time.Minute)
			n.everywhere("t", "1 lost once; 2 waits")
		})
	}
}

func TestRemoteHearsOfItsNewAddressAtTheFormerOne(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.admin("ALTER REMOTE shop ADDRESS 'harbour' MAX MESSAGE 4000")
	n.settle()
	n.equal(shop.address(), "harbour")
	shop.write(bulky)
	if shop.send() < 8 {
		t.Error("the remote does not keep to MAX MESSAGE")
	}
	hq.run()
	n.equal(len(n.inboxes["harbour"]), 1)
}

func TestRevokedRemoteIsShutOutAndHoldsNothingBack(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(bulky)
	hq.send()
	hq.admin("REVOKE REMOTE FROM shop; GRANT REMOTE TO shop")
	hq.has("sysremotelog", "")
	shop.write("INSERT INTO t VALUES(0, 'thief')")
	shop.send()
	verdicts, err := hq.Receive(t.Context(), dataOf(hq.take()))
	n.must(err)
	n.refused(verdicts[0], "revoked")
}

func TestExplainShowsChangesAsSQL(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write("INSERT INTO t VALUES(1, 'it''s'); UPDATE t SET v = x'00'; DELETE FROM t")
	hq.send()
	var text strings.Builder
	n.must(shop.Explain(dataOf(shop.take()), &text))
	_, changes, _ := strings.Cut(text.String(), "\n")
	n.equal(changes, `BEGIN;
INSERT INTO "t" ("id", "v") VALUES (1, 'it''s');
UPDATE "t" SET "v" = x'00' WHERE "id" IS 1;
DELETE FROM "t" WHERE "id" IS 1;
COMMIT; -- offset 5
`)
}

func TestMovedRemoteIsFoundThoughItsConfirmationIsLost(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.admin("ALTER REMOTE shop ADDRESS 'harbour'")
	hq.send()
	shop.run()
	hq.take()
	n.settle()
	hq.write("INSERT INTO t VALUES(1, 'a')")
	n.everywhere("t", "1 a")
}
