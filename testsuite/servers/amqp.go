package servers

import (
	"testing"

	"github.com/Azure/go-amqp"
)

// Broker logs in to RabbitMQ as hq, for the length of the test. virtualHost is empty for the default one.
func Broker(t testing.TB, virtualHost string) *amqp.Session {
	t.Helper()
	options := &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("hq", Setting(t, "HQ_PASSWORD"))}
	if virtualHost != "" {
		options.HostName = "vhost:" + virtualHost
	}
	conn, err := amqp.Dial(t.Context(), Setting(t, "AMQP_URL"), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

// Queue makes a durable queue, and returns a sender to it.
func Queue(t testing.TB, broker *amqp.Session, name string) *amqp.Sender {
	t.Helper()
	// RabbitMQ's older form of address makes the queue if it is missing.
	sender, err := broker.NewSender(t.Context(), "/queue/"+name, &amqp.SenderOptions{TargetDurability: amqp.DurabilityConfiguration})
	if err != nil {
		t.Fatal(err)
	}
	return sender
}
