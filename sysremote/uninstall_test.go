package sysremote_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

// uninstall returns what a person is told.
func (s *site) uninstall(force bool) (string, error) {
	report, err := sysremote.Uninstall(s.net.Context(), s.path, sysremote.Removal{Force: force}, patient)
	if err != nil {
		return "", err
	}
	return strings.Join(report.Caveats, " "), nil
}

func (s *site) uninstalls(force bool, saying string) {
	s.net.Helper()
	said, err := s.uninstall(force)
	if s.net.must(err); !strings.Contains(said, saying) || saying == "" && said != "" {
		s.net.Fatalf("it said %q, want %q", said, saying)
	}
}

func (s *site) staysInstalled(because string) {
	s.net.Helper()
	_, err := s.uninstall(false)
	s.net.refused(err, because)
}

const sqliteSchema = "SELECT type, name, sql FROM sqlite_master ORDER BY 1, 2"

func TestUninstallLeavesSQLiteAsItWasFound(t *testing.T) {
	for name, more := range map[string]string{
		"without counters": "",
		"with a counter":   "CREATE TABLE own(id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO own VALUES(7000), (7001); DELETE FROM own WHERE id = 7001",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.database("hq", `CREATE TABLE t(id INTEGER PRIMARY KEY /* mine */, v); INSERT INTO t VALUES(6000, 'AUTOINCREMENT');
				CREATE TABLE "u ""1"""(id INTEGER NOT NULL, v DEFAULT 'x', CONSTRAINT pk PRIMARY KEY (id)); CREATE VIEW w AS SELECT * FROM t;`+more)
			before := hq.query(sqliteSchema)
			n.must(hq.initialize(sysremote.Setup{GlobalKeys: true}))
			hq.open().extract("shop")
			n.settle()
			release, err := hq.Lock(sysremote.MainChannel)
			n.must(err)
			if _, err := hq.uninstall(true); !errors.Is(err, sysremote.ErrTaken) {
				t.Fatalf("under a running agent: %v", err)
			}
			release()
			var key []byte
			n.must(hq.app.QueryRow("SELECT secret FROM sysremotekey").Scan(&key))

			hq.uninstalls(false, "Nobody will receive what shop may send")
			n.equal(hq.query(sqliteSchema), before)
			n.equal(hq.query("PRAGMA integrity_check"), "ok")
			n.equal(bytes.Contains(hq.file(), key), false)
			beside, _ := filepath.Glob(hq.path + "?*")
			n.equal(beside, "[]")
			n.equal(hq.query("INSERT INTO t(v) VALUES(1) RETURNING id"), "6001")
			if more != "" {
				n.equal(hq.query("SELECT * FROM sqlite_sequence"), "own 7001")
			}
			hq.staysInstalled("is not a dbremote site")
			n.must(hq.initialize(sysremote.Setup{GlobalKeys: true}))
		})
	}
}

func TestUninstallNeverHandsOutAnIDAgain(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES(6000)", sysremote.Setup{})
	hq.extract("shop")
	hq.write("INSERT INTO t DEFAULT VALUES; DELETE FROM t")
	n.settle()
	hq.uninstalls(false, "Nobody will receive what shop may send")
	n.equal(hq.query("INSERT INTO t DEFAULT VALUES RETURNING id"), "40001")
}

func TestUninstallSaysWhatWouldBeLost(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	shop.write("INSERT INTO t VALUES(1, 'shop')")
	shop.staysInstalled("1 unsent change")
	shop.send()
	shop.staysInstalled("1 change without a confirmation from hq")
	_, err := hq.Receive(n.Context(), dataOf(hq.take()))
	n.must(err)
	hq.write("INSERT INTO t VALUES(1, 'hq')")
	hq.staysInstalled("1 unsent change and 1 unapplied message from shop. First run the agent")
	n.settle()
	hq.staysInstalled("1 exception")
	hq.uninstalls(true, "It still had 1 exception, which will not be delivered or applied now")
	shop.uninstalls(false, `REVOKE REMOTE FROM "shop"`)
	shop.has("t", "1 hq")
}

func TestUninstallDoesWithoutAWholeSite(t *testing.T) {
	for damage, refusal := range map[string]string{
		"DROP TABLE sysremotecapture":              "writes to t that capture may have missed",
		"DROP TABLE t":                             "writes to t that capture may have missed",
		"DROP TABLE sysremoteuser":                 "cannot be checked",
		"UPDATE sysremotesite SET catalog = 'bad'": "cannot be checked",
	} {
		t.Run(damage, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.pair(plainTable)
			hq.write(damage)
			hq.staysInstalled(refusal)
			_, err := hq.uninstall(true)
			n.must(err)
			n.equal(hq.query("SELECT name FROM sqlite_master WHERE sql LIKE '%sysremote%'"), "")
		})
	}
}

func TestUninstallSparesWhatIsTheApplications(t *testing.T) {
	n := newNet(t)
	hq := n.top(plainTable, sysremote.Setup{})
	hq.write("CREATE TABLE sysremoteuser_copy AS SELECT 1; CREATE VIEW monitor AS SELECT * FROM SYSREMOTEUSER")
	before := hq.query(sqliteSchema)
	_, err := hq.uninstall(true)
	n.refused(err, "the view monitor uses a table of dbremote's")
	n.equal(hq.query(sqliteSchema), before)
	hq.write("DROP VIEW monitor")
	hq.uninstalls(false, "The table sysremoteuser_copy stays")
	hq.has("sysremoteuser_copy", "1")
}

func TestRevokingEndsTheKeyAndFreesTheLog(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	hq.write("INSERT INTO t VALUES(1, 'news')")
	hq.send()
	// One message of the thief's is stored already, and one comes later.
	shop.write("INSERT INTO t VALUES(2, 'thief')")
	shop.send()
	_, err := hq.Receive(n.Context(), dataOf(hq.take()))
	n.must(err)
	shop.write("INSERT INTO t VALUES(3, 'thief')")
	shop.send()
	later := dataOf(hq.take())
	n.equal(hq.query("SELECT count(*) > 0 FROM sysremotelog"), "1")

	// The agent that is running hears of it, too.
	revoker, err := sysremote.Open(hq.path, sysremote.Options{})
	n.must(err)
	defer revoker.Close()
	for _, statement := range []string{"REVOKE REMOTE FROM shop", "GRANT REMOTE TO shop"} {
		_, err = revoker.Exec(n.Context(), statement)
		n.must(err)
		verdicts, err := hq.Receive(n.Context(), later)
		n.must(err)
		n.refused(verdicts[0], "it was revoked")
		for _, table := range []string{"sysremotekey", "sysremotelog", "sysremotequeue", "sysremoteinbox", "sysremotehistory"} {
			hq.has(table, "")
		}
		hq.write("UPDATE t SET v = v || '!'")
		n.equal(hq.run(), 0)
	}
	hq.has("t", "1 news!!")
}

// postgresSchema shows all that uninstalling could leave behind.
const postgresSchema = `SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_'
	UNION ALL SELECT concat_ws(' ', relname, relreplident) FROM pg_class WHERE relnamespace = 'public'::regnamespace
	UNION ALL SELECT indexrelid::regclass::text FROM pg_index WHERE indisreplident
	UNION ALL SELECT tgname FROM pg_trigger UNION ALL SELECT pubname FROM pg_publication
	UNION ALL SELECT concat_ws(' ', sequencename, last_value) FROM pg_sequences
	UNION ALL SELECT slot_name` + ownSlots + " ORDER BY 1"

func TestUninstallLeavesPostgresAsItWasFound(t *testing.T) {
	n := newNet(t)
	hq := n.onServer("hq", servers.SharedPostgres(n).NewDatabase(n).OwnerURL, `
		CREATE TABLE t(id bigserial PRIMARY KEY); INSERT INTO t SELECT FROM generate_series(1, 6); DELETE FROM t WHERE id = 6;
		CREATE TABLE "By ""index"""(a int NOT NULL); CREATE UNIQUE INDEX "I" ON "By ""index"""(a); ALTER TABLE "By ""index""" REPLICA IDENTITY USING INDEX "I";
		CREATE TABLE whole(a int); ALTER TABLE whole REPLICA IDENTITY FULL;
		CREATE TABLE nothing(a int); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
		CREATE TABLE parts(a int PRIMARY KEY) PARTITION BY RANGE (a); CREATE TABLE part PARTITION OF parts DEFAULT`)
	before := hq.query(postgresSchema)
	n.must(hq.initialize(sysremote.Setup{GlobalKeys: true, KeyBlockSize: 10}))
	hq.reopen(nil).extract("shop")
	n.equal(hq.query("SELECT last_value FROM t_id_seq"), "39")
	hq.write("INSERT INTO parts VALUES(1)")
	hq.staysInstalled("1 unsent change")
	n.settle()

	hq.write("CREATE VIEW monitor AS SELECT * FROM sysremote.sysremoteuser")
	installed := hq.query(postgresSchema)
	hq.staysInstalled("view monitor depends on")
	n.equal(hq.query(postgresSchema), installed)
	hq.write("DROP VIEW monitor")
	hq.uninstalls(false, "shop")
	n.equal(hq.query(postgresSchema), before)
	hq.staysInstalled("is not a dbremote site")
}

func TestUninstallKeepsWhatPostgresTablesNeed(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(v); INSERT INTO t VALUES(1), ('a')", sysremote.Setup{})
	shop := hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{})
	shop.write("CREATE PUBLICATION theirs FOR TABLE t")
	shop.write("SELECT pg_drop_replication_slot(slot_name)" + ownSlots)
	shop.staysInstalled("writes to t that capture may have missed")
	shop.uninstalls(true, "Table t keeps REPLICA IDENTITY FULL: it is in the publication theirs, and could not be updated without. The domain public.sysremote_any stays: column v")
	shop.write("UPDATE t SET v = 'b'")
	n.equal(shop.query(postgresSchema), "information_schema; public; t f; theirs")
}
