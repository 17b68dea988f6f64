package postgres

import (
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"example.org/dbremote/sysremote/internal/engine"
)

// A pooler answers every query with the number of the server's process that pick has chosen for it.
type pooler struct {
	pick    func(client, query int) int
	mu      sync.Mutex
	queries []string
}

func (p *pooler) listen(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for client := 1; ; client++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(conn, client)
		}
	}()
	return "postgres://app@" + listener.Addr().String() + "/db?sslmode=disable"
}

func (p *pooler) serve(conn net.Conn, client int) {
	defer conn.Close()
	b := pgproto3.NewBackend(conn, conn)
	if _, err := b.ReceiveStartupMessage(); err != nil {
		return
	}
	b.Send(&pgproto3.AuthenticationOk{})
	b.Send(&pgproto3.BackendKeyData{ProcessID: 9999, SecretKey: make([]byte, 4)})
	for {
		b.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		_ = b.Flush()
		message, _ := b.Receive()
		query, ok := message.(*pgproto3.Query)
		if !ok {
			return
		}
		p.mu.Lock()
		p.queries = append(p.queries, query.String)
		process := strconv.Itoa(p.pick(client, len(p.queries)))
		p.mu.Unlock()
		b.Send(&pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, 1)})
		b.Send(&pgproto3.DataRow{Values: [][]byte{[]byte(process)}})
		b.Send(&pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")})
	}
}

func TestPoolerInTransactionModeIsRefusedUntouched(t *testing.T) {
	for name, pick := range map[string]func(int, int) int{
		"last used first": func(int, int) int { return 1 },
		"round robin":     func(_, query int) int { return query % 5 },
	} {
		p := &pooler{pick: pick}
		if _, err := Open(p.listen(t), engine.Options{}); err == nil || !strings.Contains(err.Error(), "session mode") {
			t.Errorf("%s: got %v", name, err)
		}
		for _, query := range p.queries {
			if query != "SELECT pg_catalog.pg_backend_pid()" {
				t.Errorf("%s: it was sent %s", name, query)
			}
		}
	}
}

func TestPoolerInSessionModeIsAccepted(t *testing.T) {
	p := &pooler{pick: func(client, _ int) int { return client }}
	config, err := parse(p.listen(t))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := pgconn.ConnectConfig(t.Context(), &config.Config)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if err := (&server{config: config}).refuseSharedSessions(conn); err != nil {
		t.Error(err)
	}
}
