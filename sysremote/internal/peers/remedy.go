package peers

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
)

// ExtractAgain is the remedy that mends anything between a remote and its consolidated site.
func ExtractAgain(c *catalog.Catalog, p *catalog.Peer) string {
	above, below, where := c.Site, p.Name, ""
	if p.Consolidated {
		above, below, where = below, above, " there"
	}
	return fmt.Sprintf("take the database of %s to %s as %[1]s.db and, to extract it anew with the rows of both sides, "+
		"run%[3]s: dbremote extract %[1]s %[1]s.db --replace --existing keep", below, above, where)
}

// SendShare is the remedy for a ONE WAY remote that lacks what the log no longer has.
func SendShare(p *catalog.Peer) string {
	return "have its whole share sent, and for that run: dbremote recover " + p.Name
}

// SecondJoin says that an invitation was used twice, and what to do about it.
func SecondJoin(p *catalog.Peer) string {
	return fmt.Sprintf("a second database has used the invitation of %s, and gets nothing; "+
		"if the first is not yours, run: dbremote invite %[1]s %[1]s-new.invitation --replace", p.Name)
}
