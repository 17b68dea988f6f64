package statement_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/statement"
)

func TestSharesAreDumpedAsTheyAreMeant(t *testing.T) {
	const joined = "TABLE customer SUBSCRIBE BY (SELECT total FROM invoice WHERE invoice.customer = customer.id)"
	for part, want := range map[string]string{
		joined: joined,
		`TABLE customer SUBSCRIBE BY ((select distinct I.total from dba.invoice AS i where (main.customer."id" == customer)))`: joined,
		"TABLE product SUBSCRIBE BY (SELECT qty FROM stock s WHERE id = s.product AND (shop = active)) ALLOW HANDOVER": "TABLE product " +
			"SUBSCRIBE BY (SELECT qty FROM stock WHERE stock.product = product.id AND stock.shop = product.active) ALLOW HANDOVER",
		"TABLE journal FOLLOWS stock (text, at), TABLE stock": "TABLE journal FOLLOWS stock (text, at)",
		"TABLE journal WHERE at > 0 UPLOAD ONLY":              "TABLE journal WHERE at > 0 UPLOAD ONLY",
		"TABLE customer SUBSCRIBE BY region ALLOW HANDOVER":   "TABLE customer SUBSCRIBE BY region ALLOW HANDOVER",
	} {
		script := "CREATE PUBLICATION p (" + part + ")"
		for range 2 {
			c := newSite()
			if _, err := statement.Run(script, c, sqlite{}); err != nil {
				t.Fatalf("%s: %v", script, err)
			}
			if script = statement.Dump(c); !strings.Contains(script, want) {
				t.Errorf("%s is dumped as %s", part, script)
			}
		}
	}
}

func TestOtherSubqueriesAreRefusedByName(t *testing.T) {
	const from, equal = "SELECT total FROM invoice", " WHERE invoice.customer = customer.id"
	for query, want := range map[string]string{
		"(" + from + ")":                                       "a SELECT without WHERE",
		from + equal:                                           "a SELECT without parentheses",
		"(" + from + ", stock" + equal + ")":                   "more than one table",
		"(" + from + " JOIN stock ON 1" + equal + ")":          "take JOIN",
		"(" + from + equal + " OR 1)":                          "take OR",
		"(" + from + equal + " UNION SELECT 1)":                "take UNION",
		"(" + from + equal + " ORDER BY 1 LIMIT 1)":            "take ORDER BY",
		"(" + from + equal + " AND total > 0)":                 "the condition",
		"(" + from + equal + " AND total = 1)":                 "the expression 1",
		"(" + from + " WHERE customer >= customer.id)":         "the condition",
		"(" + from + " WHERE customer = id)":                   "both of invoice",
		"(" + from + " WHERE customer = (SELECT 1))":           "a subquery inside another",
		"(" + from + " WHERE stock.shop = customer.id)":        "stock is neither",
		"(" + from + " WHERE custmer = customer.id)":           "did you mean customer",
		"(" + from + equal + " AND)":                           "an empty condition",
		"lower((" + from + equal + "))":                        "a subquery inside an expression",
		"(SELECT max(total) FROM invoice" + equal + ")":        "max(total)",
		"(SELECT total, id FROM invoice" + equal + ")":         "more than one column",
		"(SELECT region FROM invoice" + equal + ")":            "not of invoice",
		"(SELECT c.name FROM customer c WHERE c.id = parent)":  "with itself",
		"(SELECT text FROM search WHERE search.id = parent)":   "cannot be replicated",
		"(SELECT value FROM json_each(name) WHERE key = code)": "for a table",
	} {
		_, err := statement.Run("CREATE PUBLICATION p (TABLE customer SUBSCRIBE BY "+query+")", newSite(), sqlite{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
}

func TestUploadOnlyGoesOneWay(t *testing.T) {
	const subscribed = "CREATE PUBLICATION p (TABLE stock UPLOAD ONLY); GRANT REMOTE TO a; CREATE SUBSCRIPTION TO p FOR a;"
	for script, want := range map[string]string{
		"CREATE PUBLICATION p (TABLE stock UPLOAD ONLY READ ONLY)":                          "cannot be READ ONLY",
		"CREATE PUBLICATION p (TABLE customer UPLOAD ONLY, TABLE invoice FOLLOWS customer)": "make both UPLOAD ONLY",
		subscribed + "CREATE PUBLICATION q (ALL TABLES); CREATE SUBSCRIPTION TO q FOR a":    "UPLOAD ONLY in both",
		subscribed + "CREATE TARGET FOR a TABLE stock NAME copy":                            "would get no rows",
	} {
		if _, err := statement.Run(script, newSite(), sqlite{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}
