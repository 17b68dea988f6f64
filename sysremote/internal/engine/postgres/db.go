// Package postgres keeps the engine's contract for PostgreSQL. It captures by logical
// decoding, and locks no table in its daily work. docs/postgres.md explains how.
package postgres

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

const defaultBusyTimeout = 5 * time.Second

// home names the agent's schema and its publication, and starts the names of all else that it adds.
const home = "sysremote"

type database struct {
	name    string
	config  *pgx.ConnConfig
	options engine.Options
	// main runs the transactions. side works the slot meanwhile, and frozen holds what Snapshot froze.
	main, side, frozen *session

	tx      transaction
	lessons lessons
	capture capture
	claims  claims
	control control
	// shapes are kept until the schema may have changed.
	shapes map[*catalog.Table]*shape
}

// Open connects to the database at a URL. What that leaves out comes from libpq's variables and files.
func Open(address string, o engine.Options) (engine.DB, error) {
	config, err := parse(address)
	if err != nil {
		return nil, err
	}
	o.BusyTimeout = cmp.Or(o.BusyTimeout, defaultBusyTimeout)
	configure(config, o)
	db, err := connect(config, o)
	if err != nil {
		return nil, err
	}
	return db, nil
}

func connect(config *pgx.ConnConfig, o engine.Options) (*database, error) {
	db := &database{name: nameOf(config), config: config, options: o, shapes: map[*catalog.Table]*shape{}}
	db.capture.db = db
	db.main, db.side, db.frozen = &session{db: db}, &session{db: db}, &session{db: db}
	return db, db.main.open()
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
	return config, nil
}

func configure(c *pgx.ConnConfig, o engine.Options) {
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, max(o.BusyTimeout, time.Second))
	c.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "dbremote")
	watchSilence(c)
}

// settingsSQL is run on each new connection, and so overrules the server, the role and the URL.
func (db *database) settingsSQL() string {
	settings := map[string]string{
		"lock_timeout":                        strconv.FormatInt(min(max(db.options.BusyTimeout.Milliseconds(), 1), math.MaxInt32), 10),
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
	pairs := each(slices.Sorted(maps.Keys(settings)), func(name string) string { return "('" + name + "', '" + settings[name] + "')" })
	// The agent confirms what it has committed, so a commit must be on the disk.
	return "SELECT set_config(name, value, false) FROM (VALUES " + commas(pairs) + ") wanted(name, value) WHERE current_setting(name, true) IS NOT NULL; " +
		"SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'"
}

func (*database) Facts() engine.Facts {
	return engine.Facts{RoundTrips: true, ConcurrentWrites: true, LogCapture: true, SharedSchema: true}
}

// The optional roles that this engine keeps.
var (
	_ engine.Server    = (*database)(nil)
	_ engine.Forker    = (*database)(nil)
	_ engine.Rewriting = (*rows)(nil)
)

func (db *database) Capture() engine.Capture { return &db.capture }

func (db *database) Close() error {
	err := db.Rollback()
	db.claims.releaseAll()
	for _, s := range []*session{db.main, db.side, db.frozen} {
		s.close()
	}
	return err
}

// errorf returns an error that names the database.
func (db *database) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", db.name, fmt.Errorf(format, args...))
}

// user returns the role that the agent logs in as, for a statement that a person is to run.
func (db *database) user() string { return quote(db.config.User) }

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func commas(items []string) string { return strings.Join(items, ", ") }

// each returns f of each item.
func each[T, U any](items []T, f func(T) U) []U {
	out := make([]U, 0, len(items))
	for _, item := range items {
		out = append(out, f(item))
	}
	return out
}
