// Package setup makes a database a site, and takes that back: init at the top of a tree, extract or
// invite and join for a remote, and uninstall.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"example.org/dbremote/internal/inboxname"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// InitOptions say what site a database is to be.
type InitOptions struct {
	Name string
	// Link is the URL of the default link, without any secret. Address is the site's inbox, by default its name.
	Link, Address string
	// Empty leaves out the publication "everything".
	Empty bool
	// Exclude holds patterns of tables that ALL TABLES, and so "everything", passes by.
	Exclude []string
	// Sites are kept from picking the same id, unless NoGlobalKeys is set. GlobalKeys overrides that.
	GlobalKeys, NoGlobalKeys bool
	// KeyBlockSize is the ids in a block, and KeySites how many sites there is room for from the start.
	// With 0, both follow the number of sites.
	KeyBlockSize, KeySites int64
}

// A Report says what was published or copied.
type Report struct {
	Tables int
	Rows   int64
	// Caveats are sentences on what will not be replicated, or may go wrong.
	Caveats []string
	// Statements are those that one of the Caveats says to give, if any.
	Statements string
}

// Init makes an existing database a site, at the top of a tree. If it fails, the database is unchanged.
func Init(ctx context.Context, database string, how InitOptions, o site.Options) (report *Report, err error) {
	c, err := how.catalog()
	if err != nil {
		return nil, err
	}
	s, err := site.Connect(database, o)
	if err != nil {
		return nil, err
	}
	err = s.Install(ctx, func(tx *site.Tx) error {
		if existing, err := storedCatalog(tx.Store); err != nil {
			return err
		} else if existing != nil {
			return fmt.Errorf("%s is already the site %s. The command link set changes its link. To see its state, run: dbremote status", s.Database, existing.Site)
		}
		if err := tx.Store.Create(); err != nil {
			return err
		}
		if hider, ok := tx.DB.Schema().(engine.ControlHider); ok {
			if err := hider.HideControlTables(); err != nil {
				return err
			}
		}
		if err := schema.Describe(tx.ControlTx, c); err != nil {
			return err
		}
		if err := refuseUnkept(s.Database, c); err != nil {
			return err
		}
		if err := schema.Revise(tx, schema.Revision{Next: c}); err != nil {
			return err
		}
		report, err = initReport(tx)
		return err
	})
	return report, errors.Join(err, s.Close())
}

// refuseUnkept names all tables that would be published if they could, with the flags that leave them out.
func refuseUnkept(database string, c *catalog.Catalog) error {
	var reasons, flags []string
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	for _, t := range c.Tables {
		if !slices.ContainsFunc(c.Publications, func(p *catalog.Publication) bool { return p.Unkept(t) || p.Risks(t) }) {
			continue
		}
		pattern := literal.Replace(t.Name)
		if strings.ContainsFunc(pattern, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			pattern = "'" + strings.ReplaceAll(pattern, "'", `'\''`) + "'"
		}
		reasons = append(reasons, fmt.Sprintf("table %s cannot be replicated: %s", t.Name, cmp.Or(t.Unfit, t.Risk)))
		flags = append(flags, "--exclude "+pattern)
	}
	if reasons == nil {
		return nil
	}
	return fmt.Errorf("%s is unchanged, since %s. Change that, or run init again with: %s",
		database, strings.Join(reasons, "; "), strings.Join(flags, " "))
}

// storedCatalog returns the catalog of the site that a database is, or nil. It needs no schema that fits the catalog.
func storedCatalog(control *store.Store) (*catalog.Catalog, error) {
	if exists, err := control.Exists(); !exists {
		return nil, err
	}
	if _, err := control.Catalogs.Stamp(); err != nil {
		return nil, err
	}
	return control.Catalogs.Get()
}

func (how InitOptions) catalog() (*catalog.Catalog, error) {
	name, err := siteName(how.Name, how.Address)
	if err != nil {
		return nil, err
	}
	c := &catalog.Catalog{Site: name, Address: cmp.Or(how.Address, name), Link: how.Link, Exclude: how.Exclude}
	c.GlobalKeys = how.GlobalKeys || !how.NoGlobalKeys
	c.VirtualTables = true
	for _, pattern := range how.Exclude {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, site.Usagef("%q is not a pattern of table names: close its [, or put \\ before it", pattern)
		}
	}
	if !how.Empty {
		c.Publications = everything()
	}
	if err := catalog.SetBlocks(c, how.KeyBlockSize, how.KeySites); err != nil {
		return nil, &site.UsageError{Reason: err.Error()}
	}
	return c, nil
}

func everything() []*catalog.Publication {
	return []*catalog.Publication{{Name: catalog.Everything, All: true}}
}

// siteName checks a site's name and address, which may be empty, and returns the name in lower case.
func siteName(name, address string) (string, error) {
	name, err := catalog.SiteName(name)
	if err != nil {
		return "", &site.UsageError{Reason: err.Error()}
	}
	if address != "" && !inboxname.Valid(address) {
		return "", site.Usagef("%q cannot be an address, which names an inbox on the link: %s", address, inboxname.Remedy)
	}
	return name, nil
}

func initReport(tx *site.Tx) (*Report, error) {
	c := tx.Catalog()
	captured := catalog.CapturedTables(c)
	report := &Report{Tables: len(captured)}
	for _, t := range c.Tables {
		if sentence := schema.UnfitWarning(t); sentence != "" {
			report.Caveats = append(report.Caveats, sentence)
		}
	}
	for _, pattern := range c.Exclude {
		if !slices.ContainsFunc(c.Tables, func(t *catalog.Table) bool { return catalog.MatchAny([]string{pattern}, t.Name) }) {
			report.Caveats = append(report.Caveats, fmt.Sprintf("No table matches %q so far, which is excluded.", pattern))
		}
	}
	caveats, err := tx.DB.Schema().Caveats(captured)
	report.Caveats = append(report.Caveats, caveats...)
	return report, err
}
