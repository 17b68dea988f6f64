package transport_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

func TestMain(m *testing.M) {
	if !servers.Started() {
		fmt.Println(servers.Advice)
	}
	// No test may find the keys or the agent of whoever runs it.
	home, err := os.MkdirTemp("", "home")
	if err := errors.Join(err, os.Setenv("HOME", home), os.Setenv("USERPROFILE", home), os.Unsetenv("SSH_AUTH_SOCK")); err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	forgetAWS(home)
	// The tests mostly wait for servers. The command line, read later, has the last word.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

// A place is an empty inbox of the shop, and the settings with which each site reaches it.
type place struct {
	hq, shop       transport.Settings
	address, other string
	root           string // the link's folder on this machine, if it has one
}

type kind struct {
	name  string
	place func(*testing.T) place
}

var (
	folderKind = kind{"folder", func(t *testing.T) place { return folderPlace(t.TempDir()) }}
	sftpKind   = kind{"sftp", func(t *testing.T) place { return filePlace(t, "SFTP") }}
	bareKind   = kind{"sftp_without_extensions", func(t *testing.T) place { return filePlace(t, "SFTP_BARE") }}
	ftpKind    = kind{"ftp", func(t *testing.T) place { return filePlace(t, "FTP") }}
	ftpsKind   = kind{"ftps", func(t *testing.T) place { return filePlace(t, "FTPS") }}
	mailKind   = kind{"mail_starttls", func(t *testing.T) place { return mailPlace(t, "SMTP", "IMAP") }}
	mailsKind  = kind{"mail_tls", func(t *testing.T) place { return mailPlace(t, "SMTPS", "IMAPS") }}
	natsKind   = kind{"nats", func(t *testing.T) place { return natsPlace(t, "NATS", "") }}
	natssKind  = kind{"nats_tls", func(t *testing.T) place { return natsPlace(t, "NATS_TLS", servers.Setting(t, "CA_FILE")) }}
	s3Kind     = kind{"s3", func(t *testing.T) place { return s3Place(t, "S3") }}
	s3sKind    = kind{"s3_tls", func(t *testing.T) place { return s3Place(t, "S3_TLS") }}
	amqpKind   = kind{"amqp", func(t *testing.T) place { return amqpPlace(t, "AMQP", "", unique()) }}
	amqpsKind  = kind{"amqps_quorum", func(t *testing.T) place { return amqpPlace(t, "AMQPS", "quorum", unique()) }}

	serverKinds = []kind{sftpKind, bareKind, ftpKind, ftpsKind, mailKind, mailsKind, natsKind, natssKind, s3Kind, s3sKind, amqpKind, amqpsKind}
	fileKinds   = []kind{folderKind, sftpKind, bareKind, ftpKind, ftpsKind}
	allKinds    = append([]kind{folderKind}, serverKinds...)
)

func onEach(t *testing.T, kinds []kind, test func(*testing.T, place)) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(t, k.place(t))
		})
	}
}

func unique() string { return strings.ToLower(rand.Text()[:10]) }

func folderPlace(root string) place {
	s := transport.Settings{URL: root}
	return place{s, s, "shop", "depot", root}
}

func serverPlace(t *testing.T, server, path string) place {
	login := func(user string) transport.Settings {
		u := servers.URL(t, server, user)
		u.Path = path
		return transport.Settings{URL: u.String(), Timeout: 30 * time.Second,
			Password: servers.Setting(t, strings.ToUpper(user)+"_PASSWORD"), CAFile: servers.Setting(t, "CA_FILE"),
			AllowCleartext: slices.Contains([]string{"FTP", "NATS", "NATS_NODE1"}, server)}
	}
	return place{hq: login("hq"), shop: login("shop"), address: "shop", other: "depot"}
}

func (p place) with(change func(*transport.Settings)) place {
	change(&p.hq)
	change(&p.shop)
	return p
}

func filePlace(t *testing.T, server string) place {
	name := unique()
	p := serverPlace(t, server, "/drop/"+name)
	p.root = filepath.Join(servers.Setting(t, "FILES_DIR"), name)
	must(t, os.Mkdir(p.root, 0o770))
	must(t, os.Chmod(p.root, 0o770|os.ModeSetgid))
	if !strings.HasPrefix(server, "SFTP") {
		return p
	}
	return p.with(func(s *transport.Settings) { s.KnownHosts = servers.Setting(t, "SFTP_KNOWN_HOSTS") })
}

func mailPlace(t *testing.T, out, in string) place {
	p, domain := serverPlace(t, out, ""), "@"+servers.Setting(t, "MAIL_DOMAIN")
	p.hq.From, p.hq.Receive = "hq"+domain, servers.URL(t, in, "hq").String()+"/INBOX"
	p.shop.From, p.shop.Receive = "shop"+domain, servers.URL(t, in, "shop").String()
	p.address, p.other = "shop+"+unique()+domain, "shop+"+unique()+domain
	return p
}

func natsPlace(t *testing.T, server, caFile string) place {
	return serverPlace(t, server, "/"+unique()).with(func(s *transport.Settings) { s.CAFile = caFile })
}

func (p place) is(scheme string) bool { return strings.HasPrefix(p.hq.URL, scheme) }

func editURL(t *testing.T, link string, edit func(*url.URL)) string {
	u, err := url.Parse(link)
	must(t, err)
	edit(u)
	return u.String()
}

// fullLink is all that Open promises.
type fullLink interface {
	transport.Link
	transport.Shelver
	transport.Sizer
	transport.Watcher
}

func open(t *testing.T, s transport.Settings) fullLink {
	t.Helper()
	link, err := transport.Open(s)
	must(t, err)
	t.Cleanup(func() { must(t, link.Close()) })
	return link.(fullLink)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, err error, want transport.Kind, mentions ...string) {
	t.Helper()
	failed, ok := errors.AsType[*transport.Error](err)
	if !ok || failed.Kind != want {
		t.Fatalf("got %v (%#v), want an error of kind %d", err, err, want)
	}
	if errors.Is(err, os.ErrNotExist) || failed.Remedy == "" {
		t.Errorf("%q has no remedy, or passes for an item that is gone", err)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not mention %q", err, text)
		}
	}
	t.Log(err)
}

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// await returns the items of an inbox, which must be count once mail has had time to arrive.
func await(t *testing.T, link transport.Link, address string, count int) (items []transport.Item) {
	t.Helper()
	eventually(t, fmt.Sprint(count, " items"), func() bool {
		var err error
		items, err = link.List(t.Context(), address)
		must(t, err)
		return len(items) >= count
	})
	if len(items) != count {
		t.Fatalf("the inbox holds %v, want %d items", items, count)
	}
	return items
}

func fetch(t *testing.T, link transport.Link, address string, item transport.Item) ([]byte, error) {
	body, err := link.Get(t.Context(), address, item)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func wantContent(t *testing.T, link transport.Link, address string, item transport.Item, want []byte) {
	t.Helper()
	got, err := fetch(t, link, address, item)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("%s: got %d bytes that differ from the %d put", item.Name, len(got), len(want))
	}
}

// deliver puts one item in the empty inbox, and returns it as the shop lists it.
func deliver(t *testing.T, p place, data []byte) (fullLink, transport.Item) {
	t.Helper()
	must(t, open(t, p.hq).Put(t.Context(), p.address, "a.msg", data))
	shop := open(t, p.shop)
	return shop, await(t, shop, p.address, 1)[0]
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}
