package store

import (
	"encoding/json"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/message"
)

var (
	briefingTable = engine.ControlTable{
		Name: "sysremotebriefing", Key: []string{"id"}, Large: true,
		Columns: []engine.ControlColumn{integer("id"), blob("secret")},
	}
	formerTable = engine.ControlTable{
		Name: "sysremoteformer", Key: []string{"site_name"},
		Columns: []engine.ControlColumn{
			text("site_name"), text("address"), text("link_name"), blob("secret"), integer("log_offset"), integer("owed"),
		},
	}
	claimTable = engine.ControlTable{
		Name: "sysremoteclaim", Key: []string{"id"}, Large: true,
		Columns: []engine.ControlColumn{integer("id"), integer("term"), blob("message")},
	}
)

// StandbyState says how far the top's standbys have the log of a remote, on one channel. Both ends of the stream keep it.
type StandbyState struct {
	// Lacks is set while a standby may lack what the top has confirmed. Has is then the offset up to which none does.
	Lacks bool
	Has   offsets.Offset
	// At the top, Has may move on to Next once the standbys have confirmed the top's own log up to After.
	Next, After offsets.Offset
}

// A Briefing is what a standby keeps for the day of its promotion.
type Briefing struct {
	// Catalog is the top's, and Engine names its database.
	Catalog *catalog.Catalog `json:"catalog"`
	Engine  string           `json:"engine"`
	// Keys holds the key that the standby is to share with each remote.
	Keys map[string]message.Key `json:"keys"`
}

// Briefings stores a standby's one briefing.
type Briefings struct{ conn }

// Get returns nil if the site is no standby.
func (s Briefings) Get() (*Briefing, error) {
	if *s.outdated {
		return nil, nil
	}
	row, err := s.one("SELECT secret FROM sysremotebriefing")
	if row == nil {
		return nil, err
	}
	encoded, err := (&wrapper{db: s.db}).unwrap(row[0])
	if err != nil {
		return nil, err
	}
	b := new(Briefing)
	return b, json.Unmarshal(encoded, b)
}

// Set replaces the briefing. With nil, it removes it.
func (s Briefings) Set(b *Briefing) error {
	if b == nil {
		return s.exec("DELETE FROM sysremotebriefing")
	}
	encoded, err := json.Marshal(b)
	if err != nil {
		return err
	}
	wrapped, err := s.wrap(encoded)
	if err != nil {
		return err
	}
	return s.put(briefingTable, change.Row{change.Int(1), wrapped})
}

// A FormerTop is a consolidated site, with a key that this site no longer uses with it.
type FormerTop struct {
	Name, Address, LinkName string
	Key                     message.Key
	// Until is where this site's log ended when it gave up the key.
	Until offsets.Offset
	// Owed is set if it is to be told that this site has replaced it.
	Owed bool
}

// FormerTops stores the consolidated sites that this one has had.
type FormerTops struct{ conn }

// All returns them by name.
func (s FormerTops) All() (all []FormerTop, err error) {
	if *s.outdated {
		return nil, nil
	}
	rows, err := list(s.conn, slices.Clone[change.Row],
		"SELECT site_name, address, link_name, secret, log_offset, owed FROM sysremoteformer ORDER BY site_name")
	w := &wrapper{db: s.db}
	for _, r := range rows {
		key, err := readKey(w, r[3])
		if err != nil {
			return nil, err
		}
		all = append(all, FormerTop{
			Name: r[0].Bytes(), Address: r[1].Bytes(), LinkName: r[2].Bytes(), Key: *key, Until: offsets.Offset(r[4].Int()), Owed: r[5].Int() != 0,
		})
	}
	return all, err
}

// Set adds one, or replaces that of its name.
func (s FormerTops) Set(f FormerTop) error {
	wrapped, err := s.wrap(f.Key[:])
	if err != nil {
		return err
	}
	return s.put(formerTable, change.Row{
		change.String(f.Name), change.String(f.Address), change.String(f.LinkName), wrapped, change.Int(f.Until), change.Bool(f.Owed),
	})
}

// Drop forgets one, and reports whether it was there.
func (s FormerTops) Drop(name string) (found bool, err error) {
	n, err := s.db.Exec("DELETE FROM sysremoteformer WHERE site_name = ?", change.String(name))
	return n > 0, err
}

// Claims stores, still sealed, the messages of a promoted standby until this site has turned to it.
type Claims struct{ conn }

// Add stores a message.
func (s Claims) Add(term int64, sealed []byte) error {
	return s.exec("INSERT INTO sysremoteclaim SELECT coalesce(max(id), 0) + 1, ?, ? FROM sysremoteclaim", change.Int(term), change.Borrow(sealed))
}

// Term returns the highest of the stored messages, or 0 if there is none.
func (s Claims) Term() (int64, error) {
	if *s.outdated {
		return 0, nil
	}
	return s.number("SELECT coalesce(max(term), 0) FROM sysremoteclaim")
}

// Take removes the first message of the highest term and returns it, or nil.
func (s Claims) Take() ([]byte, error) {
	row, err := s.first("SELECT id FROM sysremoteclaim ORDER BY term DESC, id")
	if row == nil {
		return nil, err
	}
	sealed, err := s.bytes("SELECT message FROM sysremoteclaim WHERE id = ?", row[0])
	if err != nil {
		return nil, err
	}
	return []byte(sealed), s.exec("DELETE FROM sysremoteclaim WHERE id = ?", row[0])
}
