package conf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/transport"
)

type words = map[string]string

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(file string, env, flags words) (*Config, error) {
	return Load(Sources{File: file, Getenv: func(name string) string { return env[name] }, Flags: flags})
}

func mustLoad(t *testing.T, file string, env, flags words) *Config {
	t.Helper()
	c, err := load(file, env, flags)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	dir := t.TempDir()
	file := write(t, dir, "site.yaml", "database: shop.db\nworkers: 1\nreceive_polls: 1\nmax_message: 1K\nverbose: yes\n")
	env := words{"DBREMOTE_CONFIG": file, "DBREMOTE_WORKERS": "2", "DBREMOTE_RECEIVE_POLLS": "2", "DBREMOTE_LOG_FILE": "run.log", "SQLCONNECT": "DBF=other.db"}
	got := mustLoad(t, "", env, words{"workers": "3"})
	want := &Config{Database: filepath.Join(dir, "shop.db"), Workers: 3, ReceivePolls: 2, MaxMessage: 1024, LogFile: "run.log", Verbose: true}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEveryFormatGivesTheSameLink(t *testing.T) {
	dir := t.TempDir()
	want := transport.Settings{URL: "sftp://shop@example.org/drop", KeyFile: filepath.Join(dir, "id"), Timeout: 30 * time.Second, RateLimit: 1000000}
	for name, text := range (words{
		"a.yaml": "Links:\n  - Name: Main.Office\n    URL: sftp://shop@example.org/drop\n    key_file: id\n    ca_file: ''\n    timeout: 30\n    retries: 0\n    rate_limit: 1000000\n",
		"a.conf": "\ufefflinks:\r\n- {name: main.office, url: 'sftp://shop@example.org/drop', key_file: id, timeout: 30s, retries: 0, rate_limit: '1000000'}\r\n",
		"a.JSON": `{"links": [{"name": "main.office", "url": "sftp://shop@example.org/drop", "key_file": "id", "timeout": 30, "retries": 0, "rate_limit": 1000000}]}`,
		"a.toml": "[[links]]\nname = 'main.office'\nurl = 'sftp://shop@example.org/drop'\nkey_file = 'id'\ntimeout = '00:00:30'\nretries = 0\nrate_limit = 1000000\n",
	}) {
		links := mustLoad(t, write(t, dir, name, text), nil, nil).Links
		if len(links) != 1 || links[0].Name != "main.office" || !reflect.DeepEqual(links[0].Settings, want) {
			t.Errorf("%s: got %+v", name, links)
		}
	}
}

func TestMistakesAreNamedAndShowNoSecret(t *testing.T) {
	for text, want := range (words{
		"databse: a.db":                                     `unknown key "databse": did you mean "database"?`,
		"colour: red":                                       "the keys are database, link,",
		"link: [a, b]":                                      "link: it takes a single value",
		"timeout: 5s":                                       `"timeout" belongs to a link`,
		"links: [{workers: 2}]":                             "move it to the top level",
		"links: [{key-file: id}]":                           `did you mean "key_file"?`,
		"links: {default: {url: drop}}":                     "links must be a list",
		"links: [{addresses: hq}]":                          "addresses: give each site's name",
		"links: [{addresses: {hq: a/b}}]":                   `"hq" has no valid address`,
		"links: [drop]":                                     "link 1: it must have keys",
		"links: [{name: mail}]":                             `"mail" needs a url`,
		"links: [{url: a}, {name: DEFAULT, url: b}]":        `link 2: an earlier link is also called "default"`,
		"links: [{url: 'gopher://a:hunter22@example.org'}]": "no kind of link",
		"links: [{password: 0123}]":                         "password: put it in quotes",
		"links:\n- password: #hunter22":                     "password: put it in quotes",
		"links:\n- password: !hunter22":                     "password: put it in quotes",
		"links:\n- password: &hunter22":                     "password: put it in quotes",
		"links:\n- password: *hunter22":                     "not valid YAML",
		"links: [{password:hunter22}]":                      `"password" must be followed by a colon and a space`,
		"links: [{password: hunter22, password_env: P}]":    "only one of",
		"hunter22":                               "not valid YAML",
		"workers: 1\nworkers: 2":                 "line 2",
		"links:\n\t- url: drop":                  "line 2 is indented with a tab",
		"link: a\nworkers:\u00a02\nverbose: on":  "line 2 has a no-break space",
		"```yaml\nworkers: 2\n```":               "line 1 is a Markdown fence",
		"probe_after: 30":                        "needs a unit",
		"max_message: 1,5M":                      "not a size",
		"receive_polls: 0":                       "from 1 up",
		"database: dbname=a password=hunter22":   "postgres:// URL",
		"database: DBF=a.db PWD=hunter22":        "needs a semicolon",
		"database: postgres:/a:hunter22@host/db": "both its slashes",
		"database: UID=DBA;PWD=hunter22":         "add DBF=",
	}) {
		_, err := load(write(t, t.TempDir(), "site.yaml", text), nil, nil)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) || regexp.MustCompile("hunter|\n").MatchString(err.Error()) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestPasswordsAreReadLateAndNeverPrinted(t *testing.T) {
	dir := t.TempDir()
	file := write(t, dir, "site.yaml", `links:
- {name: a, url: drop, password: " hunter22"}
- {name: b, url: drop, password_file: secret}
- {name: c, url: drop, password_env: SECRET}`)
	env := words{}
	c := mustLoad(t, file, env, nil)
	for _, link := range c.Links[1:] {
		if _, err := link.Password(); err == nil {
			t.Errorf("%s has a password from nowhere", link.Name)
		}
	}
	write(t, dir, "secret", "\ufeff hunter22\r\n")
	env["SECRET"] = " hunter22"
	for _, link := range c.Links {
		if got, err := link.Password(); got != " hunter22" {
			t.Errorf("%s: got %q, %v", link.Name, got, err)
		}
	}
	if shown := fmt.Sprintf("%#v", c); strings.Contains(shown, "hunter22") {
		t.Errorf("printed %s", shown)
	}
}

func TestCredentialsStayWithTheirServer(t *testing.T) {
	const other = "ftp://shop@other.example.org/drop"
	for text, want := range (words{
		"links: [{url: 'ftp://shop@example.org/drop', password: secret}]": "",
		"links: [{password: secret}]":                                     "secret",
	}) {
		link := mustLoad(t, write(t, t.TempDir(), "site.yaml", text), nil, words{"link": other}).Default()
		if got, _ := link.Password(); got != want || link.Settings.URL != other {
			t.Errorf("%s: %s gets the password %q", text, link.Settings.URL, got)
		}
	}
}

func TestLinkFlagTakesTheSettingsOfTheLinkWithItsURL(t *testing.T) {
	const spare = "ftp://shop@example.org/spare"
	file := write(t, t.TempDir(), "site.yaml", "links: [{password: usual}, {name: spare, url: '"+spare+"', password: other}]")
	link := mustLoad(t, file, nil, words{"link": spare}).Default()
	if got, _ := link.Password(); got != "other" || link.Name != DefaultLink || link.Settings.URL != spare {
		t.Errorf("the link %s at %s gets the password %q", link.Name, link.Settings.URL, got)
	}
}

func TestConnectionStrings(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ".", "year=2024.db", "")
	for text, want := range (words{
		"shop.db":                          "shop.db",
		"year=2024.db":                     "year=2024.db",
		"shop#2.db":                        "shop#2.db",
		"/new/a;user=b.db":                 "/new/a;user=b.db",
		" postgres://host/db\n":            "postgres://host/db",
		"./new/a=b.db":                     "./new/a=b.db",
		"uid=DBA; dbf = My Shop.db ;pwd=x": "My Shop.db",
		`DatabaseFile="a;b.db"`:            "a;b.db",
		"PWD={x;DBF=no};DBF#yes.db;":       "yes.db",
		"postgres://host/db?user=a":        "postgres://host/db?user=a",
	}) {
		if got := mustLoad(t, "", words{"SQLCONNECT": text}, nil).Database; got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int{
		"50000": 50000, "050000": 50000, "50K": 51200, "50 kB": 51200, "1.5MiB": 3 << 19, "1g": 1 << 30,
		"1,5M": 0, "50.000": 0, "-1": 0, "2G": 0, "K": 0, "": 0,
	} {
		if got, err := parseSize[int](text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"5": 5 * time.Minute, "30S": 30 * time.Second, "1h 30m": 90 * time.Minute, "01:30:00": 90 * time.Minute, "2d12h": 60 * time.Hour,
		"0": 0, "-5s": 0, "1:30": 0, "00:61:00": 0, "soon": 0, "9999999d": 0,
	} {
		if got, err := ParseDuration(text, time.Minute); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
	if got, err := ParseDuration("9999999", time.Hour); err == nil {
		t.Errorf("overflowed to %s", got)
	}
}

func TestTheManualIsTrue(t *testing.T) {
	manual, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	sample := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1]
	if c := mustLoad(t, write(t, t.TempDir(), "site.yaml", string(sample)), nil, nil); len(c.Links) != 2 {
		t.Errorf("the sample gives %+v", c)
	}
	for _, key := range append(keys(new(Config).settings("")), new(Link).keys()...) {
		if !strings.Contains(string(manual), "`"+key+"`") {
			t.Errorf("%s is not in the manual", key)
		}
	}
}

func TestTildeIsTheHomeFolder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	c := mustLoad(t, write(t, t.TempDir(), "site.yaml", "database: ~/shop.db\nlink: ~/drop"), nil, nil)
	if c.Database != filepath.Join(home, "shop.db") || c.Link != filepath.Join(home, "drop") {
		t.Errorf("got %+v", c)
	}
}
