package promises

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

// The tests here run the first release beside this program.

const (
	shopSchema = `CREATE TABLE item(id integer PRIMARY KEY, name text UNIQUE, sold integer, manual text);
		CREATE TABLE line(id integer PRIMARY KEY, item integer REFERENCES item); CREATE TABLE visit(day text)`
	sumSales = "RESOLVE UPDATE OF sold ON item BY SUM"
)

// newShop returns a top site of the first release. Its one item has a value that is large enough to travel as an edit.
func newShop(n *rig.Net, database func(name string, statements ...string) *rig.Site) *rig.Site {
	hq := database("hq", shopSchema, "INSERT INTO item VALUES(1, 'tea', 0, '"+largeText+"')").Use(rig.FirstRelease(n)).Init()
	hq.Do("sql", "-e", sumSales)
	return hq
}

// sell makes changes that show if they are applied twice, or not at all.
func sell(site *rig.Site, id int) {
	site.Write(fmt.Sprintf(`INSERT INTO item VALUES(%d, 'item %[1]d', 0, ''); INSERT INTO line(id, item) VALUES(%[1]d, %[1]d);
		UPDATE item SET sold = sold + 1 WHERE id = 1; INSERT INTO visit VALUES('today')`, id))
}

func wantSales(site *rig.Site, sales int) {
	for _, query := range []string{"SELECT sold FROM item WHERE id = 1", "SELECT count(*) FROM line", "SELECT count(*) FROM visit"} {
		site.Want(query, strconv.Itoa(sales))
	}
}

// upgradeInTurn upgrades one site after another, while all write and the top changes its schema. sites starts with the top.
func upgradeInTurn(n *rig.Net, sites []*rig.Site, order ...int) {
	hq, sales := sites[0], 0
	for step, next := range order {
		hq.Write(fmt.Sprintf("UPDATE item SET manual = manual || '!' WHERE id = 1; ALTER TABLE line ADD COLUMN c%d integer DEFAULT 7", step))
		for i, site := range sites {
			sales++
			if sell(site, 100+sales); i == next {
				site.Use(n.Program) // It finds what the first release has captured, stored and sent.
			}
			site.Do("run")
		}
		for _, site := range sites {
			site.Do("run")
		}
	}
	endsWell(n, sites, "item", "line", "visit")
	wantSales(hq, sales)
	hq.Want("SELECT length(manual) FROM item WHERE id = 1", strconv.Itoa(len(largeText)+len(order)))
}

func TestATreeIsUpgradedSiteBySite(t *testing.T) {
	for name, order := range map[string][]int{"downward": {0, 1, 2, 3}, "upward": {3, 2, 1, 0}, "all_but_the_middle": {2, 0, 3}} {
		t.Run(name, func(t *testing.T) {
			n, first := rig.New(t), rig.FirstRelease(t)
			hq := newShop(n, n.SQLite)
			region := hq.Extract(n.SQLite("region").Use(first))
			upgradeInTurn(n, []*rig.Site{hq, region, region.Extract(n.SQLite("shop").Use(first)), hq.Extract(n.SQLite("depot").Use(first))}, order...)
		})
	}
}

func TestPostgresIsUpgradedSiteBySite(t *testing.T) {
	for name, order := range map[string][]int{"downward": {0, 1}, "upward": {1, 0}} {
		t.Run(name, func(t *testing.T) {
			n := rig.New(t)
			hq := newShop(n, n.Postgres)
			upgradeInTurn(n, []*rig.Site{hq, hq.Extract(n.Postgres("shop").Use(rig.FirstRelease(t)))}, order...)
		})
	}
}

func TestTheFirstReleaseJoinsAnUpgradedSite(t *testing.T) {
	n := rig.New(t)
	hq, shop := newShop(n, n.SQLite).Use(n.Program), n.SQLite("shop").Use(rig.FirstRelease(t))
	hq.Do("invite", "shop", "shop.invitation")
	shop.Do("join", "shop.invitation")
	n.Settle(shop, hq)
	for _, site := range []*rig.Site{hq, shop} {
		site.Write("INSERT INTO line(item) VALUES(1)") // The two must pick different ids.
	}
	endsWell(n, []*rig.Site{hq, shop}, "item", "line")
	hq.Want("SELECT count(*) FROM line", "2")
}

func TestAStandbyThatIsUpgradedLateLearnsWhoHasUploadedARow(t *testing.T) {
	n := rig.New(t)
	hq := newShop(n, n.SQLite).Write(readings)
	depot := hq.Extract(n.SQLite("depot").Use(rig.FirstRelease(t)))
	hq.Use(n.Program).Do("sql", "-e", "GRANT REMOTE TO shop; "+standbyAndUploads)
	shop := hq.Extract(n.SQLite("shop"))
	sell(shop.Write("INSERT INTO reading VALUES(1, 0.5)"), 3)
	shop.Do("run")
	hq.Do("run")
	if warned := depot.Do("run").Stderr; strings.Contains(warned, "malformed") {
		t.Errorf("the first release was sent what it cannot read:\n%s", warned)
	}
	n.Settle(depot.Use(n.Program), hq, shop)
	uses(depot, "maker")
	depot.Do("promote")
	wantTakeover(n, depot, shop)
}

func TestASiteGoesBackToTheFirstReleaseWithItsBackup(t *testing.T) {
	for restored, name := range []string{"hq", "shop"} {
		t.Run(name, func(t *testing.T) {
			n, first := rig.New(t), rig.FirstRelease(t)
			hq := newShop(n, n.SQLite)
			sites := []*rig.Site{hq, hq.Extract(n.SQLite("shop").Use(first))}
			site, peer := sites[restored], sites[1-restored]
			backup, err := os.ReadFile(site.Database)
			n.Must(err)
			n.Settle(site.Use(n.Program), peer.Use(n.Program))
			sell(site, 2)
			sell(peer, 3)
			n.Settle(sites...)
			peer.Write("UPDATE item SET manual = manual || '!' WHERE id = 1").Do("run")

			n.Must(os.WriteFile(site.Database, backup, 0o600))
			site.Use(first).Do("recover", peer.Name)
			endsWell(n, sites, "item", "line", "visit")
			wantSales(site, 2)
			site.Want("SELECT manual FROM item WHERE id = 1", largeText+"!")
		})
	}
}
