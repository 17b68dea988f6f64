//go:build unix

package sqlite

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestOpenConnectionEmptiesTheWALOnceReadersAllow(t *testing.T) {
	s := newSite(t, "PRAGMA journal_mode = WAL;"+simple)
	journals := &s.DB.(*database).journals
	pollWhenDue := func() {
		equal(t, journals.truncateAt.IsZero(), false)
		journals.truncateAt = time.Unix(1, 0)
		must(s.Version())
	}
	s.write("INSERT INTO t VALUES(1, 1); BEGIN; SELECT * FROM t")
	s.drain()
	pollWhenDue()
	equal(t, isEmpty(s.path+"-wal"), false)
	s.write("COMMIT")
	version := must(s.Version())
	pollWhenDue()
	equal(t, isEmpty(s.path+"-wal"), true)
	equal(t, must(s.Version()), version)
}

func TestJournalsAndLocksHaveTheDatabasesGroup(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	const user, group = 5001, 6000
	for mode, journal := range map[string]string{"DELETE": "-journal", "WAL": "-wal"} {
		t.Run(mode, func(t *testing.T) {
			s := plainSite(t, "PRAGMA journal_mode = "+mode+";"+simple)
			check(t, s.Close())
			check(t, s.app.Close())
			dir, groups := filepath.Dir(s.path), must(syscall.Getgroups())
			for _, err := range []error{
				os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777), os.Chown(s.path, 0, group), os.Chmod(s.path, 0o660),
				syscall.Setgroups([]int{group}), syscall.Setegid(user), syscall.Seteuid(user),
			} {
				check(t, err)
			}
			defer func() { _, _, _ = syscall.Seteuid(0), syscall.Setegid(0), syscall.Setgroups(groups) }()
			s.DB = open(t, s.path, Options{})
			must(s.Lock("main"))()
			s.within(func() {
				must(s.Exec("INSERT INTO t VALUES(1, 1)"))
				for _, suffix := range []string{journal, "-sysremote-main.lock"} {
					info := must(os.Stat(s.path + suffix))
					equal(t, info.Mode(), 0o660)
					equal(t, info.Sys().(*syscall.Stat_t).Gid, group)
				}
			})
			s.within(func() {})
			equal(t, len(must(filepath.Glob(s.path+"-journal"))), 0)
		})
	}
}
