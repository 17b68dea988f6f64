package sysremote_test

import "testing"

func TestTheFirstRunUpgradesAnIdleSite(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	n.settle()
	for _, s := range []*site{hq, shop} {
		s.write("UPDATE sysremotesite SET format = 1; DROP TABLE sysremoteleap")
	}
	before := string(hq.file())
	status, err := hq.Status()
	n.must(err)
	n.equal(len(status.Problems), 0)
	n.equal(string(hq.file()) == before, true)

	n.settle()
	for _, s := range []*site{hq, shop} {
		s.has("(SELECT format FROM sysremotesite)", "2")
		s.has("(SELECT name FROM sqlite_master WHERE name = 'sysremoteleap')", "sysremoteleap")
		s.has("sysremoteexception", "")
	}
	before = string(hq.file())
	n.settle()
	n.equal(string(hq.file()) == before, true)
}
