package conf

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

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

// Default returns the default link. If c.Link replaces a URL of the file, the
// credentials for that URL are not used.
func (c *Config) Default() Link {
	link := newLink()
	if i := indexOfLink(c.Links, DefaultLink); i >= 0 {
		url := c.Links[i].Settings.URL
		if c.Link == "" || url == "" || url == c.Link {
			link = c.Links[i]
		}
	}
	if c.Link != "" {
		link.Settings.URL = c.Link
	}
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
	return append(keys(l.settings("", newSecret("password", "", nil))), "password", "oauth")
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
	if err := applySection(link.settings(filepath.Dir(file), password), values, password.key, "oauth"); err != nil {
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
	link.readPassword = password.read
	return link, password.takeLiteral(values)
}
