package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var siteTable = engine.ControlTable{
	Name: "sysremotesite", Key: []string{"id"}, Large: true,
	Columns: []engine.ControlColumn{integer("id"), integer("format"), integer("revision"), text("fingerprint"), text("catalog")},
}

func errNewer(format int64) error {
	return fmt.Errorf("the site has format version %d, and this dbremote reads up to %d: upgrade dbremote", format, Format)
}

// A Stamp identifies one version of the catalog.
type Stamp struct {
	// Revision grows with each change, and Fingerprint is that of the schema which the catalog describes.
	Revision    int64
	Fingerprint string
	// Outdated is set until [Store.Upgrade] has run on a site of an older format. Such a site has no fingerprint.
	Outdated bool
}

// Catalogs stores the site's catalog, which is one row.
type Catalogs struct{ conn }

// Stamp returns the catalog's present stamp.
func (s Catalogs) Stamp() (Stamp, error) {
	row, err := s.one("SELECT format, revision, fingerprint FROM sysremotesite")
	switch *s.outdated = row != nil && row[0].Int() < Format; {
	case err != nil:
		return Stamp{}, err
	case row == nil:
		return Stamp{}, errors.New("sysremotesite was emptied: restore the database, or extract this site again")
	case row[0].Int() > Format:
		return Stamp{}, errNewer(row[0].Int())
	case row[0].Int() < Format:
		return Stamp{Revision: row[1].Int(), Outdated: true}, nil
	}
	return Stamp{Revision: row[1].Int(), Fingerprint: row[2].Bytes()}, nil
}

// Get reads the catalog.
func (s Catalogs) Get() (*catalog.Catalog, error) {
	row, err := s.one("SELECT max(catalog) FROM sysremotesite")
	if err != nil {
		return nil, err
	}
	c := new(catalog.Catalog)
	if err := json.Unmarshal([]byte(row[0].Bytes()), c); err != nil {
		return nil, fmt.Errorf("the catalog in sysremotesite is damaged (%w): restore the database, or extract this site again", err)
	}
	return c, nil
}

// Set stores the catalog, under a new revision.
func (s Catalogs) Set(c *catalog.Catalog, fingerprint string) error {
	encoded, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return s.exec("UPDATE sysremotesite SET revision = revision + 1, fingerprint = ?, catalog = ?",
		change.String(fingerprint), change.String(string(encoded)))
}

// CatalogTable names the table that changes whenever the catalog does.
const CatalogTable = "sysremotesite"
