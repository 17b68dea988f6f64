package sqlite

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
)

const photos = "CREATE TABLE t(id INTEGER PRIMARY KEY, seen INT, photo BLOB); INSERT INTO t VALUES(1, 0, " + photoA + "), (2, 0, " + photoB + ");"

const (
	photoA = "printf('%.100000c', 'a')"
	photoB = "printf('%.100000c', 'b')"
)

// briefly is [site.story] with each photo as its letter.
func (s *site) briefly(changes []change.Change) string {
	return strings.NewReplacer(strings.Repeat("a", 100000), "A", strings.Repeat("b", 100000), "B").Replace(s.story(changes))
}

func TestAnUpdateDoesNotCopyAnUnchangedPhoto(t *testing.T) {
	s := newSite(t, photos)
	const used = "SELECT page_count - freelist_count FROM pragma_page_count(), pragma_freelist_count()"
	before := s.query(used)
	s.write(strings.Repeat("UPDATE t SET seen = seen + 1;", 20))
	equal(t, s.query(used), before)
	equal(t, len(s.drain()), 40)
}

func TestOmittedValuesAreThoseOfTheirTime(t *testing.T) {
	const flag, flagged = "UPDATE t SET seen = 1 WHERE id = 1;", "t[1 0 'A']>[1 1 'A']"
	for name, c := range map[string]struct{ script, want string }{
		"still there":     {"", ""},
		"overwritten":     {"UPDATE t SET photo = " + photoB + " WHERE id = 1; UPDATE t SET seen = 2 WHERE id = 1", "; t[1 1 'A']>[1 1 'B']; t[1 1 'B']>[1 2 'B']"},
		"set to NULL":     {"UPDATE t SET photo = NULL WHERE id = 1", "; t[1 1 'A']>[1 1 NULL]"},
		"deleted":         {"DELETE FROM t WHERE id = 1; UPDATE t SET id = 1", "; -t[1 1 'A']; t[2 0 'B']>[1 0 'B']"},
		"replaced":        {"REPLACE INTO t VALUES(1, 5, 'new')", "; t[1 1 'A']>[1 5 'new']"},
		"given a new key": {"UPDATE t SET id = 3 WHERE id = 1", "; t[1 1 'A']>[3 1 'A']"},
		"renamed":         {"ALTER TABLE t RENAME photo TO image; ALTER TABLE t RENAME id TO photo; ALTER TABLE t RENAME TO u", ""},
		"made anew":       {"CREATE TABLE n(photo, id INTEGER PRIMARY KEY); INSERT INTO n SELECT photo, id FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, photos)
			s.write(flag + c.script)
			equal(t, s.briefly(s.drain()), flagged+c.want)
		})
	}
}

func TestATemporaryTriggerMayOverwriteAnOmittedValue(t *testing.T) {
	s := newSite(t, photos)
	s.write("CREATE TEMP TRIGGER stamp AFTER UPDATE OF seen ON t BEGIN UPDATE t SET photo = " + photoB + " WHERE id = new.id; END;" +
		"UPDATE t SET seen = 1 WHERE id = 1; DROP TRIGGER stamp;" +
		"UPDATE t SET seen = 1, photo = " + photoA + " WHERE id = 2; UPDATE t SET seen = 0 WHERE id = 2")
	equal(t, s.briefly(s.drain()), "t[1 0 'A']>[1 1 'A']; t[1 1 'A']>[1 1 'B']; t[2 0 'B']>[2 1 'A']; t[2 1 'A']>[2 0 'A']")
}

func TestTheApplicationMayOverwriteAnOmittedValueBetweenReads(t *testing.T) {
	s := newSite(t, photos)
	s.write(strings.Repeat("UPDATE t SET seen = seen + 1 WHERE id = 1;", 3))
	var changes []change.Change
	var position int64
	for _, more := range []bool{false, true} {
		s.within(func() {
			var err error
			position, _, err = s.Capture().Read(position, collect(&changes, more))
			check(t, err)
		})
		s.write("UPDATE t SET photo = NULL WHERE id = 1")
	}
	equal(t, s.briefly(changes), "t[1 0 'A']>[1 1 'A']; t[1 1 'A']>[1 2 'A']; t[1 2 'A']>[1 3 'A']; t[1 3 'A']>[1 3 NULL]")
}

func TestAnUpdateWhoseOmittedValueIsGoneIsLeftToTheAudit(t *testing.T) {
	s := newSite(t, photos)
	auditor := &s.DB.(*database).capture
	s.within(func() { check(t, auditor.Track()) })
	s.write("UPDATE t SET seen = 1 WHERE id = 1; ALTER TABLE t DROP COLUMN photo")
	equal(t, s.story(s.drain()), "")
	now := *s.tables[0]
	now.Columns = slices.Clone(now.Columns[:2])
	var found []string
	s.within(func() {
		equal(t, must(auditor.Compare(now.ID, &now, func(c *change.Change) error {
			found = append(found, fmt.Sprint(c.New))
			return nil
		})), true)
	})
	contains(t, fmt.Sprint(found), "[1 1]")
}

func TestAValueThatLooksOmittedStaysAsItIs(t *testing.T) {
	s := newSite(t, "CREATE TABLE t(id PRIMARY KEY, v, n); INSERT INTO t VALUES(1, "+capturesql.Omitted.String()+", 0), (7, "+photoA+", 0)")
	remote := s.extract(s.tables)
	s.write("UPDATE t SET n = 1; UPDATE t SET id = id + 1; UPDATE t SET id = id + 0.0; UPDATE t SET n = 2; UPDATE t SET v = 0")
	remote.replay(t, s.drain())
	equal(t, remote.content(), s.content())
}
