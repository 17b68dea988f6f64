package conf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/internal/inboxname"
	"example.org/dbremote/transport"
)

// DefaultLink names the link of the peers that were granted no TYPE.
const DefaultLink = "default"

// defaultRetries lets a run survive a dropped connection, yet give up soon on a server that is down.
const defaultRetries = 2

// A Link is one of the file's links.
type Link struct {
	// Name is [DefaultLink], or a TYPE in lower case.
	Name string
	// Settings lack the Password. Only the default link may lack a URL, and
	// then the site's stored one is meant.
	Settings transport.Settings
	// Addresses holds the inboxes that sites have on this link in place of their stored addresses, by their names in lower case.
	Addresses map[string]string

	// readPassword is a function, so that printing a Link cannot show it.
	readPassword func() (string, error)
}

// Password reads the link's password, if it has one. It is read only when the
// link is opened, so a secret that is out of reach stops no other link or command.
func (l Link) Password() (string, error) {
	if l.readPassword == nil {
		return "", nil
	}
	return l.readPassword()
}

// Default returns the default link. If c.Link is the URL of one of the file's links, it has that link's
// settings. No other URL is given the credentials that belong to a URL of the file.
func (c *Config) Default() Link {
	i := slices.IndexFunc(c.Links, func(l Link) bool { return c.Link != "" && l.Settings.URL == c.Link })
	if own := indexOfLink(c.Links, DefaultLink); own >= 0 {
		if url := c.Links[own].Settings.URL; c.Link == "" || url == c.Link || url == "" && i < 0 {
			i = own
		}
	}
	link := newLink()
	if i >= 0 {
		link = c.Links[i]
	}
	link.Name, link.Settings.URL = DefaultLink, cmp.Or(c.Link, link.Settings.URL)
	return link
}

func newLink() Link {
	return Link{Name: DefaultLink, Settings: transport.Settings{Retries: defaultRetries}}
}

func indexOfLink(links []Link, name string) int {
	return slices.IndexFunc(links, func(l Link) bool { return l.Name == name })
}

func (l *Link) settings(base string, password *secret) []setting {
	s := &l.Settings
	return append([]setting{
		{key: "name", set: trimmed(&l.Name)},
		{key: "url", set: linkURL(&s.URL, base)},
		{key: "receive", set: trimmed(&s.Receive)},
		{key: "from", set: trimmed(&s.From)},
		{key: "endpoint", set: trimmed(&s.Endpoint)},
		{key: "region", set: trimmed(&s.Region)},
		{key: "instance_role", set: boolean(&s.InstanceRole)},
		{key: "virtual_host", set: trimmed(&s.VirtualHost)},
		{key: "key_file", set: filePath(&s.KeyFile, base)},
		{key: "known_hosts", set: filePath(&s.KnownHosts, base)},
		{key: "ca_file", set: filePath(&s.CAFile, base)},
		{key: "allow_cleartext", set: boolean(&s.AllowCleartext)},
		{key: "timeout", set: duration(&s.Timeout, time.Second)},
		{key: "retries", set: wholeNumber(&s.Retries, 0)},
		{key: "rate_limit", set: size(&s.RateLimit)},
	}, password.settings()...)
}

func (l *Link) keys() []string {
	return append(keys(l.settings("", newSecret("password", "", nil))), "password", "oauth", "addresses")
}

func readLinks(value any, file string, getenv func(string) string) ([]Link, error) {
	entries, ok := value.([]any)
	if !ok && value != nil {
		return nil, errorf(file, `links must be a list: start each link with "- name:"`)
	}
	var links []Link
	for i, entry := range entries {
		source := fmt.Sprintf("%s: link %d", file, i+1)
		values, ok := entry.(section)
		if !ok {
			return nil, errorf(source, "it must have keys, such as name and url")
		}
		link, err := readLink(values, file, getenv)
		if err != nil {
			return nil, &Error{source, err}
		}
		if indexOfLink(links, link.Name) >= 0 {
			return nil, errorf(source, "an earlier link is also called %q: give each its own name", link.Name)
		}
		links = append(links, link)
	}
	return links, nil
}

func readLink(values section, file string, getenv func(string) string) (link Link, err error) {
	link, password := newLink(), newSecret("password", file, getenv)
	if err := applySection(link.settings(filepath.Dir(file), password), values, password.key, "oauth", "addresses"); err != nil {
		return Link{}, err
	}
	link.Name = strings.ToLower(link.Name)
	if link.Settings.URL == "" && link.Name != DefaultLink {
		return Link{}, fmt.Errorf("%q needs a url", link.Name)
	}
	if value, given := values["oauth"]; given {
		if link.Settings.OAuth, err = readOAuth(value, file, getenv); err != nil {
			return Link{}, fmt.Errorf("oauth: %w", err)
		}
	}
	if link.Addresses, err = readAddresses(values["addresses"]); err != nil {
		return Link{}, fmt.Errorf("addresses: %w", err)
	}
	link.readPassword = password.read
	return link, password.takeLiteral(values)
}

func readAddresses(value any) (map[string]string, error) {
	sites, ok := value.(section)
	if !ok && value != nil {
		return nil, errors.New("give each site's name and address, as in {hq: hq@example.org}")
	}
	addresses := make(map[string]string, len(sites))
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		// YAML has made 83 of 0123, so only a string can be trusted.
		if addresses[site], _ = sites[site].(string); !inboxname.Valid(addresses[site]) {
			return nil, fmt.Errorf("%.64q has no valid address: put it in quotes, and %s", site, inboxname.Remedy)
		}
	}
	return addresses, nil
}
