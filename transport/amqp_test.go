package transport_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

func amqpPlace(t *testing.T, server, virtualHost, prefix string) place {
	p, broker := serverPlace(t, server, "//queues/"+prefix), servers.Broker(t, virtualHost)
	servers.Queue(t, broker, prefix+p.address)
	servers.Queue(t, broker, prefix+p.other)
	return p.with(func(s *transport.Settings) { s.VirtualHost, s.AllowCleartext = virtualHost, server == "AMQP" })
}

func TestAMQPFailuresAreToldApart(t *testing.T) {
	t.Parallel()
	p := amqpPlace(t, "AMQP", "", "small"+unique())
	hq := open(t, p.hq)
	put := func(link transport.Link, address string) error { return link.Put(t.Context(), address, "a.msg", nil) }

	wantKind(t, put(hq, "nobody"), transport.WrongAddress, "queue does not exist", "nobody")
	_, err := hq.List(t.Context(), "nobody")
	wantKind(t, err, transport.WrongAddress, "queue does not exist")
	wantKind(t, hq.Put(t.Context(), p.address, "a.msg", make([]byte, 5<<20)), transport.TooLarge)

	must(t, put(hq, p.address))
	must(t, put(hq, p.address))
	wantKind(t, put(hq, p.address), transport.Full)
	must(t, put(hq, p.other))
	must(t, hq.Delete(t.Context(), p.address, await(t, hq, p.address, 2)[0]))
	eventually(t, "room in the queue", func() bool { return put(hq, p.address) == nil })

	guest, cleartext, unbound, elsewhere := p.shop, p.hq, p.hq, p.hq
	guest.URL = editURL(t, guest.URL, func(u *url.URL) { u.User = url.User("guest") })
	wantKind(t, put(open(t, guest), p.other), transport.Refused, "permission")
	cleartext.AllowCleartext = false
	wantStepsToFail(t, cleartext, transport.Refused, "allow_cleartext")
	// The broker releases a message that no queue is bound for.
	unbound.URL = editURL(t, unbound.URL, func(u *url.URL) { u.Path = "//exchanges/amq.direct/" })
	wantKind(t, put(open(t, unbound), p.address), transport.WrongAddress, "queue does not exist")
	elsewhere.VirtualHost = "nowhere"
	wantKind(t, put(open(t, elsewhere), p.address), transport.Refused, "virtual_host")
}

func TestAMQPMessageIsDurableAndForAQueue(t *testing.T) {
	prefix := unique()
	p, broker := amqpPlace(t, "AMQP", "", prefix), servers.Broker(t, "")
	const address = "Shop 1%@links.test"
	servers.Queue(t, broker, prefix+address)
	for _, use := range []func(transport.Link){
		func(l transport.Link) { must(t, l.Put(t.Context(), address, "a.msg", []byte("rows"))) },
		func(l transport.Link) { await(t, l, address, 1) },
	} {
		line, settings := through(t, p.hq)
		if use(open(t, settings)); !line.overheard("\x05queue") {
			t.Error("the link did not ask for the capability queue")
		}
	}
	receiver, err := broker.NewReceiver(t.Context(), "/queue/"+prefix+address, &amqp.ReceiverOptions{SourceDurability: amqp.DurabilityConfiguration})
	must(t, err)
	message, err := receiver.Receive(t.Context(), nil)
	must(t, err)
	if !message.Header.Durable || string(message.GetData()) != "rows" {
		t.Errorf("got %+v with %q", message.Header, message.GetData())
	}
}

func TestAMQPMessageStaysUntilItIsDeleted(t *testing.T) {
	onEach(t, []kind{amqpKind, amqpsKind}, func(t *testing.T, p place) {
		other, _ := deliver(t, p, []byte("rows"))
		line, settings := through(t, p.shop)
		shop := open(t, settings)
		for items, err := range shop.(transport.Queue).Batches(t.Context(), p.address) {
			if must(t, err); len(items) == 0 {
				break
			}
			wantContent(t, shop, p.address, items[0], []byte("rows"))
			line.cut() // as when the agent is killed before it has stored the message
			wantContent(t, other, p.address, await(t, other, p.address, 1)[0], []byte("rows"))
			must(t, shop.Delete(t.Context(), p.address, items[0]))
		}
		await(t, other, p.address, 0)
	})
}

// Each connection carries a fifth of the backlog, which waits behind messages that nobody deletes.
func TestAMQPBacklogCrossesALineThatIsOftenCut(t *testing.T) {
	prefix := unique()
	p := amqpPlace(t, "AMQP", "", prefix)
	stranger := servers.Queue(t, servers.Broker(t, ""), prefix+p.address)
	for _, message := range []*amqp.Message{{Value: "hello"}, {Value: "hello"}, amqp.NewMessage(random(40_000))} {
		must(t, stranger.Send(t.Context(), message, nil))
	}
	hq, unread := open(t, p.hq), map[string][]byte{}
	for i := range 50 {
		name := fmt.Sprint(i, ".msg")
		unread[name] = random(50_000)
		must(t, hq.Put(t.Context(), p.address, name, unread[name]))
	}
	line, settings := through(t, p.shop)
	line.everyTime.Store(500_000)
	shop := open(t, settings)
	for items, err := range shop.(transport.Queue).Batches(t.Context(), p.address) {
		must(t, err)
		for _, item := range items {
			if strings.HasSuffix(item.Name, ".msg") {
				wantContent(t, shop, p.address, item, unread[item.Name])
				must(t, shop.Delete(t.Context(), p.address, item))
				delete(unread, item.Name)
			}
		}
	}
	if len(unread) > 0 || line.logins.Load() < 5 {
		t.Errorf("%d messages are unread after %d logins", len(unread), line.logins.Load())
	}
	await(t, hq, p.address, 3)
}

func firstBatch(t *testing.T, s transport.Settings, address string) (items []transport.Item, err error) {
	for items, err = range open(t, s).(transport.Queue).Batches(t.Context(), address) {
		break
	}
	return items, err
}

func TestAMQPLineThatCarriesNoWholeMessage(t *testing.T) {
	p := amqpKind.place(t)
	must(t, open(t, p.hq).Put(t.Context(), p.address, "a.msg", random(60_000)))
	line, settings := through(t, p.shop)
	line.everyTime.Store(40_000)
	// The client has begun to drain by the time of the cut. The broker also has time to take the message back.
	line.delay.Store(int64(30 * time.Millisecond))
	_, err := firstBatch(t, settings, p.address)
	wantKind(t, err, transport.TooLarge, "set max_message to")
	await(t, open(t, p.shop), p.address, 1)
}

// rewriting relays a broker's answers with one text in place of another of its length, until muted.
func rewriting(t *testing.T, s *transport.Settings, from, to string) (muted *atomic.Bool) {
	muted = new(atomic.Bool)
	s.URL = editURL(t, s.URL, func(u *url.URL) {
		broker := u.Host
		u.Host = serve(t, func(near net.Conn) {
			defer near.Close()
			far, err := net.Dial("tcp", broker)
			if err != nil {
				return
			}
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			for buffer := make([]byte, 64<<10); err == nil; {
				var n int
				if n, err = far.Read(buffer); !muted.Load() {
					_, _ = near.Write(bytes.ReplaceAll(buffer[:n], []byte(from), []byte(to)))
				}
			}
		})
	})
	return muted
}

func TestAMQPBrokerOfAnotherNameIsReadUntilItIsQuiet(t *testing.T) {
	t.Parallel()
	p := amqpKind.place(t)
	rewriting(t, &p.shop, "RabbitMQ", "AnotherQ")
	began := time.Now()
	shop, item := deliver(t, p, []byte("rows"))
	if took := time.Since(began); took < 2*time.Second {
		t.Errorf("it waited only %v for more", took)
	}
	wantContent(t, shop, p.address, item, []byte("rows"))
	must(t, shop.Delete(t.Context(), p.address, item))
	await(t, open(t, p.hq), p.address, 0)
}

func TestAMQPMessagesFitTheQueuesOwnLimit(t *testing.T) {
	p := amqpKind.place(t)
	// The broker announces 16 KiB in place of 4 MiB.
	rewriting(t, &p.hq, "\x80\x00\x00\x00\x00\x00\x40\x00\x00", "\x80\x00\x00\x00\x00\x00\x00\x40\x00")
	hq := open(t, p.hq)
	size, err := hq.(transport.Queue).FitQueue(t.Context(), p.address, 1<<20)
	if must(t, err); size < 15_000 || size > 16<<10 {
		t.Fatalf("%d bytes fit", size)
	}
	must(t, hq.Put(t.Context(), p.address, strings.Repeat("n", 255), random(size)))
}

func TestAMQPHeartbeatsDoNotHideASilentBroker(t *testing.T) {
	t.Parallel()
	p := amqpKind.place(t)
	// The broker's idle timeout becomes 200 ms in place of 30 s.
	muted := rewriting(t, &p.hq, "\x70\x00\x00\x75\x30", "\x70\x00\x00\x00\xc8")
	line, settings := through(t, p.hq)
	settings.Timeout = 2 * time.Second
	hq := open(t, settings)
	must(t, hq.Put(t.Context(), p.address, "a.msg", nil))
	eventually(t, "a heartbeat", func() bool { return line.overheard("\x00\x00\x00\x08\x02\x00\x00\x00") })
	muted.Store(true)
	wantKind(t, hq.Put(t.Context(), p.address, "b.msg", nil), transport.Unreachable, "no answer")
}
