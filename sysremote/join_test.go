package sysremote_test

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

// A joinSite is a site with its application.
type joinSite struct {
	*sysremote.Site
	t    *testing.T
	path string
	// copying, if set, is called while rows are read for a first load.
	copying func()
}

func (s *joinSite) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *joinSite) open() *joinSite {
	site, err := sysremote.Open(s.path, sysremote.Options{Progress: func(p sysremote.Progress) {
		if s.copying != nil && p.Task == "Copying rows" {
			s.copying()
		}
	}})
	s.check(err)
	s.t.Cleanup(func() { s.check(site.Close()) })
	s.Site = site
	return s
}

// sql runs statements, which do not wait for a lock, and returns the first value of the last.
func (s *joinSite) sql(statements string) (value string) {
	s.t.Helper()
	driver := "sqlite"
	if strings.HasPrefix(s.path, "postgres://") {
		driver = "pgx"
	}
	db, err := sql.Open(driver, s.path)
	s.check(err)
	defer db.Close()
	if err := db.QueryRow(statements).Scan(&value); !errors.Is(err, sql.ErrNoRows) {
		s.check(err)
	}
	return value
}

// invitingSite has 10,000 rows, which fill several blocks.
func invitingSite(t *testing.T) *joinSite {
	hq := &joinSite{t: t, path: filepath.Join(t.TempDir(), "hq.db")}
	hq.sql(`PRAGMA journal_mode = WAL; CREATE TABLE t(id INTEGER PRIMARY KEY, n, v); CREATE TABLE twins(a); INSERT INTO twins VALUES(1), (1);
		WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 10000) INSERT INTO t SELECT i, 0, hex(randomblob(20)) FROM c`)
	_, err := sysremote.Init(t.Context(), hq.path, sysremote.Setup{Name: "hq"}, sysremote.Options{})
	hq.check(err)
	return hq.open()
}

func (s *joinSite) invite(remote string, o sysremote.InviteOptions) string {
	s.t.Helper()
	file := filepath.Join(s.t.TempDir(), "invitation")
	_, err := s.Invite(s.t.Context(), remote, file, o)
	s.check(err)
	text, err := os.ReadFile(file)
	s.check(err)
	return string(text)
}

func joinedSite(t *testing.T, invitation string) *joinSite {
	s := &joinSite{t: t, path: filepath.Join(t.TempDir(), "remote.db")}
	_, err := sysremote.Join(t.Context(), s.path, sysremote.Joining{Invitation: invitation}, sysremote.Options{})
	s.check(err)
	return s.open()
}

// run is one run of the agent, on messages that must all be good. It returns those that it sends.
func (s *joinSite) run(arrived ...[]byte) (sent [][]byte) {
	s.t.Helper()
	const limit = 50_000
	ctx := s.t.Context()
	verdicts, err := s.Receive(ctx, arrived)
	s.check(errors.Join(append(verdicts, err)...))
	_, err = s.Apply(ctx, sysremote.ApplyOptions{})
	s.check(err)
	sendings, err := s.Outgoing(ctx, sysremote.SendOptions{Limit: limit})
	s.check(err)
	for _, sending := range sendings {
		for {
			m, err := sending.Next(limit)
			if s.check(err); m == nil {
				break
			}
			sent = append(sent, m.Data)
			sending.Put()
		}
	}
	s.check(s.Sent(ctx, sendings...))
	return sent
}

func (s *joinSite) refuses(messages [][]byte) {
	s.t.Helper()
	verdicts, err := s.Receive(s.t.Context(), messages)
	if s.check(err); len(verdicts) == 0 || slices.Contains(verdicts, nil) {
		s.t.Fatalf("the verdicts are %v", verdicts)
	}
}

func (s *joinSite) wantStage(want sysremote.JoinStage) {
	s.t.Helper()
	status, err := s.Status()
	if s.check(err); status.Peers[0].Joining != want {
		s.t.Fatalf("%s is at the stage %q, not %q", status.Site, status.Peers[0].Joining, want)
	}
}

// agreesWith lets the two talk, starting with what is on its way down, and compares their rows.
func (s *joinSite) agreesWith(hq *joinSite, down ...[]byte) {
	s.t.Helper()
	for range 8 {
		down = hq.run(s.run(down...)...)
	}
	const rows = "SELECT (SELECT group_concat(id || ' ' || n || v) FROM t) || (SELECT sum(a) FROM twins)"
	if len(down) > 0 || s.sql(rows) != hq.sql(rows) {
		s.t.Fatalf("the sites differ, or are not silent (%d messages)", len(down))
	}
	s.wantStage("")
}

func TestJoinWhileTheApplicationAndTheAgentGoOn(t *testing.T) {
	hq := invitingSite(t)
	agent := (&joinSite{t: t, path: hq.path}).open()
	hq.copying = func() {
		hq.sql("UPDATE t SET n = n + 1 WHERE id IN (1, 9999); INSERT INTO twins VALUES(1)")
		if sent := agent.run(); len(sent) > 0 {
			t.Error("a message left before the load was in the log")
		}
	}
	shop := joinedSite(t, hq.invite("shop", sysremote.InviteOptions{}))
	shop.agreesWith(hq)
	if n := shop.sql("SELECT sum(n) FROM t"); n != "4" {
		t.Errorf("%s of the 4 updates arrived", n)
	}
	if blocks := hq.sql("SELECT count(*) FROM sysremotelog"); blocks != "0" {
		t.Errorf("%s blocks stay in the log", blocks)
	}
}

func TestJoinAcrossEngines(t *testing.T) {
	engines := map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { return filepath.Join(t.TempDir(), "site.db") },
		"postgres": func(t *testing.T) string { return servers.SharedPostgres(t).NewDatabase(t).OwnerURL },
	}
	for _, pair := range [][2]string{{"postgres", "sqlite"}, {"sqlite", "postgres"}, {"postgres", "postgres"}} {
		t.Run(pair[0]+" invites "+pair[1], func(t *testing.T) {
			hq, shop := &joinSite{t: t, path: engines[pair[0]](t)}, &joinSite{t: t, path: engines[pair[1]](t)}
			hq.sql("CREATE TABLE t(id bigint PRIMARY KEY, n bigint)")
			hq.sql("WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 5000) INSERT INTO t SELECT i, 0 FROM c")
			_, err := sysremote.Init(t.Context(), hq.path, sysremote.Setup{Name: "hq"}, sysremote.Options{})
			hq.check(err)
			joining := sysremote.Joining{Invitation: hq.open().invite("shop", sysremote.InviteOptions{})}
			_, err = sysremote.Join(t.Context(), shop.path, joining, sysremote.Options{})
			shop.check(err)
			hq.sql("UPDATE t SET n = 1 WHERE id = 1")
			hq.run(shop.run(hq.run(shop.open().run()...)...)...)
			shop.sql("UPDATE t SET n = 10 WHERE id = 2")
			hq.run(shop.run()...)
			for _, site := range []*joinSite{hq, shop} {
				if got := site.sql("SELECT count(*) || ' ' || sum(n) FROM t"); got != "5000 11" {
					t.Errorf("the rows and their sum are %s", got)
				}
			}
		})
	}
}

func TestJoinRepeatsItsAcceptanceEverMoreRarely(t *testing.T) {
	shop := joinedSite(t, invitingSite(t).invite("shop", sysremote.InviteOptions{}))
	var runs []int
	for run := range 10 {
		if len(shop.run()) > 0 {
			runs = append(runs, run)
		}
	}
	if !slices.Equal(runs, []int{0, 1, 3, 7}) {
		t.Errorf("it was sent in the runs %v", runs)
	}
}

func TestJoinSurvivesTheLossOfTheWholeLoad(t *testing.T) {
	hq := invitingSite(t)
	shop := joinedSite(t, hq.invite("shop", sysremote.InviteOptions{}))
	hq.wantStage(sysremote.Invited)
	hq.run(shop.run()...)
	hq.wantStage(sysremote.Loading)
	shop.wantStage(sysremote.Invited)
	shop.agreesWith(hq)
	hq.wantStage("")
}

func TestJoinShowsNoPartOfTheLoad(t *testing.T) {
	hq := invitingSite(t)
	shop := joinedSite(t, hq.invite("shop", sysremote.InviteOptions{}))
	load := hq.run(shop.run()...)
	request := shop.run(slices.Delete(load, 2, 3)...)
	shop.wantStage(sysremote.Loading)
	if rows := shop.sql("SELECT count(*) FROM t"); rows != "0" {
		t.Errorf("%s rows can be seen", rows)
	}
	shop.agreesWith(hq, hq.run(request...)...)
}

func TestJoinWorksOnce(t *testing.T) {
	hq := invitingSite(t)
	invitation := hq.invite("shop", sysremote.InviteOptions{})
	shop, second := joinedSite(t, invitation), joinedSite(t, invitation)
	acceptance := shop.run()
	load := hq.run(acceptance...)
	hq.refuses(second.run())
	second.refuses(load)
	shop.agreesWith(hq, load...)
	// The first one's acceptance may come again at any time.
	shop.agreesWith(hq, hq.run(acceptance...)...)
}

func TestJoinOfAWithdrawnInvitationGetsNothing(t *testing.T) {
	hq := invitingSite(t)
	late := joinedSite(t, hq.invite("shop", sysremote.InviteOptions{}))
	shop := joinedSite(t, hq.invite("shop", sysremote.InviteOptions{Replace: true}))
	hq.refuses(late.run())
	shop.agreesWith(hq)
}

func TestJoinGetsOnlyItsShare(t *testing.T) {
	hq := invitingSite(t)
	_, err := hq.Exec(t.Context(), "CREATE PUBLICATION few (TABLE t (id, v) WHERE id < 4); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO few FOR shop")
	hq.check(err)
	shop := joinedSite(t, hq.invite("shop", sysremote.InviteOptions{}))
	shop.run(hq.run(shop.run()...)...)
	const held = `SELECT (SELECT count(*) FROM t) || ' ' || (SELECT group_concat(name) FROM pragma_table_info('t')) || ' ' ||
		(SELECT count(*) FROM sqlite_master WHERE name = 'twins')`
	if got := shop.sql(held); got != "3 id,v 0" {
		t.Errorf("got %q", got)
	}
}

func TestJoinBelowASiteThatJoined(t *testing.T) {
	hq := invitingSite(t)
	region := joinedSite(t, hq.invite("region", sysremote.InviteOptions{}))
	region.agreesWith(hq)
	joinedSite(t, region.invite("shop", sysremote.InviteOptions{})).agreesWith(region)
}

func TestJoinAfterAnInterruptedInvite(t *testing.T) {
	hq := invitingSite(t)
	ctx, cancel := context.WithCancel(t.Context())
	hq.copying = cancel
	file := filepath.Join(t.TempDir(), "invitation")
	if _, err := hq.Invite(ctx, "shop", file, sysremote.InviteOptions{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the file is left: %v", err)
	}
	joinedSite(t, hq.invite("shop", sysremote.InviteOptions{})).agreesWith(hq)
}
