package enginetest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

func TestOthersSeeAWriteOnceItIsCommitted(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.within(func() {
			must(s.rows().Insert(row(num(1), text("a"))))
			equal(s, s.ask("SELECT count(*) FROM t"), "0")
		})
		equal(s, s.ask("SELECT count(*) FROM t"), "1")
	})
}

func TestRollbackUndoesRowsAndControlTablesTogether(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.check(s.Rollback())
		for range 2 { // The second time, nothing may be remembered of the first.
			s.check(s.Begin())
			s.check(s.CreateControl(notes))
			s.addNote(num(1), null, null)
			must(s.rows().Insert(row(num(1), text("a"))))
			s.check(s.Rollback())
			equal(s, must(s.HasControl(notes.Name)), false)
			s.wantContent("")
		}
	})
}

func TestBeginReadSeesOneState(t *testing.T) {
	onSite(t, filled, func(s *site) {
		s.reading(func() {
			before := s.content()
			s.write("DELETE FROM t WHERE id = 1")
			equal(s, s.content(), before)
		})
		s.wantContent("[2 'b']")
	})
}

// The application's write either waits for the agent, or is hidden from it.
func TestBeginSeesNoWriteThatReadDoesNotPassOn(t *testing.T) {
	onSite(t, simple, func(s *site) {
		written := make(chan error, 1)
		s.within(func() {
			equal(s, len(s.read()), 0)
			go func() {
				_, err := s.app.Exec("INSERT INTO t VALUES(1, 'a')")
				written <- err
			}()
			if s.Facts().ConcurrentWrites {
				written <- <-written
			}
			equal(s, s.content(), "")
		})
		s.check(<-written)
		s.wantCaptured("+t[1 'a']")
	})
}

// Each of the agent's transactions sees the row as the changes read so far have left it, and no increment is lost.
func TestAgentAndApplicationWriteOneRowAtOnce(t *testing.T) {
	const writes, turns = 200, 10
	onSite(t, "CREATE TABLE t(id bigint PRIMARY KEY, app bigint, agent bigint); INSERT INTO t VALUES(1, 0, 0)", func(s *site) {
		written := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < writes && err == nil; i++ {
				_, err = s.app.Exec("UPDATE t SET app = app + 1")
			}
			written <- err
		}()
		var read int64
		turn := func() {
			var more int64
			s.within(func() {
				more = int64(strings.Count(withoutCommits(s.read()), ">"))
				stored, _, err := s.rows().Find(row(num(1), absent, absent))
				s.check(err)
				equal(s, stored[1].Int(), read+more)
				must(s.rows().Update(row(num(1), absent, absent), row(absent, absent, change.Int(stored[2].Int()+1))))
			})
			read += more
		}
		for range turns - 1 {
			turn()
		}
		s.check(<-written)
		turn()
		s.wantContent(fmt.Sprint(row(num(1), num(writes), num(turns))))
	})
}

func TestSnapshotIsTheStateThatWasCommitted(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.write("INSERT INTO t VALUES(1, 'before')")
		s.check(s.Begin())
		equal(s, withoutCommits(s.read()), "+t[1 'before']")
		s.check(s.CreateControl(notes))
		s.addNote(num(1), null, null)
		s.check(s.Snapshot())
		s.write("INSERT INTO t VALUES(2, 'after')")
		equal(s, s.content(), "[1 'before']")
		s.check(s.Rollback())
		s.reading(func() { equal(s, s.noteIDs(), "[[1]]") })
		s.wantCaptured("+t[2 'after']")
	})
}

func TestVersionShowsAnotherConnectionsCommit(t *testing.T) {
	onSite(t, simple, func(s *site) {
		before := must(s.Version())
		s.write("INSERT INTO t VALUES(1, 'a')")
		equal(s, must(s.Version()) != before, true)
	})
}

func TestLockKeepsOthersFromThatWorkOnly(t *testing.T) {
	onSite(t, simple, func(s *site) {
		other := s.another()
		release := must(s.Lock("main"))
		s.check(s.Begin())
		s.check(s.Rollback())
		_, err := other.Lock("main")
		equal(s, errors.Is(err, engine.ErrLockHeld), true)
		must(other.Lock("bulk"))()
		release()
		must(other.Lock("main"))()
	})
}

func TestLockBelongsToOneDatabase(t *testing.T) {
	onEach(t, func(t *testing.T, k kind) {
		a, b := k.site(t, simple), k.site(t, simple)
		defer must(a.Lock("main"))()
		release, err := b.Lock("main")
		b.check(err)
		release()
	})
}
