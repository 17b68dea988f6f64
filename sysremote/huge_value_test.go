package sysremote_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"

	"example.org/dbremote/sysremote"
)

func (s *site) hashOfValues() string {
	s.net.Helper()
	var text, blob []byte
	s.net.must(s.app.QueryRow("SELECT a, b FROM huge").Scan(&text, &blob))
	return fmt.Sprintf("%d %x %d %x", len(text), sha256.Sum256(text), len(blob), sha256.Sum256(blob))
}

// Huge values are read from overflow pages or in chunks, bound in place, and logged in pieces.
func TestHugeValuesArriveExactly(t *testing.T) {
	const columns = "CREATE TABLE huge(id int PRIMARY KEY, a text, flag int, b bytea)"
	for name, top := range map[string]func(*net) *site{
		"small pages": func(n *net) *site { return n.database("hq", "PRAGMA page_size = 1024;"+columns) },
		"postgres":    func(n *net) *site { return n.postgres("hq", columns) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := top(n).top()
			shop := hq.extractInto(n.database("shop", ""), sysremote.Extraction{})
			text, blob := make([]byte, 8<<20+1), make([]byte, 8<<20+12345)
			for i := range text {
				text[i] = `ab\x'`[i%5]
			}
			_, _ = rand.NewChaCha8([32]byte{}).Read(blob)
			for i, step := range []struct {
				writer *site
				sql    string
			}{
				{hq, "INSERT INTO huge VALUES(1, $1, 0, $2)"},
				{shop, "UPDATE huge SET a = $1, b = $2"},
				{hq, "UPDATE huge SET a = $1, b = $2, flag = 1"},
			} {
				text[i], blob[i<<20] = '!', blob[i<<20]+1
				_, err := step.writer.app.Exec(step.sql, string(text), blob)
				n.must(err)
				want := step.writer.hashOfValues()
				n.settle()
				n.equal([]string{hq.hashOfValues(), shop.hashOfValues(), hq.lost()}, []string{want, want, ""})
			}
			for _, s := range n.sites {
				n.equal(s.query("SELECT count(*) FROM "+s.controlTable("sysremotepiece")), 0)
			}
		})
	}
}
