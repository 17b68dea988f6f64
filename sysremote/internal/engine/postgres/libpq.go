package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"example.org/dbremote/sysremote/internal/engine"
)

// clientParameters are those of libpq's that the client library would send to the server as settings, each with its variable.
var clientParameters = map[string]string{
	"hostaddr": "PGHOSTADDR", "load_balance_hosts": "PGLOADBALANCEHOSTS", "fallback_application_name": "",
	"keepalives": "", "keepalives_idle": "", "keepalives_interval": "", "keepalives_count": "", "tcp_user_timeout": "",
	"ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
	"sslcrl": "PGSSLCRL", "sslcrldir": "PGSSLCRLDIR", "requiressl": "PGREQUIRESSL", "sslcompression": "", "sslkeylogfile": "",
	"gssencmode": "PGGSSENCMODE", "gsslib": "", "gssdelegation": "", "requirepeer": "PGREQUIREPEER", "replication": "",
	"oauth_issuer": "", "oauth_client_id": "", "oauth_client_secret": "", "oauth_scope": "", "scram_client_key": "", "scram_server_key": "",
}

// libpqParameters holds the clientParameters that were given.
type libpqParameters map[string]string

func takeParameters(c *pgx.ConnConfig) libpqParameters {
	given := libpqParameters{}
	for name, variable := range clientParameters {
		given[name] = cmp.Or(c.RuntimeParams[name], os.Getenv(variable))
		delete(c.RuntimeParams, name)
	}
	return given
}

// parseAsLibpq reads a URL that the client library has accepted as config. Its errors quote no value.
func parseAsLibpq(address string, config *pgx.ConnConfig) (*pgx.ConnConfig, error) {
	given := takeParameters(config)
	// The library sets TLS up by the host and the mode, so it must read those itself.
	implied := url.Values{}
	if given["hostaddr"] != "" && strings.HasPrefix(config.Host, "/") {
		implied.Set("host", given["hostaddr"])
	}
	if given["requiressl"] == "1" && !strings.Contains(address, "sslmode=") && os.Getenv("PGSSLMODE") == "" {
		implied.Set("sslmode", "require")
	}
	if len(implied) > 0 {
		separator := "?"
		if strings.Contains(address, "?") {
			separator = "&"
		}
		var err error
		if config, err = pgx.ParseConfig(strings.TrimSuffix(address, "&") + separator + implied.Encode()); err != nil {
			return nil, badParameter("hostaddr", "must have an address for each port")
		}
		takeParameters(config)
	}
	for _, apply := range []func(*pgx.ConnConfig) error{given.refuseUnsupported, given.setAddresses, given.setKeepalives, given.setTLS} {
		if err := apply(config); err != nil {
			return nil, err
		}
	}
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], given["fallback_application_name"])
	return config, nil
}

func badParameter(name, problem string) error {
	return &engine.AddressError{Reason: "the PostgreSQL connection parameter " + name + " " + problem}
}

// refuseUnsupported refuses a protection that was asked for and cannot be given.
func (p libpqParameters) refuseUnsupported(c *pgx.ConnConfig) error {
	switch {
	case !slices.Contains([]string{"", "disable", "prefer"}, p["gssencmode"]):
		return badParameter("gssencmode", "can only be disable or prefer; use sslmode=verify-full for encryption")
	case p["requirepeer"] != "" && strings.HasPrefix(c.Host, "/"):
		return badParameter("requirepeer", "is not supported; leave it out, and keep the socket in a folder that only the server can write")
	}
	for _, name := range []string{"oauth_issuer", "scram_client_key"} {
		if p[name] != "" {
			return badParameter(name, "is not supported; log in with a password or a certificate")
		}
	}
	return nil
}

// setAddresses keeps the hosts' names for certificates and the password file, as libpq does.
func (p libpqParameters) setAddresses(c *pgx.ConnConfig) error {
	hosts := []string{c.Host}
	for _, f := range c.Fallbacks {
		hosts = append(hosts, f.Host)
	}
	hosts = slices.Compact(hosts)
	addresses := map[string][]string{}
	if p["hostaddr"] != "" {
		list := strings.Split(p["hostaddr"], ",")
		for i, address := range list {
			if _, err := netip.ParseAddr(address); err != nil && address != "" || len(list) != len(hosts) && len(hosts) > 1 {
				return badParameter("hostaddr", "must have a numeric address for each host")
			} else if host := hosts[i%len(hosts)]; address != "" {
				addresses[host] = append(addresses[host], address)
			}
		}
	}
	lookUp := c.LookupFunc
	c.LookupFunc = func(ctx context.Context, host string) (found []string, err error) {
		if found = slices.Clone(addresses[host]); found == nil {
			found, err = lookUp(ctx, host)
		}
		return found, err
	}
	if p["load_balance_hosts"] == "random" && len(hosts) > 1 {
		startAt(c, hosts[rand.IntN(len(hosts))]) //nolint:gosec // It only spreads the load.
	}
	return nil
}

// startAt has a host tried first. It is picked once, since all of an agent's connections must reach the same server.
func startAt(c *pgx.ConnConfig, host string) {
	all := append([]*pgconn.FallbackConfig{{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}}, c.Fallbacks...)
	at := slices.IndexFunc(all, func(f *pgconn.FallbackConfig) bool { return f.Host == host })
	all = slices.Concat(all[at:], all[:at])
	c.Host, c.Port, c.TLSConfig, c.Fallbacks = all[0].Host, all[0].Port, all[0].TLSConfig, all[1:]
}

// setKeepalives only checks tcp_user_timeout: the watchdog gives up on a server that is cut off.
func (p libpqParameters) setKeepalives(c *pgx.ConnConfig) error {
	numbers := map[string]int{}
	for _, name := range []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"} {
		n, err := strconv.Atoi(cmp.Or(p[name], "0"))
		if err != nil {
			return badParameter(name, "must be a whole number")
		}
		numbers[name] = max(n, 0)
	}
	dialer := net.Dialer{Timeout: c.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable: p["keepalives"] != "0", Count: numbers["keepalives_count"],
		Idle:     time.Duration(numbers["keepalives_idle"]) * time.Second,
		Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
	}}
	c.DialFunc = dialer.DialContext
	return nil
}

var tlsVersions = map[string]uint16{
	"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

func (p libpqParameters) setTLS(c *pgx.ConnConfig) error {
	var versions [2]uint16
	for i, name := range []string{"ssl_min_protocol_version", "ssl_max_protocol_version"} {
		var known bool
		if versions[i], known = tlsVersions[strings.ToLower(p[name])]; !known {
			return badParameter(name, "must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3")
		}
	}
	revoked, err := readRevocations(p["sslcrl"], p["sslcrldir"])
	if err != nil {
		return badParameter("sslcrl or sslcrldir", fmt.Sprintf("cannot be used: %v", err))
	}
	for _, config := range append(mapped(c.Fallbacks, func(f *pgconn.FallbackConfig) *tls.Config { return f.TLSConfig }), c.TLSConfig) {
		if config != nil {
			config.MinVersion, config.MaxVersion, config.VerifyConnection = versions[0], versions[1], revoked.check
		}
	}
	return nil
}
