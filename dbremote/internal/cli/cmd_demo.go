package cli

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	_ "modernc.org/sqlite" // The demo's stand-in for an application.

	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/sysremote"
)

const demoData = `
CREATE TABLE Customer (CustomerId INTEGER PRIMARY KEY, Name TEXT NOT NULL, City TEXT NOT NULL);
INSERT INTO Customer (Name, City) VALUES
  ('Harbour Bakery', 'Bergen'), ('Fjord Cycles', 'Molde'), ('Northern Books', 'Tromsø');`

// demoOutcome is what both sites must hold at the end.
const demoOutcome = "Fjord Cycles in Ålesund, Harbour Bakery in Oslo, Island Ferries in Bodø, " +
	"Midnight Coffee in Alta, Northern Books in Narvik"

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo [DIR]",
		Short: "Show two sites replicating, and a lost message recovered",
		Long: `Makes two sites from built-in data, changes both, loses a message and shows it
recovered. With DIR the sites stay there to play with; without, nothing is left.`,
		Example: `  dbremote demo
  dbremote demo ./try && dbremote status -c try/hq.db`,
		Args: argumentCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return demoIn(cmd.Context(), a.console, args[0])
			}
			dir, err := os.MkdirTemp("", "dbremote-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			if err := (&demo{console: a.console, dir: dir}).play(cmd.Context()); err != nil {
				return err
			}
			a.console.line(`To keep the sites and play with them: dbremote demo DIR`)
			return nil
		},
	}
}

func demoIn(ctx context.Context, c *console, dir string) error {
	d := &demo{console: c, dir: dir}
	entries, err := os.ReadDir(filepath.Clean(dir))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if name == "drop" || strings.HasPrefix(name, "hq.db") || strings.HasPrefix(name, "shop.db") {
			return usagef("%s exists, and the demo overwrites nothing: name another folder", filepath.Join(dir, entry.Name()))
		}
	}
	if err := os.MkdirAll(d.linkFolder(), 0o777); err != nil {
		return err
	}
	if err := d.play(ctx); err != nil {
		return err
	}
	c.line("The sites are in %s. Try: dbremote status -c %s", dir, d.database("hq"))
	return nil
}

// A demo is a head office and a shop in one folder. After a step fails, the rest do nothing.
type demo struct {
	console *console
	dir     string
	err     error
}

func (d *demo) play(ctx context.Context) error {
	d.say("1. The head office (hq) has three customers, and extracts a copy for the shop.")
	d.write("hq", demoData)
	d.setUp(ctx)

	d.say("\n2. Both sites write, with plain SQL. Then their agents run.")
	d.change("shop", "UPDATE Customer SET City = 'Oslo' WHERE Name = 'Harbour Bakery'")
	d.change("shop", "INSERT INTO Customer (Name, City) VALUES ('Island Ferries', 'Bodø')")
	d.change("hq", "INSERT INTO Customer (Name, City) VALUES ('Midnight Coffee', 'Alta')")
	d.run(ctx, "shop", "hq", "shop")

	d.say("\n3. The head office sends two more messages, and the first is lost.")
	d.change("hq", "UPDATE Customer SET City = 'Ålesund' WHERE Name = 'Fjord Cycles'")
	d.run(ctx, "hq")
	d.loseMessage("shop")
	d.change("hq", "UPDATE Customer SET City = 'Narvik' WHERE Name = 'Northern Books'")
	d.run(ctx, "hq")

	d.say("\n4. The shop sees the gap, applies nothing out of order, and asks again.")
	d.run(ctx, "shop", "hq", "shop", "hq")

	d.checkOutcome("hq")
	d.checkOutcome("shop")
	d.say("\nThe lost message was recovered. Both sites hold the same five customers:\n   " + demoOutcome + ".")
	return d.err
}

func (d *demo) database(site string) string { return filepath.Join(d.dir, site+".db") }
func (d *demo) linkFolder() string          { return filepath.Join(d.dir, "drop") }

func (d *demo) step(do func() error) {
	if d.err == nil {
		d.err = do()
	}
}

func (d *demo) say(text string) {
	if d.err == nil {
		fmt.Fprintln(d.console.stdout(), text)
	}
}

func (d *demo) setUp(ctx context.Context) {
	d.step(func() error {
		drop, err := filepath.Abs(d.linkFolder())
		if err != nil {
			return err
		}
		return storeLink(drop, func(url string) error {
			_, err := sysremote.Init(ctx, d.database("hq"), sysremote.Setup{Name: "hq", Link: url}, sysremote.Options{})
			return err
		})
	})
	d.atSite("hq", func(site *sysremote.Site) error {
		_, err := site.Extract(ctx, "shop", d.database("shop"), sysremote.Extraction{})
		return err
	})
}

func (d *demo) atSite(name string, work func(*sysremote.Site) error) {
	d.step(func() error { return useSite(d.database(name), sysremote.Options{}, work) })
}

func (d *demo) asApplication(site string, work func(*sql.DB) error) {
	d.step(func() error {
		path, err := filepath.Abs(d.database(site))
		if err != nil {
			return err
		}
		// The driver would cut a plain path at a question mark.
		db, err := sql.Open("sqlite", "file:"+strings.NewReplacer("%", "%25", "?", "%3f", "#", "%23").Replace(filepath.ToSlash(path)))
		if err != nil {
			return err
		}
		return errors.Join(work(db), db.Close())
	})
}

func (d *demo) write(site, statements string) {
	d.asApplication(site, func(db *sql.DB) error {
		_, err := db.Exec(statements)
		return err
	})
}

func (d *demo) change(site, statement string) {
	d.say(fmt.Sprintf("   %-5s %s", site+":", statement))
	d.write(site, statement)
}

func (d *demo) run(ctx context.Context, sites ...string) {
	for _, name := range sites {
		d.atSite(name, func(site *sysremote.Site) error {
			did, err := agent.New(site, agent.Options{}).Run(ctx)
			if err == nil {
				d.say(fmt.Sprintf("   %-5s %s", name+":", describeRun(did)))
			}
			return err
		})
	}
}

// loseMessage deletes the one message that waits for a site.
func (d *demo) loseMessage(site string) {
	d.step(func() error {
		inbox := filepath.Join(d.linkFolder(), site)
		waiting, err := os.ReadDir(inbox)
		if err != nil {
			return err
		}
		if len(waiting) != 1 {
			return fmt.Errorf("the demo failed: %s holds %d files, not one message", inbox, len(waiting))
		}
		d.say("   lost: " + waiting[0].Name())
		return os.Remove(filepath.Join(inbox, waiting[0].Name()))
	})
}

func (d *demo) checkOutcome(site string) {
	d.asApplication(site, func(db *sql.DB) error {
		var customers string
		err := db.QueryRow("SELECT group_concat(Name || ' in ' || City, ', ' ORDER BY Name) FROM Customer").Scan(&customers)
		if err == nil && customers != demoOutcome {
			return fmt.Errorf("the demo failed: %s holds %s", site, customers)
		}
		return err
	})
}
