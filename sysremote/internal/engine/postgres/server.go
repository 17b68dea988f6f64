package postgres

import (
	"cmp"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"github.com/jackc/pgx/v5"
)

// A server says how to connect to the database, and names it in errors.
type server struct {
	// name has no secret.
	name        string
	config      *pgx.ConnConfig
	busyTimeout time.Duration
	// ownSessions is set once a pooler in between is known to give each connection a session of its own.
	ownSessions atomic.Bool
}

// Name returns a URL without its secrets and settings.
func Name(address string) string {
	config, err := parse(address)
	if err != nil {
		return "the PostgreSQL database"
	}
	return nameOf(config)
}

func nameOf(c *pgx.ConnConfig) string {
	return "postgres://" + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + url.PathEscape(cmp.Or(c.Database, c.User))
}

// parse quotes nothing of a bad URL: the password may be anywhere in it.
func parse(address string) (*pgx.ConnConfig, error) {
	const unreadable = "the PostgreSQL URL cannot be read"
	const form = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %XX for a sign such as / ? # @ or % in the password"
	scheme, rest, _ := strings.Cut(address, "://")
	address = strings.ToLower(scheme) + "://" + rest
	// An @ beyond the host means that part of the password would be taken for the database's name, and shown.
	beforeQuery, _, _ := strings.Cut(rest, "?")
	if _, path, _ := strings.Cut(beforeQuery, "/"); strings.Contains(path, "@") {
		return nil, &engine.AddressError{Reason: unreadable + ": " + form}
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, &engine.AddressError{Reason: unreadable + ", or names a setting or a certificate file that cannot be used: " + form}
	}
	return parseAsLibpq(address, config)
}

func configure(c *pgx.ConnConfig, o engine.Options) {
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, max(o.BusyTimeout, time.Second))
	c.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "dbremote")
	addWatchdog(c)
}

// settingsSQL is run on each new connection, and so overrules the server, the role and the URL.
func (sv *server) settingsSQL() string {
	settings := map[string]string{
		"lock_timeout":                        strconv.FormatInt(min(max(sv.busyTimeout.Milliseconds(), 1), math.MaxInt32), 10),
		"statement_timeout":                   "0",
		"transaction_timeout":                 "0",
		"idle_in_transaction_session_timeout": "0",
		"idle_session_timeout":                "0",
		"default_transaction_isolation":       "read committed",
		// The locks of an agent whose machine has gone must not last for hours.
		"tcp_keepalives_idle": "60", "tcp_keepalives_interval": "10", "tcp_keepalives_count": "6",
		// A row that a policy hides would be missed silently; this makes it an error.
		"row_security": "off",
		// A plan that was made while a table was small must still be good when a transaction has filled it.
		"enable_seqscan": "off", "jit": "off", "plan_cache_mode": "force_generic_plan",
	}
	maps.Copy(settings, values.SessionSettings)
	pairs := mapped(slices.Sorted(maps.Keys(settings)), func(name string) string { return "('" + name + "', '" + settings[name] + "')" })
	// The agent confirms what it has committed, so a commit must be on the disk.
	return "SELECT set_config(name, value, false) FROM (VALUES " + commas(pairs) +
		") wanted(name, value) WHERE current_setting(name, true) IS NOT NULL; SET " + releasingSetting + " = on; " +
		"SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'"
}

// functionSettingsSQL returns the clauses by which a function writes values as the agent's session does, whoever calls it.
func functionSettingsSQL() string {
	settings := ""
	for _, name := range slices.Sorted(maps.Keys(values.SessionSettings)) {
		if name != "client_encoding" {
			settings += " SET " + name + " FROM CURRENT"
		}
	}
	return settings
}

// user returns the role that the agent logs in as, for a statement that a person is to run.
func (sv *server) user() string { return quote(sv.config.User) }
