package agent_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

var (
	errAway   = &transport.Error{Kind: transport.Unreachable, Cause: "it is away"}
	errDenied = &transport.Error{Kind: transport.Refused, Cause: "permission is denied"}
)

func over(links ...agent.Link) agent.Options { return agent.Options{Links: links} }

func TestBacklogLargerThanABatchArrivesInOneRun(t *testing.T) {
	hq, shop, drop := pair(t)
	hq.write("INSERT INTO t VALUES(1, randomblob(6000000)), (2, randomblob(4000000))")
	sent, received := hq.run(agent.Options{}), shop.run(agent.Options{})
	if sent.Sent < 10 || received.Received != sent.Sent || shop.rows() != 2 || files(drop, "shop") != 0 {
		t.Errorf("sent %+v, received %+v, and the shop has %d rows", sent, received, shop.rows())
	}
}

func TestHangingLinkHoldsUpNoOther(t *testing.T) {
	for _, hangsIn := range []string{"list", "put"} {
		hq, _, drop := pair(t)
		van := hq.depot()
		hq.write("INSERT INTO t VALUES(1, 1)")
		_, err := hq.agent(over(withFault(van, func(_ context.Context, step, _ string) error {
			for deadline := time.Now().Add(time.Minute); step == hangsIn && files(drop, "shop") == 0; time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) {
					return errors.New("the shop was kept waiting")
				}
			}
			return nil
		}))).Run(t.Context())
		if err != nil || files(van.Settings.URL, "depot") != 1 || files(drop, "shop") != 1 {
			t.Errorf("hanging in %s: %v, with %d and %d messages", hangsIn, err, files(van.Settings.URL, "depot"), files(drop, "shop"))
		}
	}
}

func TestLinkOutOfReachIsTriedOnce(t *testing.T) {
	hq, _, _ := pair(t)
	hq.write("INSERT INTO t VALUES(1, 1)")
	var steps atomic.Int32
	_, err := hq.agent(over(withFault(agent.Link{}, func(context.Context, string, string) error {
		steps.Add(1)
		return errAway
	}))).Run(t.Context())
	if !errors.Is(err, errAway) || steps.Load() != 1 {
		t.Errorf("got %v after %d steps", err, steps.Load())
	}
}

func TestOneInboxThatFailsStopsNoOther(t *testing.T) {
	hq, _, drop := pair(t)
	hq.extract("kiosk", "")
	hq.extract("wharf", "")
	hq.write("INSERT INTO t VALUES(1, 1)")
	options := over(withFault(agent.Link{}, func(_ context.Context, _, address string) error {
		if address == "shop" {
			return errAway
		}
		return nil
	}))
	options.Workers = 1
	if _, err := hq.agent(options).Run(t.Context()); !errors.Is(err, errAway) || files(drop, "kiosk") != 1 || files(drop, "wharf") != 1 {
		t.Errorf("got %v", err)
	}
}

// The next message is made while one is put, and must not be counted as sent if that put fails.
func TestSendingThatBreaksOffNeedsNoResend(t *testing.T) {
	for name, interrupt := range map[string]bool{"the link fails": false, "the agent is stopped": true} {
		hq, shop, _ := pair(t)
		for range 6 {
			hq.write("INSERT INTO t(v) VALUES(randomblob(1500)); INSERT INTO sysremotecommit DEFAULT VALUES")
		}
		ctx, stop := context.WithCancel(t.Context())
		puts := 0
		options := over(withFault(agent.Link{}, func(_ context.Context, step, _ string) error {
			if step == "put" {
				puts++
			}
			if puts < 3 {
				return nil
			}
			if interrupt {
				stop()
			}
			return errAway
		}))
		options.Limit = 2000
		broken, err := hq.agent(options).Run(ctx)
		stop()
		rest := hq.run(agent.Options{Limit: 2000})
		shop.run(agent.Options{})
		if err == nil || broken.Sent != 2 || rest.Sent != 4 || shop.rows() != 6 {
			t.Errorf("%s: %v after %d messages; %d more brought %d rows", name, err, broken.Sent, rest.Sent, shop.rows())
		}
	}
}

func TestWriteProtectedStickIsStillRead(t *testing.T) {
	hq, shop, drop := pair(t)
	hq.write("INSERT INTO t VALUES(1, 1)")
	hq.run(agent.Options{})
	must(t, os.WriteFile(filepath.Join(drop, "shop", "hq.main.0-0000000007-0000000008-0.abc.msg"), []byte("not a message"), 0o600))
	options := over(withFault(agent.Link{}, func(_ context.Context, step, _ string) error {
		if step == "list" || step == "get" {
			return nil
		}
		return errDenied
	}))
	options.NoSend = true
	shop.run(options)
	shop.run(options)
	if shop.rows() != 1 || files(drop, "shop") != 2 || shop.log.count("was passed over") != 2 {
		t.Errorf("%d rows, %d files, and this log:\n%s", shop.rows(), files(drop, "shop"), &shop.log.text)
	}
}

func TestItemThatCannotBeReadFailsNoRun(t *testing.T) {
	for _, kind := range []transport.Kind{transport.Refused, transport.Unreachable} {
		hq, shop, drop := pair(t)
		hq.write("INSERT INTO t VALUES(1, 1)")
		hq.run(agent.Options{})
		must(t, os.WriteFile(filepath.Join(drop, "shop", "hq.main.0-0000000000-0000000000-0.a.msg"), nil, 0o600))
		first := true
		locked := withFault(agent.Link{}, func(_ context.Context, step, _ string) error {
			if step != "get" || !first {
				return nil
			}
			first = false
			return &transport.Error{Kind: kind, Cause: "another program has the file"}
		})
		if shop.run(over(locked)); shop.rows() != 1 || first {
			t.Errorf("kind %d: the message behind the unreadable file was not applied", kind)
		}
	}
}

func TestServeGoesOnBesideALinkThatHangs(t *testing.T) {
	hq, shop, _ := pair(t)
	van := hq.depot()
	hq.serve(over(withFault(van, func(ctx context.Context, _, _ string) error {
		<-ctx.Done()
		return ctx.Err()
	})))
	shop.serve(agent.Options{})
	for i, writer := range []*site{hq, shop, hq} {
		writer.write("INSERT INTO t(v) VALUES(1)")
		until(t, "both have the row", func() bool { return hq.rows() == i+1 && shop.rows() == i+1 })
	}
}

func TestServeReportsAnOutageOnceAndBacksOff(t *testing.T) {
	hq, _, drop := pair(t)
	hq.write("INSERT INTO t VALUES(1, 1)")
	var tries []time.Time
	options := over(withFault(agent.Link{}, func(context.Context, string, string) error {
		if len(tries) < 2 {
			tries = append(tries, time.Now())
			return errAway
		}
		return nil
	}))
	options.ReceiveDelay = 20 * time.Millisecond
	hq.serve(options)
	until(t, "the message is sent", func() bool { return hq.log.count("Sent") > 0 && files(drop, "shop") > 0 })
	if hq.log.count("level=ERROR") != 1 || tries[1].Sub(tries[0]) < time.Second {
		t.Errorf("tried at %v, and logged %d errors", tries, hq.log.count("level=ERROR"))
	}
}

func TestServeRecoversALostLastMessage(t *testing.T) {
	hq, shop, drop := pair(t)
	hq.write("INSERT INTO t VALUES(1, 1)")
	hq.run(agent.Options{})
	must(t, os.RemoveAll(filepath.Join(drop, "shop")))
	quick := agent.Options{ReceiveDelay: 50 * time.Millisecond, SendDelay: 50 * time.Millisecond}
	hq.serve(quick)
	shop.serve(quick)
	until(t, "the row arrives", func() bool { return shop.rows() == 1 })
}

func TestPeerHearsOfItsNewLinkByTheFormerOne(t *testing.T) {
	hq, _, _ := pair(t)
	van := hq.depot()
	_, err := hq.Exec(t.Context(), "ALTER REMOTE depot TYPE ferry")
	must(t, err)
	hq.run(over(van, agent.Link{Name: "ferry", Settings: transport.Settings{URL: t.TempDir()}}))
	if n := files(van.Settings.URL, "depot"); n != 1 {
		t.Errorf("%d messages went by the van", n)
	}
}

func TestLastMessagesAreReadBesideAnotherAgentAndDespiteOtherPeersLinks(t *testing.T) {
	hq, shop, _ := pair(t)
	hq.depot()
	shop.write("INSERT INTO t VALUES(1, 'last')")
	shop.run(agent.Options{})
	release, err := hq.Lock(sysremote.MainChannel)
	must(t, err)
	defer release()
	must(t, hq.agent(agent.Options{}).ReceiveFrom(t.Context(), "shop"))
	if hq.rows() != 1 {
		t.Error("the shop's last row was left on the link")
	}
	if err := hq.agent(agent.Options{}).ReceiveFrom(t.Context(), "depot"); err == nil || !strings.Contains(err.Error(), "not configured") {
		t.Errorf("without the depot's link: %v", err)
	}
}

func TestDatabaseInItsOwnInboxIsNotOpened(t *testing.T) {
	hq, _, drop := pair(t)
	must(t, os.Mkdir(filepath.Join(drop, "hq"), 0o700))
	for _, suffix := range []string{"", "-shm", ".txt"} {
		must(t, os.WriteFile(filepath.Join(drop, "hq", filepath.Base(hq.path)+suffix), nil, 0o600))
	}
	opened := 0
	hq.run(over(withFault(agent.Link{}, func(_ context.Context, step, _ string) error {
		if step == "get" {
			opened++
		}
		return nil
	})))
	if opened != 1 {
		t.Errorf("opened %d files, not just the stranger's", opened)
	}
}

func TestRemoteNeedNotNameItsLinkAsItsConsolidatedSiteDoes(t *testing.T) {
	hq, _, _ := pair(t)
	van := agent.Link{Name: "van", Settings: transport.Settings{URL: t.TempDir()}}
	_, err := hq.Exec(t.Context(), "GRANT REMOTE TO depot TYPE van")
	must(t, err)
	depot := hq.extract("depot", van.Settings.URL)
	depot.write("INSERT INTO t VALUES(1, 'from the depot')")
	_, err = depot.agent(agent.Options{}).Run(t.Context())
	must(t, err)
	_, err = hq.agent(agent.Options{Links: []agent.Link{van}}).Run(t.Context())
	must(t, err)
	if hq.rows() != 1 {
		t.Error("the depot's row did not come by its default link")
	}
}

func TestWorkersGetAConnectionEach(t *testing.T) {
	for name, c := range map[string]struct {
		settings      transport.Settings
		workers, want int64
	}{
		"folder":          {transport.Settings{}, 0, 3},
		"server":          {transport.Settings{URL: "ftp://127.0.0.1/drop"}, 0, 1},
		"server, with -w": {transport.Settings{URL: "ftp://127.0.0.1/drop"}, 2, 2},
		"rate limit":      {transport.Settings{RateLimit: 1 << 20}, 2, 1},
	} {
		hq, _, drop := pair(t)
		hq.extract("kiosk", "")
		hq.extract("wharf", "")
		hq.write("INSERT INTO t VALUES(1, 1)")
		var opened atomic.Int64
		open := func(transport.Settings) (transport.Link, error) {
			opened.Add(1)
			return transport.Open(transport.Settings{URL: drop})
		}
		did := hq.run(agent.Options{Links: []agent.Link{{Settings: c.settings, Open: open}}, Workers: int(c.workers)})
		if did.Sent != 3 || opened.Load() != c.want {
			t.Errorf("%s: %d messages on %d connections", name, did.Sent, opened.Load())
		}
	}
}
