package transport_test

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

// operator returns an operator's view of the server, and a sound stream for the place.
func operator(t *testing.T, p place) (jetstream.JetStream, jetstream.StreamConfig) {
	name := path.Base(p.hq.URL)
	conn, err := nats.Connect(strings.Replace(strings.TrimSuffix(p.hq.URL, "/"+name), "hq@", "", 1), nats.UserInfo("hq", p.hq.Password))
	must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return js, jetstream.StreamConfig{Name: name, Subjects: []string{"dbremote." + name + ".>"}, Discard: jetstream.DiscardNew}
}

func TestNATSKeepsWhatIsSetAsideInFiles(t *testing.T) {
	p := natsKind.place(t)
	shop, item := deliver(t, p, []byte("damaged"))
	must(t, shop.SetAside(t.Context(), p.address, item))
	js, config := operator(t, p)
	stream, err := js.Stream(t.Context(), config.Name)
	must(t, err)
	kept, err := stream.GetLastMsgForSubject(t.Context(), "dbremote."+config.Name+".aside.shop")
	must(t, err)
	if info := stream.CachedInfo(); string(kept.Data) != "damaged" || info.Config.Storage != jetstream.FileStorage || info.State.Consumers != 0 {
		t.Errorf("kept %q in %+v", kept.Data, info)
	}
}

func TestNATSItemThatPosesAsAStatusIsOnlyAnItem(t *testing.T) {
	p := natsKind.place(t)
	shop, _ := deliver(t, p, []byte("real"))
	js, config := operator(t, p)
	for _, status := range []string{"503", "404", "409"} {
		_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: "dbremote." + config.Name + ".inbox.shop", Header: nats.Header{"Status": {status}}})
		must(t, err)
	}
	for _, item := range await(t, shop, p.address, 4) {
		_, err := fetch(t, shop, p.address, item)
		if failed, ok := errors.AsType[*transport.Error](err); ok && failed.Temporary() {
			t.Errorf("%s: %v", item.ID, err)
		}
	}
}

func TestNATSFullQueueRefusesAndLosesNothing(t *testing.T) {
	p := natsKind.place(t)
	js, config := operator(t, p)
	config.MaxBytes, config.MaxMsgSize = 15_000, 10_000
	_, err := js.CreateStream(t.Context(), config)
	must(t, err)
	hq := open(t, p.hq)
	size, err := hq.Fit(t.Context(), 1<<20)
	must(t, err)
	data := random(size)
	must(t, hq.Put(t.Context(), p.address, strings.Repeat("ø", 127), data))
	wantKind(t, hq.Put(t.Context(), p.address, "b.msg", data), transport.Full)
	wantKind(t, hq.Put(t.Context(), p.address, "c.msg", random(11_000)), transport.TooLarge)
	wantContent(t, hq, p.address, await(t, hq, p.address, 1)[0], data)
}

func TestNATSRefusesAStreamThatLosesMessages(t *testing.T) {
	for mention, spoil := range map[string]func(*jetstream.StreamConfig){
		"expire":    func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"files":     func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"discards":  func(c *jetstream.StreamConfig) { c.MaxMsgs, c.Discard = 10, jetstream.DiscardOld },
		"retention": func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"subject":   func(c *jetstream.StreamConfig) { c.Subjects = nil },
	} {
		p := natsKind.place(t)
		js, config := operator(t, p)
		spoil(&config)
		_, err := js.CreateStream(t.Context(), config)
		must(t, err)
		wantStepsToFail(t, p.hq, transport.WrongAddress, mention)
	}
}

func TestNATSStreamDeletedUnderALink(t *testing.T) {
	p := natsKind.place(t)
	shop, _ := deliver(t, p, nil)
	js, config := operator(t, p)
	must(t, js.DeleteStream(t.Context(), config.Name))
	await(t, shop, p.address, 0)
	must(t, js.DeleteStream(t.Context(), config.Name))
	must(t, shop.Put(t.Context(), p.address, "b.msg", nil))
	await(t, shop, p.address, 1)
}

func TestNATSUserWhoMayNotPublish(t *testing.T) {
	p := natsKind.place(t)
	p.shop.URL = strings.Replace(p.shop.URL, "shop@", "guest@", 1)
	wantKind(t, open(t, p.shop).Put(t.Context(), p.address, "a.msg", nil), transport.Refused, "permission")
}

func TestNATSClusterKeepsThreeReplicas(t *testing.T) {
	p := natsPlace(t, "NATS_NODE1", "")
	p.shop.URL = editURL(t, p.shop.URL, func(u *url.URL) { u.Host = servers.URL(t, "NATS_NODE2", "shop").Host })
	eventually(t, "the cluster to form", func() bool {
		_, err := open(t, p.hq).Fit(t.Context(), 1<<20)
		return err == nil
	})
	data := random(500_000)
	shop, item := deliver(t, p, data)
	wantContent(t, shop, p.address, item, data)
	js, config := operator(t, p)
	stream, err := js.Stream(t.Context(), config.Name)
	must(t, err)
	if made := stream.CachedInfo().Config; made.Replicas != 3 || made.AllowDirect {
		t.Errorf("made %+v", made)
	}
}

func TestNATSClusterRefusesALogin(t *testing.T) {
	p := natsPlace(t, "NATS_NODE1", "")
	p.hq.Password = "not-this-one"
	wantStepsToFail(t, p.hq, transport.Refused, "refused the login")
}

func TestNATSLoneLeafNode(t *testing.T) {
	p := natsPlace(t, "NATS_LEAF", "").with(func(s *transport.Settings) { s.AllowCleartext = true })
	shop, item := deliver(t, p, []byte("x"))
	wantContent(t, shop, p.address, item, []byte("x"))
}

func TestNATSMessagesAreSmallEnoughForASlowRecipient(t *testing.T) {
	if size, err := open(t, natsKind.place(t).hq).Fit(t.Context(), 1<<20); err != nil || size > 64<<10 {
		t.Errorf("%d bytes fit: %v", size, err)
	}
}
