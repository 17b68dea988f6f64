package provenance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A database holds rows by table name. A table that it lacks cannot be read.
type database map[string][][]string

func (db database) Fits(*catalog.Table, catalog.Article) bool { return true }

func (db database) Sample(t *catalog.Table, keys []string, limit int) ([][]string, bool, error) {
	rows, readable := db[t.Name]
	if keys != nil {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row []string) bool { return !slices.Contains(keys, row[t.Key[0]]) })
	}
	return rows[:min(limit, len(rows))], readable, nil
}

// create adds a table that is written as "name: *key column | 1,a | 2,b".
func (db database) create(c *catalog.Catalog, text string) *catalog.Table {
	name, rest, _ := strings.Cut(text, ": ")
	lines := strings.Split(rest, " | ")
	described := &catalog.Table{Name: name}
	for i, column := range strings.Fields(lines[0]) {
		column, key := strings.CutPrefix(column, "*")
		if described.Columns = append(described.Columns, catalog.Column{Name: column}); key {
			described.Key = append(described.Key, i)
		}
	}
	db[name] = nil
	for _, line := range lines[1:] {
		db[name] = append(db[name], strings.Split(line, ","))
	}
	return c.Adopt(described)
}

// site returns a catalog that publishes all tables but three, which it restricts each in another way.
func site(db database) *catalog.Catalog {
	c := &catalog.Catalog{Exclude: []string{"payroll", "diary"}}
	db.create(c, "payroll: *id name salary grade created_at | 1,Ann Lee,52000,7,2024-01-01 | 2,Bob Ray,61000,9,2024-01-02")
	db.create(c, "diary: *id name v state | 1,monday,met the auditor,open | 2,tuesday,lunch,open").ObjectID = "diary"
	customer := db.create(c, "customer: *id name region | 1,Acme,north | 2,Bolt,south")
	staff := db.create(c, "staff: *id name iban | 1,Cy Young,DE4450010517 | 2,Di Moss,FR1420041010")
	db.create(c, "memo: *id name v state | 1,notice,shop shut,done")
	c.Publications = []*catalog.Publication{{Name: "p", All: true, Articles: []catalog.Article{
		{Table: customer.ID, SubscribeBy: "region"}, {Table: staff.ID, Columns: []change.ColumnID{1, 2}},
	}}}
	return c
}

// doubts screens a new table, and returns the names of the tables on whose account it is kept back.
func doubts(t *testing.T, db database, former, next *catalog.Catalog, table *catalog.Table) string {
	t.Helper()
	if _, err := (Change{Former: former, Next: next, Loaded: true}).Screen(db); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, origin := range next.Doubts(next.Publications[0], table) {
		names = append(names, origin.Name)
	}
	return strings.Join(names, " ")
}

func TestWhichNewTablesAreDoubted(t *testing.T) {
	for table, want := range map[string]string{
		// By values.
		"x: a | Ann Lee":                        "payroll",
		"x: a | ANN LEE | BOB RAY":              "payroll",
		"x: a | 52000.00 | 61000.0":             "payroll",
		"x: a b c | 1,7,other | 2,9,things":     "payroll",
		"x: a b | Acme,lunch":                   "diary customer",
		`x: *id a | 9,{"iban": "DE4450010517"}`: "staff",
		"x: a b | 1,north | 2,south":            "customer",
		"x: a b | 1,open":                       "diary",
		// By name and columns.
		"payroll_2023: *id name":                "payroll",
		"archive.diary: *id name v | 7,old,row": "diary",
		"adiary: *id name v state":              "diary",
		"diaryold: *id name v state":            "diary",
		"DiaryBackup: *id a b c":                "diary",
		"_knex_temp_alter1: *id name v state":   "diary",
		"leavers: *id name salary | 5,Eve,1":    "payroll",
		"x: *id iban":                           "staff",
		// Unrelated.
		"pet: *id name v state | 1,Rex,a dog,open | 2,Tom,a cat,open": "",
		"pet: *id name v state":      "",
		"new_pets: *id name v state": "",
		"event: *id name created_at | 1,fair,2024-01-01 | 2,,2024-01-02": "",
		"depot: *id name region | 1,Dock,north | 2,Yard,south":           "",
		"customer_note: *id customer_id body | 1,1,rang | 2,2,wrote":     "",
		"link: *a *b | 1,2 | 2,1":                                        "",
		"badge: *id who | 1,Cy Young | 2,Di Moss":                        "",
		"_alembic_tmp_memo: *id name v state | 1,notice,shop shut,done":  "",
	} {
		t.Run(table, func(t *testing.T) {
			db := database{}
			former := site(db)
			next := former.Clone()
			if got := doubts(t, db, former, next, db.create(next, table)); got != want {
				t.Errorf("it is doubted for %q, want %q", got, want)
			}
		})
	}
}

func TestWithoutTheOriginalsRowsItsColumnsDecide(t *testing.T) {
	for _, c := range []struct {
		table               string
		dropped, unreadable string
	}{
		{"x: *id name v | 1,a,b", "diary", "diary"},
		{"x: a b | 1,a", "diary", ""},
		{"x: *k title | 1,a", "", ""},
		{"x: *k a b c | 1,a,b,c", "diary", ""},
		{"x: *id name v", "", ""},
	} {
		for drop, want := range map[bool]string{true: c.dropped, false: c.unreadable} {
			db := database{}
			former := site(db)
			next := former.Clone()
			if delete(db, "diary"); drop {
				next.Table("diary").Drop()
			}
			if got := doubts(t, db, former, next, db.create(next, c.table)); got != want {
				t.Errorf("with diary dropped %v, %s is doubted for %q, want %q", drop, c.table, got, want)
			}
		}
	}
}

func TestColumnsThatEveryTableHasAreNoEvidence(t *testing.T) {
	for _, c := range []struct{ column, published, want string }{
		{"last_update", "", ""}, {"DateCreated", "", ""}, {"tenant", "a b", ""}, {"tenant", "a", "diary"},
	} {
		db := database{}
		former := site(db)
		db.create(former, "diary: *id entry "+c.column+" | 1,met the auditor,7")
		for name := range strings.FieldsSeq(c.published) {
			db.create(former, name+": *id "+c.column)
		}
		next := former.Clone()
		if got := doubts(t, db, former, next, db.create(next, "link: *a *b "+c.column)); got != c.want {
			t.Errorf("with %s in the tables %q, link is doubted for %q, want %q", c.column, c.published, got, c.want)
		}
	}
}

func TestNothingIsReadOrDoubtedWhenNothingIsKeptBack(t *testing.T) {
	db, former := database{}, &catalog.Catalog{Publications: []*catalog.Publication{{Name: "p", All: true}}}
	db.create(former, "payroll: *id salary | 1,52000")
	next := former.Clone()
	copied := db.create(next, "payroll_backup: *id salary")
	if _, err := (Change{Former: former, Next: next}).Screen(nil); err != nil || copied.Origins != nil || copied.Screening != catalog.Screened {
		t.Errorf("got the origins %v, the stage %q and the error %v", copied.Origins, copied.Screening, err)
	}
}

func TestNumbersThatALargeTableHasByChanceAreNoEvidence(t *testing.T) {
	db := database{}
	former := site(db)
	for i := range 5000 {
		db["payroll"] = append(db["payroll"], []string{fmt.Sprint(i + 3), "n", fmt.Sprint(1000 + i), "1", ""})
	}
	next := former.Clone()
	if got := doubts(t, db, former, next, db.create(next, "part: *id weight | 10,3500 | 11,4200")); got != "" {
		t.Errorf("it is doubted for %q", got)
	}
}

func TestATargetWithSomeColumnsKeepsTheRestBack(t *testing.T) {
	db := database{}
	former := site(db)
	former.Subscriptions = []catalog.Subscription{{Remote: "shop", Publication: "p"}}
	former.Targets = []*catalog.Target{{Remote: "shop", Table: former.Table("memo").ID, Columns: []catalog.TargetColumn{{Source: 1}}}}
	next := former.Clone()
	if got := doubts(t, db, former, next, db.create(next, "x: a | shop shut")); got != "memo" {
		t.Errorf("it is doubted for %q, want memo", got)
	}
}
