package sysremote_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"example.org/dbremote/sysremote"
)

// traces requires that the site's files, with its journals, hold the word "diagnosis" so many times.
func (s *site) traces(want int) {
	n := s.net
	n.Helper()
	n.must(s.Close())
	files, err := filepath.Glob(s.path + "*")
	n.must(err)
	count := 0
	for _, file := range files {
		content, err := os.ReadFile(file)
		n.must(err)
		count += bytes.Count(content, []byte("diagnosis"))
	}
	if count != want {
		n.Errorf("the files of %s hold the value %d times, want %d", s.name, count, want)
	}
}

func TestErasedValuesLeaveNoTrace(t *testing.T) {
	const (
		schema = "CREATE TABLE t(id TEXT PRIMARY KEY, region, v); CREATE INDEX by_v ON t(v); CREATE TABLE other(id INTEGER PRIMARY KEY);"
		erase  = "PRAGMA secure_delete = ON;"
	)
	few := erase + "INSERT INTO t VALUES('diagnosis', 'north', 'diagnosis')"
	many := erase + series(3000) + "INSERT INTO t SELECT i * 7919 % 3001, 'north', 'diagnosis' || printf('%.*c', i * 31 % 200, '.') FROM n"
	stories := map[string]func(hq, shop *site) (clean []*site){
		"deleted above": func(hq, shop *site) []*site {
			hq.write(erase + "DELETE FROM t")
			return []*site{hq, shop}
		},
		"deleted below": func(hq, shop *site) []*site {
			shop.write(erase + "DELETE FROM t")
			return []*site{hq, shop}
		},
		"overwritten": func(hq, shop *site) []*site {
			hq.write(erase + "UPDATE t SET v = 'none', id = replace(id, 'diagnosis', 'x')")
			return []*site{shop}
		},
		"left the share": func(hq, shop *site) []*site {
			hq.write("UPDATE t SET region = 'south'")
			return []*site{shop}
		},
		"column cut from the share": func(hq, shop *site) []*site {
			hq.write(erase + "DELETE FROM t WHERE id = 'diagnosis'")
			hq.admin("ALTER PUBLICATION p ALTER TABLE t (id, region) SUBSCRIBE BY region")
			return []*site{shop}
		},
		"lost a conflict": func(hq, shop *site) []*site {
			hq.write(erase + "DELETE FROM t")
			shop.write(erase + "UPDATE t SET v = 'diagnosis 2' WHERE rowid = 1")
			hq.net.settle()
			for _, e := range hq.exceptions() {
				hq.net.must(hq.Discard(hq.net.Context(), e.ID))
			}
			hq.write(erase + "DELETE FROM t")
			return []*site{hq, shop}
		},
		"uninstalled with a backlog": func(hq, _ *site) []*site {
			hq.write(erase + "UPDATE t SET v = 'diagnosis 2' WHERE rowid = 1")
			hq.send()
			hq.write(erase + "DELETE FROM t")
			_, err := sysremote.Uninstall(hq.net.Context(), hq.path, sysremote.Removal{Force: true}, sysremote.Options{})
			hq.net.must(err)
			hq.net.sites = nil
			return []*site{hq}
		},
	}
	for name, story := range stories {
		for variant, c := range map[string]struct{ mode, fill string }{
			"one row in WAL": {"WAL", few}, "many rows": {"DELETE", many}, "persistent journal": {"PERSIST", few},
		} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				n := newNet(t)
				mode := "PRAGMA journal_mode = " + c.mode + ";"
				hq := n.top(mode+schema, sysremote.Setup{Empty: true})
				hq.admin("CREATE PUBLICATION p (TABLE t SUBSCRIBE BY region, TABLE other);" +
					"GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p ('north') FOR shop")
				shop := hq.extract("shop")
				for _, s := range n.sites {
					s.app.SetMaxIdleConns(1) // An application that stays connected keeps the WAL file.
					s.write(mode + "SELECT * FROM t")
				}
				hq.write(c.fill)
				n.settle()
				clean := story(hq, shop)
				n.settle()
				for _, s := range clean {
					s.traces(0)
				}
			})
		}
	}
}

func TestExtractedFileNeverHeldOtherRows(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(id INTEGER PRIMARY KEY, region, v, hidden); CREATE TABLE local(v); INSERT INTO local VALUES('diagnosis');"+
		"INSERT INTO t VALUES(1, 'north', 'diagnosis', 'diagnosis'), (2, 'south', 'diagnosis', 'diagnosis')", sysremote.Setup{Empty: true})
	hq.admin("CREATE PUBLICATION p (TABLE t (id, region, v) SUBSCRIBE BY region); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p ('north') FOR shop")
	hq.extract("shop").traces(1)
}
