package simulator

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote"
)

// A fact is one value of a row. That of up is the name of the parent, whatever its id, or missingParent.
type fact struct{ born, column, value string }

const missingParent = "?"

type facts map[fact]bool

func (f facts) has(born string) bool { return f[fact{born, "born", born}] }

// A genealogy is the oracle of a history of foreign keys. It knows what the applications did, and nothing of the rules.
type genealogy struct {
	w       *world
	history history
	// written holds what an application has made so, and superseded what one has seen and ended.
	written, superseded facts
	// keys holds every key that a row was seen to have, at any site, after its table and as an exception gives it.
	keys facts
	// payments are the names, after debit and credit, of the pairs of rows that a transaction with known bounds inserted.
	payments []string
	wrong    map[string][]string
}

func newGenealogy(w *world, h history) *genealogy {
	g := &genealogy{w: w, history: h, superseded: facts{}, keys: facts{}, wrong: map[string][]string{}}
	g.written = g.read(w.sites[0].app)
	return g
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (g *genealogy) read(db querier) facts {
	var queries []string
	for _, table := range familyTables {
		up := "''"
		if parent := parentOf[table]; parent != "" {
			up = fmt.Sprintf("CASE WHEN up IS NULL THEN '' ELSE coalesce((SELECT born FROM %s p WHERE p.id = t.up), '%s') END", parent, missingParent)
		}
		key := "'" + table + " id = ' || id"
		if table == "line" {
			key += " || ', up = ' || up"
		}
		queries = append(queries, "SELECT born, coalesce(v, ''), "+up+", "+key+" FROM "+table+" t")
	}
	rows, err := db.QueryContext(context.Background(), strings.Join(queries, " UNION ALL "))
	g.w.must(err)
	defer rows.Close()
	found := facts{}
	for rows.Next() {
		var born, v, up, key string
		g.w.must(rows.Scan(&born, &v, &up, &key))
		g.keys[fact{born, "key", key}] = true
		for column, value := range map[string]string{"born": born, "v": v, "up": up} {
			if value != "" {
				found[fact{born, column, value}] = true
			}
		}
	}
	g.w.must(rows.Err())
	return found
}

// write runs a transaction, and notes what each of its statements did if the constraints let it commit.
func (g *genealogy) write(s *site, statements []string) {
	ctx := context.Background()
	conn, err := s.app.Conn(ctx)
	g.w.must(err)
	defer conn.Close()
	marked := slices.Contains(g.history.marking, s.name)
	script := append([]string{"BEGIN"}, statements...)
	if marked {
		script = append(script, "INSERT INTO sysremotecommit DEFAULT VALUES")
	}
	written, superseded, before := facts{}, facts{}, g.read(conn)
	for _, statement := range append(script, "COMMIT") {
		if _, err := conn.ExecContext(ctx, statement); breaksConstraint(err) {
			_, err = conn.ExecContext(ctx, "ROLLBACK")
			g.w.must(err)
			return
		} else if err != nil {
			g.w.Fatalf("%s at %s: %v", statement, s.name, err)
		}
		after := g.read(conn)
		written.addBeyond(after, before)
		superseded.addBeyond(before, after)
		before = after
	}
	g.w.notef("%s writes: %s", s.name, strings.Join(statements, "; "))
	maps.Copy(g.written, written)
	maps.Copy(g.superseded, superseded)
	for f := range written {
		if payment, ok := strings.CutPrefix(f.born, "debit"); ok && written.has("credit"+payment) && (marked || s.postgres()) {
			g.payments = append(g.payments, payment)
		}
	}
}

func (f facts) addBeyond(some, others facts) {
	for one := range some {
		if !others[one] {
			f[one] = true
		}
	}
}

func (g *genealogy) breach(invariant, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(g.wrong[invariant], text) {
		g.wrong[invariant] = append(g.wrong[invariant], text)
		slices.Sort(g.wrong[invariant])
	}
}

// watch checks what holds at the top of the tree at all times. A remote may be otherwise until it has been answered.
func (g *genealogy) watch(s *site) {
	if s.parent != nil {
		return
	}
	present := g.read(s.app)
	for f := range present {
		switch {
		case f.value == missingParent:
			g.breach("no orphan", "%s", f.born)
		case !g.written[f] && f.column == "up":
			g.breach("no invented parent", "%s is under %s", f.born, f.value)
		case !g.written[f]:
			g.breach("no value in another row", "%s has %s", f.born, f.value)
		}
	}
	for _, payment := range g.payments {
		if present.has("debit"+payment) != present.has("credit"+payment) {
			g.breach("a transaction is applied or held whole", "debit%s", payment)
		}
	}
}

// judge is for sites that have fallen silent.
func (g *genealogy) judge() map[string][]string {
	hq := g.w.sites[0]
	// Rows that an exception names may be otherwise than somebody wanted, and those whose values it keeps may be missing.
	// A middle site holds a new child whose parent the top has renumbered meanwhile, and then what builds on that.
	var named, kept, heldInTheMiddle string
	for _, s := range g.w.sites {
		for _, table := range familyTables {
			if all := "SELECT * FROM " + table; !slices.Equal(s.rows(all), hq.rows(all)) {
				g.breach("sites agree", "%s at %s", table, s.name)
			}
		}
		for _, e := range s.exceptions() {
			g.w.notef("%s has the exception: %s", s.name, describe(e))
			named += g.heldDeleteOf(e)
			if byKey := strings.Contains(e.Reason, "is taken by a row") || strings.Contains(e.Reason, "an earlier change"); byKey && s != hq {
				heldInTheMiddle += e.Lost.String()
			}
			named, kept = named+e.Row.String()+e.Lost.String()+e.Kept.String(), kept+e.Row.String()+e.Lost.String()
		}
	}
	present := g.read(hq.app)
	for f := range g.written {
		switch quoted := "'" + f.value + "'"; {
		case f.column == "born" && g.superseded[f] && present[f] && !strings.Contains(named, quoted):
			g.breach("no undone delete", "%s", f.born)
		case f.column == "up" || present[f] || g.superseded[f]:
		case !strings.Contains(kept, quoted):
			g.breach("nothing vanishes", "%s of %s", f.value, f.born)
		case f.column == "born" && g.history.conduct != clashing && !g.lostAncestor(f.born) && !strings.Contains(heldInTheMiddle, quoted):
			g.breach("every picked row is present", "%s", f.born)
		}
	}
	return g.wrong
}

// heldDeleteOf names the rows that an exception may be the delete of, since that gives only a key, which may be another site's for the row.
func (g *genealogy) heldDeleteOf(e sysremote.Exception) (names string) {
	for f := range g.keys {
		if e.Operation == "delete" && f.value == e.Table+" "+e.Row.String() {
			names += "'" + f.born + "'"
		}
	}
	return names
}

// lostAncestor reports whether somebody has deleted a row that this one was ever under.
func (g *genealogy) lostAncestor(born string) bool {
	for f := range g.written {
		if f.born == born && f.column == "up" && (g.superseded.has(f.value) || g.lostAncestor(f.value)) {
			return true
		}
	}
	return false
}
