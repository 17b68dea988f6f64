package transport

import (
	"cmp"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.org/dbremote/internal/home"
)

// Normalize checks a link's URL and returns it as it should be stored. A
// folder becomes an absolute path, starting from base or, if that is empty,
// from the working directory. A URL that holds a password is refused.
func Normalize(link, base string) (string, error) {
	if path, ok := Folder(link); ok {
		return absolute(path, base)
	}
	at, err := parseLink(link)
	if err != nil {
		return "", linkError(err, link)
	}
	if at.password != "" {
		return "", linkError(newError(WrongAddress, "a password is never stored in the database",
			"take it out of the URL, and set password_file or password_env in the configuration file"), link)
	}
	return at.scheme + link[len(at.scheme):], nil
}

// Folder returns the path of a link that is a folder: a path or a file: URL.
func Folder(link string) (path string, ok bool) {
	if strings.TrimSpace(link) == "" || strings.ContainsFunc(link, unicode.IsControl) {
		return "", false
	}
	scheme, rest, found := strings.Cut(link, ":")
	scheme = strings.ToLower(scheme)
	switch {
	case !found || hasDrive(link) || strings.ContainsAny(scheme, `/\`):
		return link, true
	case scheme == "file":
		return fileURLPath(rest)
	case defaultPorts[scheme] != "", strings.HasPrefix(rest, "//"), strings.Contains(link, "@"):
		return "", false // a server's URL, well formed or not
	}
	return link, true
}

// Redact returns a link's URL without its password, even if the URL is malformed.
func Redact(link string) string {
	if _, ok := Folder(link); ok {
		return link
	}
	start := 0
	if i := strings.Index(link, "://"); i >= 0 {
		start = i + len("://")
	}
	rest := link[start:]
	// A user name may hold an unescaped "@", and a password anything at all.
	if colon, at := strings.Index(rest, ":"), strings.LastIndex(rest, "@"); colon >= 0 && colon < at {
		rest = rest[:colon] + rest[at:]
	}
	rest, _, _ = strings.Cut(rest, "?")
	return link[:start] + rest
}

func fileURLPath(rest string) (string, bool) {
	rest = unescape(rest)
	if after, ok := strings.CutPrefix(rest, "//"); ok {
		host, path, _ := strings.Cut(after, "/")
		switch {
		case host == "" || strings.EqualFold(host, "localhost"):
			rest = "/" + path
		case hasDrive(after) || host == "." || host == "..":
			rest = after
		case filepath.Separator == '/':
			return "", false // only Windows reaches another machine's share by its path
		}
	}
	if strings.HasPrefix(rest, "/") && hasDrive(rest[1:]) {
		rest = rest[1:]
	}
	return filepath.FromSlash(rest), rest != ""
}

// hasDrive reports whether a path starts with a Windows drive, as C:\ does.
func hasDrive(path string) bool {
	drive, rest, found := strings.Cut(strings.ToLower(path), ":")
	isLetter := len(drive) == 1 && path[0] < utf8.RuneSelf && 'a' <= drive[0] && drive[0] <= 'z'
	return found && isLetter && (rest == "" || rest[0] == '/' || rest[0] == '\\')
}

func absolute(path, base string) (string, error) {
	// A Windows path is kept on any system: the database may be on its way there.
	if hasDrive(path) || strings.HasPrefix(path, `\\`) {
		return path, nil
	}
	// So is a Unix path on Windows, which would give it a drive.
	if filepath.Separator != '/' && strings.HasPrefix(path, "/") {
		return path, nil
	}
	whole, err := home.Expand(path)
	if err != nil {
		return "", linkError(newError(WrongAddress, "the home folder is unknown", "give the whole path").withDetail(err), path)
	}
	if !filepath.IsAbs(whole) {
		whole = filepath.Join(base, whole)
	}
	whole, err = filepath.Abs(whole)
	if err != nil {
		return "", linkError(err, path)
	}
	return whole, nil
}

// An endpoint is a server's URL taken apart.
type endpoint struct {
	scheme, user, password, host, port, path string
}

func (e endpoint) hostPort() string { return net.JoinHostPort(e.host, e.port) }

// folder is the URL's path on a file server. "/~/drop" starts at the login folder.
func (e endpoint) folder() string {
	if rest, ok := strings.CutPrefix(e.path+"/", "/~/"); ok || e.path == "" {
		return filepath.ToSlash(filepath.Clean("./" + rest))
	}
	return e.path
}

// defaultPorts has every scheme of a server's URL.
var defaultPorts = map[string]string{
	"sftp": "22", "ftp": "21", "ftps": "21", "smtp": "587", "smtps": "465", "imap": "143", "imaps": "993", "nats": "4222",
	"s3": "443", "amqp": "5672", "amqps": "5671",
}

// parseLink takes apart the URL of a link that is not a folder.
func parseLink(link string) (endpoint, error) {
	at, err := parseEndpoint(link)
	if err == nil && strings.HasPrefix(at.scheme, "imap") {
		err = newError(WrongAddress, "an IMAP URL only receives", "give the smtp: or smtps: URL, and set receive to this one")
	}
	return at, err
}

func parseEndpoint(link string) (endpoint, error) {
	const form = "write it as SCHEME://USER@HOST:PORT/PATH, with %-escapes for special characters"
	scheme, _, _ := strings.Cut(strings.ToLower(link), ":")
	if scheme == "file" {
		return endpoint{}, newError(WrongAddress, "a file: URL needs a path on this machine", "write it as file:///PATH")
	}
	if defaultPorts[scheme] == "" {
		return endpoint{}, newError(WrongAddress, "this is no kind of link",
			"give a folder's path, or a URL that starts with sftp://, ftp://, ftps://, smtp://, smtps://, nats://, s3://, amqp:// or amqps://")
	}
	// The parser's own error is dropped, since it quotes the password.
	u, err := url.Parse(link)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(link, "?#") {
		return endpoint{}, newError(WrongAddress, "the URL is malformed", form)
	}
	password, _ := u.User.Password()
	at := endpoint{scheme, u.User.Username(), password, u.Hostname(), cmp.Or(u.Port(), defaultPorts[scheme]), u.Path}
	if port, err := strconv.ParseUint(at.port, 10, 16); err != nil || port == 0 {
		return endpoint{}, newError(WrongAddress, "the port is not between 1 and 65535", form)
	}
	cutShort := password == "" && Redact(link) != link // as in user:12/34@host
	if cutShort || strings.ContainsFunc(at.user+at.path, unicode.IsControl) {
		return endpoint{}, newError(WrongAddress, "the URL is malformed", form)
	}
	return at, nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
