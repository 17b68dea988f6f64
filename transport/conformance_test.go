package transport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/transport"
)

func TestItemIsPutListedReadAndDeleted(t *testing.T) {
	onEach(t, allKinds, func(t *testing.T, p place) {
		await(t, open(t, p.shop), p.address, 0)
		data := random(5000)
		shop, item := deliver(t, p, data)
		if item.Name != "a.msg" || item.Size < 5000 || !p.is("smtp") && item.Size != 5000 {
			t.Errorf("listed %+v", item)
		}
		wantContent(t, shop, p.address, item, data)
		await(t, shop, p.address, 1) // listing and reading consume nothing
		await(t, shop, p.other, 0)

		must(t, shop.Delete(t.Context(), p.address, item))
		await(t, shop, p.address, 0)
		must(t, shop.Delete(t.Context(), p.address, item))
		must(t, shop.SetAside(t.Context(), p.address, item))
		if _, err := fetch(t, shop, p.address, item); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("reading a deleted item: %v", err)
		}
	})
}

func TestAnyNameAndContentSurvive(t *testing.T) {
	onEach(t, allKinds, func(t *testing.T, p place) {
		sent := map[string][]byte{
			"empty":                  {},
			"hq.main.0-1-2-0.id.msg": []byte("\r\n.\r\nQUIT\r\n\x00\n"),
			"Tromsø 店 (1).msg":       random(4096),
			"-rf %s 100%41 =?a?=":    random(4097),
			strings.Repeat("ø", 127): random(1),
		}
		hq, shop := open(t, p.hq), open(t, p.shop)
		for name, data := range sent {
			must(t, hq.Put(t.Context(), p.address, name, data))
		}
		for _, item := range await(t, shop, p.address, len(sent)) {
			data, ok := sent[item.Name]
			if !ok {
				t.Fatalf("listed %q", item.Name)
			}
			delete(sent, item.Name)
			wantContent(t, shop, p.address, item, data)
			must(t, shop.SetAside(t.Context(), p.address, item))
		}
		await(t, open(t, p.shop), p.address, 0)
	})
}

func TestLargestMessageThatFitsArrives(t *testing.T) {
	onEach(t, allKinds, func(t *testing.T, p place) {
		hq := open(t, p.hq)
		size, err := hq.Fit(t.Context(), 16<<20)
		if queue, ok := hq.(transport.Queue); ok {
			size, err = queue.FitQueue(t.Context(), p.address, 16<<20)
		}
		must(t, err)
		if size < 1e6 && !p.is("nats") && !p.is("amqp") || size < 60_000 || size > 16<<20 {
			t.Fatalf("%d bytes fit", size)
		}
		data := random(size)
		shop, item := deliver(t, p, data)
		wantContent(t, shop, p.address, item, data)

		// Whoever only looks at the start can go on with the link.
		body, err := shop.Get(t.Context(), p.address, item)
		must(t, err)
		_, err = io.ReadFull(body, make([]byte, 10))
		must(t, errors.Join(err, body.Close()))
		must(t, shop.Delete(t.Context(), p.address, item))
		await(t, shop, p.address, 0)
	})
}

func TestMessageAboveTheServersLimit(t *testing.T) {
	onEach(t, []kind{mailKind, natsKind}, func(t *testing.T, p place) {
		hq := open(t, p.hq)
		wantKind(t, hq.Put(t.Context(), p.address, "a.msg", make([]byte, 8<<20)), transport.TooLarge)
		_, err := hq.Fit(t.Context(), 100)
		wantKind(t, err, transport.TooLarge)
		must(t, hq.Put(t.Context(), p.address, "b.msg", nil))
	})
}

func TestPutMayBeRepeated(t *testing.T) {
	onEach(t, allKinds, func(t *testing.T, p place) {
		hq, shop, data := open(t, p.hq), open(t, p.shop), random(100)
		must(t, hq.Put(t.Context(), p.address, "a.msg", data))
		must(t, hq.Put(t.Context(), p.address, "a.msg", data))
		copies := 2
		if p.root != "" || p.is("s3") {
			copies = 1
		}
		for _, item := range await(t, shop, p.address, copies) {
			wantContent(t, shop, p.address, item, data)
		}
	})
}

func TestAddressesAndNamesStayText(t *testing.T) {
	onEach(t, allKinds, func(t *testing.T, p place) {
		hq := open(t, p.hq)
		for _, bad := range []string{"", ".", "..", "../up", `..\up`, "/top", "a\r\nDELE b", "a\nBcc: b", "a\x00", " a", "\xff", strings.Repeat("a", 256)} {
			wantKind(t, hq.Put(t.Context(), bad, "a.msg", nil), transport.WrongAddress)
			wantKind(t, hq.Put(t.Context(), p.address, bad, nil), transport.WrongAddress)
			_, err := hq.List(t.Context(), bad)
			wantKind(t, err, transport.WrongAddress)
		}
	})
}

func TestWildcardsInAnAddressMatchNothing(t *testing.T) {
	onEach(t, []kind{sftpKind, ftpKind, natsKind, s3Kind}, func(t *testing.T, p place) {
		shop, item := deliver(t, p, nil)
		for _, address := range []string{"*", ">", "s*", "shop.x", "a b", "-la"} {
			await(t, shop, address, 0)
			must(t, shop.Put(t.Context(), address, "b.msg", nil))
			await(t, shop, address, 1)
			must(t, shop.Delete(t.Context(), address, item))
		}
		await(t, shop, p.address, 1)
	})
}

func TestLongInboxIsListedWhole(t *testing.T) {
	onEach(t, []kind{folderKind, sftpKind, natsKind, s3Kind, amqpKind}, func(t *testing.T, p place) {
		hq := open(t, p.hq)
		for i := range 300 {
			must(t, hq.Put(t.Context(), p.address, fmt.Sprint(i), nil))
		}
		await(t, hq, p.address, 300)
	})
}

func TestInboxesFollowPutsAndDeletesInAnyOrder(t *testing.T) {
	onEach(t, []kind{folderKind, sftpKind, ftpKind, mailsKind, natsKind, s3Kind, amqpKind}, func(t *testing.T, p place) {
		hq, shop, dice := open(t, p.hq), open(t, p.shop), rand.New(rand.NewPCG(1, 2))
		waiting := map[string]int{}
		for i := range 20 {
			address := []string{p.address, p.other}[dice.IntN(2)]
			must(t, hq.Put(t.Context(), address, fmt.Sprint(i), fmt.Append(nil, i)))
			waiting[address]++
			for _, item := range await(t, shop, address, waiting[address]) {
				if dice.IntN(4) == 0 {
					wantContent(t, shop, address, item, []byte(item.Name))
					must(t, shop.Delete(t.Context(), address, item))
					waiting[address]--
				}
			}
		}
	})
}

func TestWatchTellsOfEachArrival(t *testing.T) {
	onEach(t, []kind{folderKind, mailsKind, natsKind}, func(t *testing.T, p place) {
		p.shop.Timeout = 2 * time.Second
		hq, shop := open(t, p.hq), open(t, p.shop)
		ctx, cancel := context.WithCancel(t.Context())
		calls, ended := make(chan bool, 1000), make(chan error, 1)
		go func() { ended <- shop.Watch(ctx, p.address, func() { calls <- true }) }()
		// Like an agent, the shop looks only when it is called: at the start, and for each item.
		for want := range 3 {
			for seen := -1; seen != want; {
				select {
				case <-calls:
				case err := <-ended:
					t.Fatal(err)
				case <-time.After(30 * time.Second):
					t.Fatalf("not told of item %d", want)
				}
				items, err := shop.List(ctx, p.address)
				must(t, err)
				seen = len(items)
			}
			if want == 1 {
				time.Sleep(p.shop.Timeout * 5 / 4) // a quiet inbox is not a silent server
			}
			must(t, hq.Put(ctx, p.address, fmt.Sprint(want), nil))
		}
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the watch ended with %v", err)
		}
	})
}

func TestSomeServersCannotBeWatched(t *testing.T) {
	onEach(t, []kind{sftpKind, ftpKind, s3Kind, amqpKind}, func(t *testing.T, p place) {
		if err := open(t, p.shop).Watch(t.Context(), p.address, func() {}); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRateLimitSlowsATransferWithoutTimingItOut(t *testing.T) {
	onEach(t, []kind{folderKind, sftpKind, ftpsKind, mailsKind, natsKind, s3sKind, amqpsKind}, func(t *testing.T, p place) {
		p.hq.RateLimit, p.hq.Timeout = 100_000, 2*time.Second
		data, began := random(250_000), time.Now()
		shop, item := deliver(t, p, data)
		if took := time.Since(began); took < p.hq.Timeout {
			t.Errorf("took only %v", took)
		}
		wantContent(t, shop, p.address, item, data)
	})
}
