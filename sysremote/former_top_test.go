package sysremote_test

import (
	"fmt"
	"testing"

	"example.org/dbremote/sysremote"
)

func TestFormerTopIsToldAndObeyedByNobody(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("")
	n.lose(hq)
	depot.promote()
	depot.run()
	north.run()
	hq.take() // The first notice is lost.
	hq.write("UPDATE product SET stock = 999")
	hq.run()
	n.contains(north.runRefusing(), "hq has been replaced")
	south.runRefusing() // It finds both in its inbox.
	n.contains(depot.runRefusing(), "hq has been replaced")
	hq.run()
	n.refused(hq.stopped(), "dbremote extract hq hq.db --replace --existing keep")
	n.contains(hq.problems(), "depot")
	hq.ringUp("after it was told")
	n.equal(hq.run(), 0)
	_, err := hq.Exec(n.Context(), "GRANT REMOTE TO late")
	n.refused(err, "has taken the place of hq")
	n.sold(depot)
}

func TestFormerTopRejoinsWithItsUnsentWork(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("")
	hq.write("INSERT INTO sale VALUES(1, 'north', 'deleted later'), (2, 'north', 'to delete'); INSERT INTO payroll VALUES(5)")
	n.settle()
	north.ringUp("passed on to the shops")
	hq.ringUp("sent to the shops")
	for _, s := range []*site{north, hq, north, south} {
		s.run()
	}
	south.ringUp("applied only")
	hq.ringUp("logged")
	south.run()
	hq.run()
	hq.ringUp("captured")
	hq.write("DELETE FROM sale WHERE id = 2")
	n.lose(hq)
	depot.promote()
	depot.write("DELETE FROM sale WHERE id = 1")
	north.ringUp("afterwards")
	n.settle()
	hq.run()
	n.must(hq.Close())
	depot.extractInto(hq, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	all := []string{"passed on to the shops", "sent to the shops", "applied only", "logged", "captured", "afterwards"}
	n.settleRefusing()
	n.sold(depot, all...)
	n.equal(hq.saleNotes(), depot.saleNotes())
	hq.has("payroll", "5")

	// It is a standby now, and can take its place back.
	south.ringUp("last")
	n.lose(depot)
	hq.promote()
	n.sold(hq, append(all, "last")...)
}

func TestFormerTopWaitsForARemoteThatMayHaveItsWork(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	hq.ringUp("at north too")
	hq.write("INSERT INTO sale VALUES(2, 'south', 'old')")
	hq.run()
	north.run()
	n.lose(hq)
	depot.promote()
	how := sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting}
	_, err := depot.Extract(n.Context(), "hq", hq.path, how)
	n.refused(err, "until north has turned")
	n.settle()
	depot.write("INSERT INTO sale VALUES(3, 'south', 'new')")
	n.must(hq.Close())
	depot.extractInto(hq, how)
	n.settleRefusing()
	n.everywhere("product", "1 -1")
	n.equal(hq.saleNotes(), "at north too; new; old")
	n.equal(depot.lost()+hq.lost(), "")
}

func TestFormerTopsWorkIsJudgedByTheRules(t *testing.T) {
	n := newNet(t)
	hq, depot, _, _ := n.fleet("")
	hq.write("INSERT INTO sale VALUES(1, 'north', 'a'), (2, 'north', 'a')")
	n.settle()
	hq.write("UPDATE sale SET note = 'hq'")
	n.lose(hq)
	depot.promote()
	depot.write("UPDATE sale SET note = 'depot' WHERE id = 1")
	n.settle()
	n.must(hq.Close())
	depot.extractInto(hq, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	n.settleRefusing()
	depot.has("sale", "1 north hq; 2 north hq")
	n.equal(len(depot.exceptions()), 1)
	n.contains(depot.lost(), "depot'")
}

func TestFormerTopFromABackupLosesNoRow(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	backup := hq.file()
	north.ringUp("after the backup")
	n.settle()
	n.lose(hq)
	depot.promote()
	n.settle()
	hq.restore(backup)
	n.lose(hq)
	hq.write("INSERT INTO sale VALUES(7, 'north', 'after the restore')")
	n.must(hq.Close())
	report, err := depot.Extract(n.Context(), "hq", hq.path, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	n.must(err)
	n.contains(fmt.Sprint(report.Caveats), "does not explain all its rows")
	hq.open()
	n.everywhere("product", "1 -1")
	n.equal(north.saleNotes(), "after the backup; after the restore")
}
