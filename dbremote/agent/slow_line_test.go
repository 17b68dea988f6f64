package agent_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// A shortLine is a real folder whose transfers break off after so many bytes.
type shortLine struct {
	transport.Link
	most int64
	cuts *int
}

func overShortLine(most int64) (options agent.Options, cuts *int) {
	cuts = new(int)
	return over(agent.Link{Open: func(s transport.Settings) (transport.Link, error) {
		folder, err := transport.Open(s)
		return shortLine{folder, most, cuts}, err
	}}), cuts
}

func (l shortLine) cut() error {
	*l.cuts++
	return &transport.Error{Kind: transport.Unreachable, Cause: "the connection was lost", InterruptedAfter: l.most}
}

func (l shortLine) Put(ctx context.Context, address, name string, data []byte) error {
	if int64(len(data)) > l.most {
		return l.cut()
	}
	return l.Link.Put(ctx, address, name, data)
}

func (l shortLine) Get(ctx context.Context, address string, item transport.Item) (io.ReadCloser, error) {
	if item.Size > l.most {
		return nil, l.cut()
	}
	return l.Link.Get(ctx, address, item)
}

func wantTemporary(t *testing.T, s *site, options agent.Options) {
	t.Helper()
	_, err := s.agent(options).Run(t.Context())
	if failure, ok := errors.AsType[*transport.Error](err); !ok || !failure.Temporary() {
		t.Fatalf("got %v", err)
	}
}

func TestSendersSlowLineMakesItsMessagesSmaller(t *testing.T) {
	hq, shop, _ := pair(t)
	slow, cuts := overShortLine(100_000)
	for rows := 1; rows <= 2; rows++ {
		hq.write("INSERT INTO t(v) VALUES(randomblob(1500000))")
		hq.run(slow)
		if shop.run(agent.Options{}); shop.rows() != rows || *cuts != 2 {
			t.Fatalf("%d rows after %d cuts", shop.rows(), *cuts)
		}
	}
	hq.write("UPDATE sysremoteuser SET time_limited = '2020-01-01T00:00:00Z'; INSERT INTO t(v) VALUES(randomblob(500000))")
	if sent := hq.run(agent.Options{}).Sent; sent != 1 {
		t.Errorf("years later, %d messages", sent)
	}
}

func TestLineThatCarriesNothingEndsTheRun(t *testing.T) {
	hq, _, _ := pair(t)
	hq.write("INSERT INTO t(v) VALUES(randomblob(1500000))")
	dead, cuts := overShortLine(1000)
	if wantTemporary(t, hq, dead); *cuts > 6 {
		t.Errorf("%d tries", *cuts)
	}
}

func TestRecipientsSlowLineMakesTheSendersMessagesSmaller(t *testing.T) {
	for _, downwards := range []bool{true, false} {
		from, to, drop := pair(t)
		if !downwards {
			from, to = to, from
		}
		from.write("INSERT INTO t(v) VALUES(randomblob(3400000))")
		from.run(agent.Options{})
		slow, cuts := overShortLine(200_000)
		wantTemporary(t, to, slow)
		to.run(slow)
		from.run(agent.Options{})
		to.run(slow)
		from.run(agent.Options{})
		if left := files(drop, "shop") + files(drop, "hq"); to.rows() != 1 || *cuts != 2 || left != 0 {
			t.Errorf("%d rows after %d cuts, and %d messages are left", to.rows(), *cuts, left)
		}
	}
}

func TestOneTransferThatBreaksOffCostsNoResend(t *testing.T) {
	hq, shop, _ := pair(t)
	for rows := 1; rows <= 2; rows++ {
		hq.write("INSERT INTO t(v) VALUES(randomblob(1300000))")
		hq.run(agent.Options{})
		slow, _ := overShortLine(200_000)
		wantTemporary(t, shop, slow)
		shop.run(agent.Options{})
		if requests := shop.number("SELECT rereceive_count FROM sysremoteuser"); shop.rows() != rows || requests != 0 {
			t.Fatalf("%d rows after %d requests", shop.rows(), requests)
		}
	}
}

func TestSlowLineOfASiteThatCannotAskNeedsAPerson(t *testing.T) {
	hq, _, drop := pair(t)
	_, err := hq.Exec(t.Context(), "GRANT REMOTE TO ship ONE WAY KEEP 30 DAYS; CREATE SUBSCRIPTION TO everything FOR ship")
	must(t, err)
	ship := hq.extract("ship", "")
	hq.write("INSERT INTO t(v) VALUES(randomblob(500000))")
	hq.run(agent.Options{})
	slow, _ := overShortLine(200_000)
	wantTemporary(t, ship, slow)
	_, err = ship.agent(slow).Run(t.Context())
	if _, ofLink := errors.AsType[*transport.Error](err); err == nil || ofLink || !strings.Contains(err.Error(), "run at hq: dbremote resend ship") {
		t.Fatalf("got %v", err)
	}
	must(t, hq.Resend(t.Context(), "ship", sysremote.Resending{}))
	hq.run(agent.Options{Limit: 100_000})
	_, _ = ship.agent(slow).Run(t.Context()) // It still meets the large message first.
	if ship.run(slow); ship.rows() != 1 || files(drop, "ship") != 0 {
		t.Errorf("%d rows, and %d messages are left", ship.rows(), files(drop, "ship"))
	}
}

func TestMessageThatIsStillBeingCopiedIsReadWhenWhole(t *testing.T) {
	hq, shop, drop := pair(t)
	hq.write("INSERT INTO t VALUES(1, randomblob(300000))")
	hq.run(agent.Options{})
	found, _ := filepath.Glob(filepath.Join(drop, "shop", "*"))
	whole, err := os.ReadFile(found[0])
	must(t, err)
	padded := func(n int) []byte { return append(whole[:n:n], make([]byte, len(whole)-n)...) }
	for _, part := range [][]byte{nil, whole[:3], whole[:20], whole[:100_000], padded(0), padded(4096), whole} {
		if files(drop, "shop") != 1 || shop.rows() != 0 {
			t.Fatalf("%d files and %d rows", files(drop, "shop"), shop.rows())
		}
		must(t, os.WriteFile(found[0], part, 0o600))
		shop.run(agent.Options{})
	}
	if shop.rows() != 1 || shop.log.count("level=WARN") != 0 {
		t.Fatalf("%d rows, and this log:\n%s", shop.rows(), &shop.log.text)
	}

	old := time.Now().Add(-2 * time.Hour)
	must(t, errors.Join(os.WriteFile(found[0], whole[:100_000], 0o600), os.Chtimes(found[0], old, old)))
	if shop.run(agent.Options{}); shop.log.count("was set aside") != 1 {
		t.Errorf("an abandoned copy gave this log:\n%s", &shop.log.text)
	}
}
