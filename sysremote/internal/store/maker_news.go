package store

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// The names whose entries in the two tables of makers have changed since the standbys were last told.
var makerNewsTable = engine.ControlTable{
	Name: "sysremotemakernews", Key: []string{"name", "maker"},
	Columns: []engine.ControlColumn{blob("name"), text("maker")},
}

// MakerNews passes the record of makers on to standbys.
type MakerNews struct{ conn }

// Noting returns the record for a site that has standbys, which notes each change as news.
func (s Makers) Noting() Makers { return Makers{conn: s.conn, noting: true} }

func (s Makers) note(remote, name string) error {
	if !s.noting {
		return nil
	}
	return s.upsert(makerNewsTable, nil, change.Row{change.BlobOf(name), change.String(remote)})
}

// AddAll makes news of the whole record.
func (s MakerNews) AddAll() error {
	if err := s.exec("DELETE FROM sysremotemakernews"); err != nil {
		return err
	}
	return s.exec("INSERT INTO sysremotemakernews SELECT name, maker FROM sysremotemaker UNION SELECT name, maker FROM sysremotemakeralias")
}

// Any reports whether there is news.
func (s MakerNews) Any() (bool, error) { return s.exists("SELECT 1 FROM sysremotemakernews") }

const whereMade = " WHERE name = ? AND maker = ?"

// newsWidth is how many values each name takes: itself, its maker, the three numbers and its alias. What it lacks is NULL.
const newsWidth = 6

// Take removes a page of news, and returns the present entries for [MakerNews.Put], or nil if there is none.
func (s MakerNews) Take() (entries change.Row, err error) {
	const query = `SELECT n.name, n.maker, m.copies, m.gone, m.edited, a.identity FROM sysremotemakernews n
		LEFT JOIN sysremotemaker m ON m.name = n.name AND m.maker = n.maker
		LEFT JOIN sysremotemakeralias a ON a.name = n.name AND a.maker = n.maker ORDER BY n.name, n.maker`
	err = s.db.QueryPage(query, nil, engine.Page{Limit: pageRows}, func(r change.Row) error {
		entries = append(entries, r...)
		return nil
	})
	if entries == nil || err != nil {
		return nil, err
	}
	last := entries[len(entries)-newsWidth:]
	return entries, s.exec("DELETE FROM sysremotemakernews WHERE (name, maker) <= (?, ?)", last[0], last[1])
}

// Put stores, at a standby, what Take has returned at the top.
func (s MakerNews) Put(entries change.Row) (err error) {
	for e := range slices.Chunk(entries[:len(entries)/newsWidth*newsWidth], newsWidth) {
		if e[2].Kind() == change.Null {
			err = s.exec("DELETE FROM sysremotemaker"+whereMade, e[:2]...)
		} else {
			err = s.put(makerTable, e[:5])
		}
		if err == nil && e[5].Kind() == change.Null {
			err = s.exec("DELETE FROM sysremotemakeralias"+whereMade, e[:2]...)
		} else if err == nil {
			err = s.put(makerAliasTable, change.Row{e[1], e[0], e[5]})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
