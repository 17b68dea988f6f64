package postgres

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var controlTypes = map[change.Kind]string{
	change.Integer: "bigint", change.Real: "double precision", change.Text: `text COLLATE "C"`, change.Blob: "bytea",
}

func (c *control) CreateControl(table engine.ControlTable) error {
	name := catalog.Fold(table.Name)
	if !strings.HasPrefix(name, ourName) {
		return c.db.server.errorf("the agent's table %s needs a name that starts with %s", table.Name, ourName)
	}
	full := ourName + "." + quote(name)
	if table.Temporary {
		full = "pg_temp." + quote(name)
		if !c.temporary[name] {
			addTo(&c.temporary, name)
			clear(c.translated)
		}
	} else if err := c.createSchema(); err != nil {
		return err
	}
	// Another tool's publication FOR ALL TABLES has ours too, and the server then wants to know each row that changes.
	identity := ""
	if len(table.Key) == 0 && !table.Temporary {
		identity = "; ALTER TABLE " + full + " REPLICA IDENTITY FULL"
	}
	if there, err := c.HasControl(name); err != nil || there && identity == "" {
		return err
	} else if there {
		return c.db.main.exec(identity)
	}
	parts := mapped(table.Columns, func(c engine.ControlColumn) string { return quote(c.Name) + " " + controlTypes[c.Kind] })
	if len(table.Key) > 0 {
		parts = append(parts, "PRIMARY KEY ("+commas(mapped(table.Key, quote))+")")
	}
	script := "CREATE TABLE " + full + " (" + commas(parts) + ")" + identity
	if len(table.Index) > 0 {
		script += fmt.Sprintf("; CREATE INDEX %s ON %s (%s)", quote(name+"_index"), full, commas(mapped(table.Index, quote)))
	}
	for _, column := range table.Columns {
		if table.Large && column.Kind == change.Blob { // Blocks and messages are compressed already.
			script += "; ALTER TABLE " + full + " ALTER " + quote(column.Name) + " SET STORAGE EXTERNAL"
		}
	}
	if err := c.db.main.exec(script); err != nil {
		return err
	}
	return c.keepPrivate("TABLE", full)
}

// keepPrivate takes back what default privileges gave away of a new TABLE, SEQUENCE or SCHEMA: ours hold keys.
// Unless it is temporary, the commit hands it over to the site's owner.
func (c *control) keepPrivate(kind, name string) error {
	c.db.tx.created = c.db.tx.created || !strings.HasPrefix(name, "pg_temp.")
	query := "SELECT relacl, relowner FROM pg_class WHERE oid = $1::text::regclass"
	if kind == "SCHEMA" {
		query = "SELECT nspacl, nspowner FROM pg_namespace WHERE nspname = $1"
	}
	others, err := c.db.main.value(`SELECT string_agg(DISTINCT ', ' || grantee::regrole::text, '')
		FROM (`+query+`) object(rights, owner), aclexplode(rights) WHERE grantee NOT IN (0, owner)`, name)
	if err != nil {
		return err
	}
	return c.db.main.exec("REVOKE ALL ON " + kind + " " + name + " FROM PUBLIC" + others)
}

func (c *control) createSchema() error {
	if there, err := c.db.main.value("SELECT 1 FROM pg_namespace WHERE nspname = $1", ourName); there != "" || err != nil {
		return err
	}
	if err := c.db.main.exec("CREATE SCHEMA " + ourName); err != nil {
		return err
	}
	return c.keepPrivate("SCHEMA", ourName)
}

func (c *control) HasControl(name string) (bool, error) {
	there, err := c.db.main.value(`SELECT 1 FROM pg_class WHERE relname = $1 AND relkind = 'r'
		AND relnamespace IN ((SELECT oid FROM pg_namespace WHERE nspname = $2), pg_my_temp_schema())`, catalog.Fold(name), ourName)
	return there != "", err
}
