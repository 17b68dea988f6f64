//go:build unix

package sysremote_test

import (
	"os"
	"path/filepath"
	"testing"

	"example.org/dbremote/sysremote"
)

func TestNewDatabasesAreAsPrivateAsTheirSource(t *testing.T) {
	n := newNet(t)
	hq := n.top("PRAGMA journal_mode = WAL; CREATE TABLE t(id INTEGER PRIMARY KEY); INSERT INTO t VALUES(1)", sysremote.Setup{})
	n.must(os.Chmod(hq.path, 0o600))
	hq.extract("remote1")

	empty := n.database("remote2", "")
	n.must(os.WriteFile(empty.path, nil, 0o644))
	hq.extractInto(empty, sysremote.Extraction{})

	invitation, joined := filepath.Join(n.dir, "remote3.invitation"), n.database("remote3", "")
	_, err := hq.Invite(n.Context(), "remote3", invitation, sysremote.InviteOptions{})
	n.must(err)
	text, err := os.ReadFile(invitation)
	n.must(err)
	_, err = sysremote.Join(n.Context(), joined.path, sysremote.Joining{Invitation: string(text), Source: invitation}, sysremote.Options{})
	n.must(err)
	release, err := joined.open().Lock(sysremote.MainChannel)
	n.must(err)
	release()
	n.settle()

	files, err := filepath.Glob(filepath.Join(n.dir, "remote*"))
	n.must(err)
	n.equal(len(files), 14) // three databases with their -wal, -shm and audit files, the invitation and a lock file
	for _, file := range files {
		info, err := os.Stat(file)
		n.must(err)
		n.equal(file+" "+info.Mode().String(), file+" -rw-------")
	}
}
