package promises

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

const (
	items = "SELECT group_concat(id || ' ' || quote(name) || ' ' || quote(price) || ' ' || stock, '; ') FROM item"
	// Both sites have sold some tea, and hq has renamed it, added one item and deleted another.
	agreedItems = "1 'green tea' 2.5 93; 3 X'00FF' NULL 1; 10001 'føde' 0.1 5"
)

// writeVersion1 leaves a pair of sites in the middle of their work, and an invitation.
func writeVersion1(n *rig.Net) {
	n.Program = rig.FirstRelease(n)
	hq := n.SQLite("hq", `PRAGMA page_size = 512;
		CREATE TABLE item(id INTEGER PRIMARY KEY, name, price REAL, stock INT); INSERT INTO item VALUES(1, 'tea', 2.5, 100), (2, 'gone', 1, 1);
		CREATE TABLE scan(id INTEGER PRIMARY KEY, content BLOB)`)
	hq.Do("init", "--name", "hq", "--global-keys")
	hq.Do("sql", "-e", "RESOLVE UPDATE OF stock ON item BY SUM; CREATE CHANNEL bulk (TABLE scan); CREATE MCG NAME g (CHANNEL main, CHANNEL bulk)")
	shop := hq.Extract(n.SQLite("shop"))
	hq.Do("invite", "depot", "depot.invitation")

	// One transaction in parts, of which the shop has stored all but the first.
	hq.Write("INSERT INTO scan VALUES(1, CAST('scan' AS BLOB) || randomblob(2500))").Do("run", "-l", "1000")
	late := n.Path("late.msg")
	n.Must(os.Rename(shop.Inbox()[0], late))
	shop.Do("run", "-r", "-rp", "9")
	n.Must(os.Rename(late, n.Path("drop/shop/late.msg")))
	// Messages on their way in both directions.
	hq.Write("UPDATE item SET name = 'green tea', stock = stock - 3 WHERE id = 1", "INSERT INTO item VALUES(3, x'00ff', NULL, 1)").Do("run")
	shop.Write("UPDATE item SET stock = stock - 4 WHERE id = 1").Do("run", "-s")
	// Changes that are only captured.
	hq.Write("DELETE FROM item WHERE id = 2")
	shop.Write("INSERT INTO item VALUES(10001, 'føde', 0.1, 5)")
}

func openVersion1(t *testing.T) (n *rig.Net, hq, shop *rig.Site) {
	n = openSample(t, "version1/work", writeVersion1)
	return n, n.SQLite("hq"), n.SQLite("shop")
}

func TestVersion1CanBeReadWithoutBeingUpgraded(t *testing.T) {
	n, hq, shop := openVersion1(t)
	before, err := os.ReadFile(hq.Database)
	n.Must(err)
	mentions(t, hq.Do("status").Stdout, "shop", "depot")
	mentions(t, hq.Do("sql", "--dump").Stdout, "BY SUM", "CREATE CHANNEL bulk")
	mentions(t, hq.Do("inspect", shop.Inbox()[1]).Stdout, "green tea")
	hq.Do("exceptions")
	hq.Do("run", "--dry-run")
	after, err := os.ReadFile(hq.Database)
	if n.Must(err); !bytes.Equal(before, after) {
		t.Error("the site was written to, so the first release may refuse it")
	}
}

func TestVersion1CarriesOn(t *testing.T) {
	n, hq, shop := openVersion1(t)
	// The old messages themselves must be read, not made up for by a resend.
	shop.Do("run", "-r")
	shop.Want("SELECT name FROM item WHERE id = 1", "green tea")
	shop.Want("SELECT length(CAST(content AS BLOB)) FROM scan", "2504")
	hq.Do("run", "-r")
	hq.Want("SELECT stock FROM item WHERE id = 1", "93")

	depot := n.SQLite("depot")
	depot.Do("join", "depot.invitation")
	endsWell(n, []*rig.Site{depot, hq, shop}, "item", "scan")
	hq.Want(items, agreedItems)
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	n, hq, shop := openVersion1(t)
	refused := func(status int, args ...string) {
		t.Helper()
		if o := n.Try(args...); o.ExitCode() != status || !strings.Contains(o.Stderr, "format version 200") || !strings.Contains(o.Stderr, "upgrade dbremote") {
			t.Errorf("%q ends with %v:\n%s", args, o.ProcessState, o.Stderr)
		}
	}

	message := shop.Inbox()[0]
	shop.Reseal(message, func(envelope, _ []byte) []byte {
		envelope[8], envelope[9] = 200, ^byte(200)
		return []byte("what a later format holds")
	})
	refused(3, shop.Args("run")...)
	refused(3, "inspect", message)

	rewrite(n, n.Path("depot.invitation"), func([]byte) []byte {
		body := []byte{200, '?'}
		sum := sha256.Sum256(body)
		return []byte("BEGIN DBREMOTE INVITATION " + base64.RawStdEncoding.EncodeToString(append(body, sum[:6]...)) + " END DBREMOTE INVITATION")
	})
	refused(1, n.SQLite("depot").Args("join", "depot.invitation")...)

	// Of a newer site, nothing but the number can be counted on.
	hq.Write("UPDATE sysremotesite SET format = 200", "ALTER TABLE sysremotesite DROP COLUMN fingerprint", "DROP TABLE sysremoteuser")
	before, err := os.ReadFile(hq.Database)
	n.Must(err)
	for _, command := range [][]string{{"run"}, {"status"}, {"init", "--name", "hq"}, {"extract", "x", "x.db"}, {"uninstall", "--force"}} {
		refused(1, hq.Args(command...)...)
	}
	after, err := os.ReadFile(hq.Database)
	if n.Must(err); !bytes.Equal(before, after) {
		t.Error("the newer site was written to")
	}
}

func rewrite(n *rig.Net, path string, edit func([]byte) []byte) {
	data, err := os.ReadFile(path)
	n.Must(err)
	n.Must(os.WriteFile(path, edit(data), 0o600))
}
