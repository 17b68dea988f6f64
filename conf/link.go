package conf

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/internal/textfile"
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

func (l *Link) settings(base string, from *passwordSource) []setting {
	s := &l.Settings
	return []setting{
		{key: "name", set: trimmed(&l.Name)},
		{key: "url", set: linkURL(&s.URL, base)},
		{key: "receive", set: trimmed(&s.Receive)},
		{key: "from", set: trimmed(&s.From)},
		{key: "endpoint", set: trimmed(&s.Endpoint)},
		{key: "region", set: trimmed(&s.Region)},
		{key: "instance_role", set: boolean(&s.InstanceRole)},
		{key: "virtual_host", set: trimmed(&s.VirtualHost)},
		{key: "password_file", set: filePath(&from.file, base)},
		{key: "password_env", set: trimmed(&from.variable)},
		{key: "key_file", set: filePath(&s.KeyFile, base)},
		{key: "known_hosts", set: filePath(&s.KnownHosts, base)},
		{key: "ca_file", set: filePath(&s.CAFile, base)},
		{key: "allow_cleartext", set: boolean(&s.AllowCleartext)},
		{key: "timeout", set: duration(&s.Timeout, time.Second)},
		{key: "retries", set: wholeNumber(&s.Retries, 0)},
		{key: "rate_limit", set: size(&s.RateLimit)},
	}
}

func (l *Link) keys() []string {
	return append(keys(l.settings("", new(passwordSource))), "password")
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
		link, err := readLink(values, filepath.Dir(file), getenv)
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

func readLink(values section, base string, getenv func(string) string) (Link, error) {
	link, from := newLink(), passwordSource{getenv: getenv}
	if err := applySection(link.settings(base, &from), values, "password"); err != nil {
		return Link{}, err
	}
	link.Name = strings.ToLower(link.Name)
	if link.Settings.URL == "" && link.Name != DefaultLink {
		return Link{}, fmt.Errorf("%q needs a url", link.Name)
	}
	if value, given := values["password"]; given {
		// YAML has made 83 of 0123 and nothing of #abc, so only a string can be trusted.
		if from.literal, _ = value.(string); from.literal == "" {
			return Link{}, errors.New("password: put it in quotes, or leave the key out if there is none")
		}
	}
	given := slices.DeleteFunc([]string{from.literal, from.file, from.variable}, func(s string) bool { return s == "" })
	if len(given) > 1 {
		return Link{}, errors.New("give only one of password, password_file and password_env")
	}
	link.readPassword = from.read
	return link, nil
}

// A passwordSource has at most one of literal, file and variable.
type passwordSource struct {
	literal, file, variable string
	getenv                  func(string) string
}

func (s passwordSource) read() (string, error) {
	switch {
	case s.file != "":
		text, err := textfile.Read(s.file)
		if err != nil {
			return "", fmt.Errorf("password_file %w", err)
		}
		if text = strings.Trim(text, "\n"); text == "" || strings.Contains(text, "\n") {
			return "", fmt.Errorf("password_file %s must hold the password alone, on one line", s.file)
		}
		return text, nil
	case s.variable != "":
		if text := s.getenv(s.variable); text != "" {
			return text, nil
		}
		return "", fmt.Errorf("password_env names the variable %s, which is not set", s.variable)
	}
	return s.literal, nil
}
