package agent_test

import (
	"crypto/rand"
	"testing"

	"github.com/Azure/go-amqp"

	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

func TestQueueIsReadWholeBehindWhatIsNotForThisAgent(t *testing.T) {
	broker, prefix := servers.Broker(t, ""), rand.Text()
	hq, shop, _ := pairWithPhotos(t, photos)
	servers.Queue(t, broker, prefix+"hq")
	must(t, servers.Queue(t, broker, prefix+"shop").Send(t.Context(), amqp.NewMessage(make([]byte, 100_000)), nil))
	links := []agent.Link{{Settings: transport.Settings{
		URL:      servers.URL(t, "AMQP", "hq").String() + "//queues/" + prefix,
		Password: servers.Setting(t, "HQ_PASSWORD"), AllowCleartext: true,
	}}}
	hq.write("INSERT INTO photo VALUES(1, randomblob(900000))")
	hq.run(agent.Options{Links: links})
	hq.write("INSERT INTO t VALUES(1, randomblob(500000))")
	hq.run(agent.Options{Links: links, Limit: 20_000})

	waiting, err := shop.agent(agent.Options{Links: links}).Waiting(t.Context())
	if must(t, err); len(waiting) < 13+25 {
		t.Errorf("%d messages wait", len(waiting))
	}
	shop.run(agent.Options{Links: links, Channel: "main"})
	shop.holds(1, 0)
	shop.run(agent.Options{Links: links})
	shop.holds(1, 1)
	if waiting, err = shop.agent(agent.Options{Links: links}).Waiting(t.Context()); err != nil || len(waiting) > 0 {
		t.Errorf("%d messages are left: %v", len(waiting), err)
	}
}
