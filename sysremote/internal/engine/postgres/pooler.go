package postgres

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// poolerProbes is how often two connections are compared. A busy pool may by chance give each the same process again.
const poolerProbes = 4

// refuseSharedSessions refuses a pooler that passes the server's sessions around between transactions: our settings
// would reach the application, and our locks would exclude nobody. It only reads, and leaves nothing in any session.
func (sv *server) refuseSharedSessions(conn *pgconn.PgConn) error {
	if sv.ownSessions.Load() {
		return nil
	}
	own, err := backendOf(conn)
	if err != nil || own == strconv.FormatUint(uint64(conn.PID()), 10) { // A pooler makes up the number that it tells at the start.
		return sv.explain(err)
	}
	other, err := pgconn.ConnectConfig(context.Background(), &sv.config.Config)
	if err != nil {
		return sv.explain(err)
	}
	defer other.Close(context.Background())
	for range poolerProbes {
		for _, c := range []*pgconn.PgConn{other, conn} {
			backend, err := backendOf(c)
			if err != nil {
				return sv.explain(err)
			}
			if (backend == own) != (c == conn) {
				return sv.errorf("it is behind a pooler in transaction or statement mode, which would pass the agent's settings and " +
					"locks on to other clients; connect to the server itself, or to a pool in session mode")
			}
		}
	}
	sv.ownSessions.Store(true)
	return nil
}

func backendOf(conn *pgconn.PgConn) (string, error) {
	results, err := conn.Exec(context.Background(), "SELECT pg_catalog.pg_backend_pid()").ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[0].Rows[0][0]), nil
}
