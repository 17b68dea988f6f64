package peers

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
)

// ExtractAgain is the remedy that mends anything between a remote and its consolidated site.
func ExtractAgain(c *catalog.Catalog, p *catalog.Peer) string {
	above, below := c.Site, p.Name
	if p.Consolidated {
		above, below = below, above
	}
	return fmt.Sprintf("take the database of %s to %s and run there: dbremote extract %[1]s FILE --replace --existing keep, "+
		"which loses neither side's rows", below, above)
}

// SendShare is the remedy for a ONE WAY remote that lacks what the log no longer has.
func SendShare(p *catalog.Peer) string {
	return "have its whole share sent with: dbremote recover " + p.Name
}

// SecondJoin says that an invitation was used twice, and what to do about it.
func SecondJoin(p *catalog.Peer) string {
	return fmt.Sprintf("a second database has used the invitation of %s, and gets nothing; "+
		"if the first is not yours, shut it out with dbremote invite %[1]s FILE --replace", p.Name)
}
