package ddl

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"example.org/dbremote/testsuite/servers"
)

func TestUnknownFormsAreRefused(t *testing.T) {
	for _, c := range []struct {
		kind, sql string
		known     bool
	}{
		{"f", `FOREIGN KEY (a, PERIOD "B") REFERENCES s.p(a, PERIOD b) MATCH FULL ON DELETE SET NULL (a) DEFERRABLE NOT ENFORCED`, true},
		{"u", "UNIQUE NULLS NOT DISTINCT (a, b WITHOUT OVERLAPS) INCLUDE (c) DEFERRABLE INITIALLY DEFERRED", true},
		{"c", "CHECK ((a IS NULL OR COALESCE(b, 1) > 0)) NO INHERIT NOT VALID", true},
		{"x", "EXCLUDE USING gist (a WITH OPERATOR(ext.&&)) WHERE ((b IS TRUE))", true},
		{"f", "FOREIGN KEY (EACH ELEMENT OF a) REFERENCES p(id)", false},
		{"f", "FOREIGN KEY (a, b) REFERENCES p(a, b) MATCH PARTIAL", false},
		{"c", "CHECK ((a > 0)) DISABLED", false},
		{"z", "CHECK ((a > 0))", false},
	} {
		r := relation{Constraints: []constraint{{Name: "k", Kind: c.kind, SQL: c.sql}}}
		if form := r.unknownForm(); (form == "") != c.known {
			t.Errorf("%s: got %q", c.sql, form)
		}
	}
	if r := (relation{Columns: []attribute{{Name: "a", Generated: "z"}}}); r.unknownForm() == "" {
		t.Error("a new kind of generated column is taken for a known one")
	}
}

// reviewed lists the columns of the system catalogs of versions 14 to 18. Each is either
// read, or is part of a definition that the server prints, or has no bearing on what a row may hold.
var reviewed = map[string]string{
	"pg_constraint": `oid conname connamespace contype condeferrable condeferred conenforced convalidated conrelid contypid conindid
		conparentid confrelid confupdtype confdeltype confmatchtype conislocal coninhcount connoinherit conperiod conkey confkey
		conpfeqop conppeqop conffeqop confdelsetcols conexclop conbin`,
	"pg_index": `indexrelid indrelid indnatts indnkeyatts indisunique indnullsnotdistinct indisprimary indisexclusion indimmediate
		indisclustered indisvalid indcheckxmin indisready indislive indisreplident indkey indcollation indclass indoption indexprs indpred`,
	"pg_attribute": `attrelid attname atttypid attstattarget attlen attnum attndims attcacheoff atttypmod attbyval attalign attstorage
		attcompression attnotnull atthasdef atthasmissing attidentity attgenerated attisdropped attislocal attinhcount attcollation attacl
		attoptions attfdwoptions attmissingval`,
	"pg_collation": `oid collname collnamespace collowner collprovider collisdeterministic collencoding collcollate collctype
		colliculocale colllocale collicurules collversion`,
	"pg_range":    "rngtypid rngsubtype rngmultitypid rngcollation rngsubopc rngcanonical rngsubdiff",
	"pg_inherits": "inhrelid inhparent inhseqno inhdetachpending",
	"pg_sequence": "seqrelid seqtypid seqstart seqincrement seqmax seqmin seqcache seqcycle",
	"pg_publication": `oid pubname pubowner puballtables pubinsert pubupdate pubdelete pubtruncate pubviaroot
		pubgencols`,
	"pg_publication_rel": "oid prpubid prrelid prqual prattrs",
}

func TestEveryColumnOfTheServersCatalogsWasReviewed(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), servers.SharedPostgres(t).NewDatabase(t).OwnerURL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	for table, columns := range reviewed {
		found, err := queryRows[struct{ Name string }](New(conn).db,
			"SELECT attname AS name FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0", table)
		if err != nil {
			t.Fatal(err)
		}
		for _, column := range found {
			if !slices.Contains(strings.Fields(columns), column.Name) {
				t.Errorf("%s.%s is new: read it, or refuse what it describes", table, column.Name)
			}
		}
	}
}
