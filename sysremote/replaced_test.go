package sysremote_test

import (
	"os"
	"runtime"
	"testing"

	"example.org/dbremote/sysremote"
)

// compacted copies the database, and returns a function that moves the copy into its place.
func (s *site) compacted() (replace func()) {
	if runtime.GOOS == "windows" {
		s.net.Skip("an open file cannot be replaced")
	}
	s.write("VACUUM INTO '" + s.path + ".new'")
	return func() {
		os.Remove(s.path + "-wal")
		os.Remove(s.path + "-shm")
		s.net.must(os.Rename(s.path+".new", s.path))
	}
}

func TestAnOpenSiteFollowsAReplacedFile(t *testing.T) {
	for _, mode := range []string{"WAL", "DELETE"} {
		t.Run(mode, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("PRAGMA journal_mode = " + mode + ";" + namedPeople)
			hq.write("INSERT INTO person VALUES(1, 'a')")
			n.settle()
			_, err := shop.Changed()
			n.must(err)
			shop.compacted()()
			changed, err := shop.Changed()
			n.must(err)
			n.equal(changed, true)
			shop.compacted()()
			hq.write("INSERT INTO person VALUES(2, 'b')")
			shop.write("INSERT INTO person VALUES(3, 'c')")
			n.settle()
			n.everywhere("person", "1 a; 2 b; 3 c")
		})
	}
}

func TestWhatAReplacedFileHadIsNotConfirmed(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("PRAGMA journal_mode = WAL;" + namedPeople)
	n.settle()
	replace := shop.compacted()
	hq.write("INSERT INTO person VALUES(1, 'a')")
	hq.run()
	shop.receive()
	sendings, err := shop.Outgoing(n.Context(), sysremote.SendOptions{})
	n.must(err)
	replace()
	m, err := sendings[0].Next(sysremote.DefaultMessage)
	n.must(err)
	n.equal(m == nil, true)
	hq.write("INSERT INTO person VALUES(2, 'b')")
	n.settle()
	n.everywhere("person", "1 a; 2 b")
}

func TestAnOpenSiteFollowsAFileThatIsOverwritten(t *testing.T) {
	for _, mode := range []string{"WAL", "DELETE"} {
		t.Run(mode, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("PRAGMA journal_mode = " + mode + ";" + namedPeople)
			n.settle()
			shop.write("PRAGMA wal_checkpoint(TRUNCATE)")
			n.settle()
			edited := n.database("edited", "")
			n.must(os.WriteFile(edited.path, shop.file(), 0o600))
			edited.write(series(3000) + "INSERT INTO person SELECT i, 'p' || i FROM n")
			n.must(os.WriteFile(shop.path, edited.file(), 0o600))
			shop.run()
			hq.run()
			hq.has("(SELECT count(*) FROM person)", "3000")
		})
	}
}
