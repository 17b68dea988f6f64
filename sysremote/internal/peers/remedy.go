package peers

import (
	"fmt"
	"slices"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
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

// CompleteRemedy has the commands of a text that are to be run at a peer name its database, as far as this site knows that.
func CompleteRemedy(tx *site.ControlTx, peer, text string) string {
	p := tx.Catalog().Peer(peer)
	if p == nil || tx.Outdated() || !slices.ContainsFunc(remedy.Split(text), func(p remedy.Part) bool { return p.Command && !p.Here }) {
		return text
	}
	return remedy.ForPeer(p.Name, text, argumentsOf(tx, p))
}

// argumentsOf ignores errors, since a remedy without arguments is better than none.
func argumentsOf(tx *site.ControlTx, p *catalog.Peer) []string {
	if p.Consolidated {
		notes, _ := tx.Store.Notes.Of(store.Database)
		if i := slices.IndexFunc(notes, func(n store.Note) bool { return n.Name == p.Name }); i >= 0 {
			return []string{"-c", notes[i].Text}
		}
	} else if stored, err := tx.Store.Reports.Get(p.Name); err == nil {
		report, _ := health.Decode(stored.Body)
		return report.Arguments
	}
	return nil
}
