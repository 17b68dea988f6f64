package enginetest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var notes = engine.ControlTable{
	Name: "sysremotememo", Key: []string{"id"}, Index: []string{"label"}, Large: true,
	Columns: []engine.ControlColumn{{Name: "id", Kind: change.Integer}, {Name: "label", Kind: change.Text}, {Name: "body", Kind: change.Blob}},
}

func (s *site) addNote(values ...change.Value) {
	s.Helper()
	equal(s, must(s.Exec("INSERT INTO sysremotememo VALUES(?, ?, ?)", values...)), 1)
}

func (s *site) query(sql string, args ...change.Value) (rows []change.Row) {
	s.Helper()
	s.check(s.Query(sql, args, func(r change.Row) error {
		rows = append(rows, slices.Clone(r))
		return nil
	}))
	return rows
}

func (s *site) noteIDs() string {
	return fmt.Sprint(s.query("SELECT id FROM sysremotememo ORDER BY id"))
}

func TestControlTableIsCreatedOnce(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.within(func() {
			equal(s, must(s.HasControl(notes.Name)), false)
			s.check(s.CreateControl(notes))
			s.addNote(num(1), null, null)
			s.check(s.CreateControl(notes))
		})
		other := s.another()
		equal(s, must(other.HasControl(notes.Name)), true)
		other.reading(func() {
			equal(s, other.noteIDs(), "[[1]]")
			equal(s, len(must(other.Schema().Describe())), 1)
		})
	})
}

func TestControlValuesComeBackExactly(t *testing.T) {
	want := []change.Row{
		row(change.Int(int64(math.MinInt64)), text(""), change.BlobOf("")),
		row(num(0), null, null),
		row(change.Int(int64(math.MaxInt64)), text(`it's ? $1 \ 🚢`), change.BlobOf(strings.Repeat("\x00\xff", 1<<19))),
	}
	onSite(t, simple, func(s *site) {
		s.within(func() {
			s.check(s.CreateControl(notes))
			for _, r := range want {
				s.addNote(r...)
			}
			equal(s, slices.EqualFunc(s.query("SELECT id, label, body FROM sysremotememo ORDER BY id"), want, slices.Equal), true)
			equal(s, fmt.Sprint(s.query("SELECT count(*), sum(length(body)), max(id) FROM sysremotememo WHERE id >= ?", num(0))),
				"[[2 1048576 9223372036854775807]]")
		})
	})
}

func TestExecCountsTheRowsChanged(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.within(func() {
			s.check(s.CreateControl(notes))
			s.addNote(num(1), null, null)
			s.addNote(num(2), null, null)
			equal(s, must(s.Exec("UPDATE sysremotememo SET label = ?", text("a"))), 2)
			equal(s, must(s.Exec("DELETE FROM sysremotememo WHERE id > ?", num(1))), 1)
		})
	})
}

func TestQueryLetsItsCallerUseTheDatabaseOrGiveUp(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.within(func() {
			s.check(s.CreateControl(notes))
			s.addNote(num(1), null, null)
			s.addNote(num(2), null, null)
			enough := errors.New("enough")
			err := s.Query("SELECT id FROM sysremotememo ORDER BY id", nil, func(r change.Row) error {
				must(s.rows().Insert(row(r[0], text("a"))))
				return enough
			})
			equal(s, errors.Is(err, enough), true)
			equal(s, s.content(), "[1 'a']")
		})
	})
}

func TestTemporaryTableBelongsToItsConnection(t *testing.T) {
	temporary := notes
	temporary.Temporary = true
	onSite(t, simple, func(s *site) {
		other := s.another()
		for id, agent := range []*site{s, other} {
			agent.within(func() {
				s.check(agent.CreateControl(temporary))
				agent.addNote(num(id), null, null)
			})
		}
		s.reading(func() { equal(s, s.noteIDs(), "[[0]]") })
		other.reading(func() { equal(s, other.noteIDs(), "[[1]]") })
	})
}

func TestUpsertChangesOnlyTheNamedColumnsOfARowThatIsThere(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.within(func() {
			s.check(s.CreateControl(notes))
			equal(s, must(s.Upsert(notes, nil, row(num(1), text("a"), change.BlobOf("x")))), 1)
			equal(s, must(s.Upsert(notes, nil, row(num(1), text("b"), null))), 0)
			equal(s, fmt.Sprint(s.query("SELECT label FROM sysremotememo")), "[['a']]")
			equal(s, must(s.Upsert(notes, []string{"label"}, row(num(1), text("c"), null), row(num(2), text("d"), null))), 2)
			equal(s, fmt.Sprint(s.query("SELECT id, label, length(body) FROM sysremotememo ORDER BY id")), "[[1 'c' 1] [2 'd' NULL]]")
			must(s.Upsert(notes, []string{"label", "body"}, row(num(1), null, null)))
			equal(s, fmt.Sprint(s.query("SELECT label, body FROM sysremotememo WHERE id = 1")), "[[NULL NULL]]")
		})
	})
}

func TestQueryPageGivesOnePartOfTheResult(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.within(func() {
			s.check(s.CreateControl(notes))
			for id := range 5 {
				s.addNote(num(id), null, null)
			}
			for page, want := range map[engine.Page]string{
				{Limit: 2}: "[4 3]", {Limit: 2, Offset: 1}: "[3 2]", {Limit: 9, Offset: 3}: "[1]", {Limit: 1, Offset: 4}: "[]",
			} {
				var ids change.Row
				s.check(s.QueryPage("SELECT id FROM sysremotememo WHERE id > ? ORDER BY id DESC", row(num(0)), page, func(r change.Row) error {
					ids = append(ids, r[0])
					return nil
				}))
				equal(s, fmt.Sprint(ids), want)
			}
		})
	})
}
