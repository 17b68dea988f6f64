package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A row's values may be logged only when the log has all earlier changes, so a restatement waits here until then.
// An audience names the peers that are to get it.
var restateTable = engine.ControlTable{
	Name: "sysremoterestate", Key: []string{"audience", "name"},
	Columns: []engine.ControlColumn{text("audience"), blob("name"), integer("table_id"), blob("identity"), integer("answer")},
}

// A Restatement is a row that is to be restated.
type Restatement struct {
	// Name is short, and the same for equal identities only.
	Name     string
	Table    change.TableID
	Identity change.Row
	// Answer is set if it answers a held change.
	Answer bool
}

// RestateQueue stores the rows whose present values are to be sent again.
type RestateQueue struct{ conn }

// Add has a row restated to an audience, once however often it is called.
func (s RestateQueue) Add(audience string, r Restatement) error {
	var update []string
	if r.Answer {
		update = []string{"answer"}
	}
	return s.upsert(restateTable, update, change.Row{
		change.String(audience), change.BlobOf(r.Name), change.Int(r.Table), change.BlobOf(r.Identity.Encode()), change.Bool(r.Answer),
	})
}

// Has reports whether the row of that name waits to be restated to the audience.
func (s RestateQueue) Has(audience, name string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoterestate WHERE audience = ? AND name = ?", change.String(audience), change.BlobOf(name))
}

// Audiences returns the audiences that wait for a restatement.
func (s RestateQueue) Audiences() ([]string, error) {
	return list(s.conn, func(r change.Row) string { return r[0].Bytes() }, "SELECT DISTINCT audience FROM sysremoterestate")
}

// Each calls each for every restatement that waits for the audience.
func (s RestateQueue) Each(audience string, each func(Restatement) error) error {
	const query = "SELECT name, table_id, identity, answer FROM sysremoterestate WHERE audience = ? AND name > ? ORDER BY name"
	return s.scan(query, []change.Value{change.String(audience), change.BlobOf("")}, func(r change.Row) (bool, error) {
		identity, err := change.DecodeRow(r[2].Bytes())
		if err != nil {
			return false, err
		}
		return true, each(Restatement{Name: r[0].Bytes(), Table: change.TableID(r[1].Int()), Identity: identity, Answer: r[3].Int() != 0})
	})
}

// Drop forgets the restatements that waited for the audience.
func (s RestateQueue) Drop(audience string) error {
	return s.exec("DELETE FROM sysremoterestate WHERE audience = ?", change.String(audience))
}
