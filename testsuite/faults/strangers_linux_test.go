package faults

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

const blobs = "CREATE TABLE t(id INTEGER PRIMARY KEY, v BLOB)"

// runCapped runs the agent with so much memory to write to, beyond which the system refuses it more.
func runCapped(n *rig.Net, s *rig.Site, megabytes int) rig.Outcome {
	capped := *n
	capped.Program = "sh"
	return capped.Try(append([]string{"-c", fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, megabytes<<10), n.Program}, s.Args("run")...)...)
}

func wantStopped(t *testing.T, o rig.Outcome) {
	t.Helper()
	if o.ExitCode() != 3 || !strings.Contains(o.Stderr, "raise max_unpacked") {
		t.Fatalf("the run ends with %v:\n%s", o.ProcessState, o.Stderr)
	}
}

func TestKilobytesThatUnpackToGigabytesAreRefusedUnderAMemoryCap(t *testing.T) {
	n := rig.New(t)
	hq := n.SQLite("hq", blobs).Init()
	shop := hq.Extract(n.SQLite("shop"))
	hq.Write("INSERT INTO t VALUES(1, 1)").Do("run")

	// Each of zstd's run-length blocks is 4 bytes, and stands for 128 KiB.
	const pieces = 1<<14 - 1
	block := binary.LittleEndian.AppendUint64([]byte("\x28\xb5\x2f\xfd\xc0\x38"), pieces<<17)
	block = slices.Concat(block, slices.Repeat([]byte{2, 0, 0x10, 0}, pieces-1), []byte{3, 0, 0x10, 0})
	shop.Reseal(shop.Inbox()[0], func(_, body []byte) []byte {
		const fixed, placeAndTime = 9*8 + 1 + 3*8 + 1, 16
		extra, size := binary.Uvarint(body[fixed:])
		report := fixed + size + int(extra)
		lengths := binary.BigEndian.AppendUint32([]byte{0, 1}, uint32(len(block)))
		return slices.Concat(body[:report+placeAndTime], lengths, []byte{0}, block)
	})
	wantStopped(t, runCapped(n, shop, 200))
}

func TestAValuePastTheSitesLimitWaitsUntilThatIsRaised(t *testing.T) {
	n := rig.New(t)
	hq := n.SQLite("hq", blobs).Init()
	shop, depot := hq.Extract(n.SQLite("shop")), hq.Extract(n.SQLite("depot"))
	shop.Write("INSERT INTO t VALUES(1, 1)", "INSERT INTO t VALUES(2, zeroblob(60000000))", "INSERT INTO t VALUES(3, 3)").Do("run")
	depot.Write("INSERT INTO t VALUES(4, 4)").Do("run")

	t.Setenv("DBREMOTE_MAX_UNPACKED", "20M")
	wantStopped(t, runCapped(n, hq, 200))
	hq.Want("SELECT group_concat(id) FROM t WHERE id > 1", "4")
	wantStopped(t, n.Try(hq.Args("status", "--check")...))

	t.Setenv("DBREMOTE_MAX_UNPACKED", "")
	n.Settle(hq, shop, depot)
	depot.Want("SELECT count(*) || ' ' || max(length(v)) FROM t", "4 60000000")
	hq.Do("status", "--check")
}

// litter fills a site's inbox with what nobody signed, some of it made from a real message.
func litter(n *rig.Net, s *rig.Site, sender string, sample []byte) {
	inbox := filepath.Join(n.Drop, s.Name)
	name := func(i int) string {
		return filepath.Join(inbox, fmt.Sprintf("%s.main.0-0000000000-0000000009-0.x%d.msg", sender, i))
	}
	newer := slices.Concat(sample[:8], []byte{2, 0xfd}, sample[10:])
	unknown := []byte(strings.Replace(string(newer), sender, strings.Repeat("x", len(sender)), 1))
	n.Must(os.MkdirAll(name(100), 0o777))
	n.Must(os.Symlink("nowhere", name(101)))
	n.Must(os.WriteFile(name(102), newer, 0))
	for i, content := range [][]byte{newer, nil, newer[:10], newer, unknown, sample[:len(sample)-1], []byte("Lunch?")} {
		n.Must(os.WriteFile(name(i), content, 0o644))
	}
	n.Must(os.Truncate(name(0), 1<<30))
}

func TestUnsignedFilesChangeNoExitStatus(t *testing.T) {
	n := rig.New(t)
	hq := n.SQLite("hq", blobs).Init()
	shop, depot := hq.Extract(n.SQLite("shop")), n.SQLite("depot")
	hq.Do("invite", "depot", "depot.invitation")
	depot.Do("join", "depot.invitation", "--link", n.Drop)
	depot.Do("run")
	acceptance, err := os.ReadFile(hq.Inbox()[0])
	n.Must(err)
	hq.Write("INSERT INTO t VALUES(1, 1)").Do("run")
	load, err := os.ReadFile(depot.Inbox()[0])
	n.Must(err)

	litter(n, hq, "depot", acceptance)
	litter(n, depot, "hq", load)
	litter(n, shop, "hq", load)
	for _, s := range []*rig.Site{depot, shop, hq, depot, shop, hq} {
		s.Do("run", "--dry-run")
		s.Do("run")
	}
	for _, s := range []*rig.Site{hq, shop, depot} {
		s.Want("SELECT count(*) FROM t", "1")
		s.Do("status", "--check")
	}

	// A run with nothing to store needs no write lock.
	n.Must(os.WriteFile(filepath.Join(n.Drop, "shop", "stray"), load, 0o644))
	application := shop.Write("PRAGMA journal_mode = WAL").Open()
	defer application.Close()
	_, err = application.Exec("BEGIN IMMEDIATE")
	n.Must(err)
	shop.Do("run", "--busy-timeout", "100ms")
}
