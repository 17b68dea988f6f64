package standby

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/words"
)

// An Edit alters the catalog that a standby is about to take, and returns sentences on that.
type Edit func(tx *site.ControlTx, next *catalog.Catalog) (notes []string, err error)

// A promotion has been checked, and can be carried out.
type promotion struct {
	next  *catalog.Catalog
	keys  map[string]message.Key
	notes []string
}

// Plan returns what [Promote] would, and changes nothing.
func Plan(tx *site.ControlTx, edit Edit) (notes []string, err error) {
	p, err := plan(tx, edit)
	if err != nil {
		return nil, err
	}
	return p.notes, nil
}

func plan(tx *site.ControlTx, edit Edit) (p *promotion, err error) {
	here := tx.Catalog()
	if replaced := Replaced(here); replaced != nil {
		return nil, replaced
	} else if here.Parent() == nil {
		return nil, fmt.Errorf("%s is at the top already, and only a standby can be promoted", here.Site)
	}
	briefing, err := readBriefing(tx)
	if err != nil {
		return nil, err
	} else if briefing == nil {
		return nil, fmt.Errorf("%s is no standby, so it lacks the rows, the statements and the keys to take over: "+
			"it becomes one when it has received GRANT STANDBY TO %[1]s from the top of its tree", here.Site)
	}
	p = &promotion{keys: briefing.Keys}
	if p.next, err = catalog.Promoted(here, briefing.Catalog, briefing.Engine != tx.DB.Schema().Engine()); err != nil {
		return nil, err
	}
	var keyless []string
	for _, remote := range p.next.Peers {
		if _, has := p.keys[remote.Name]; remote.TakenOver && !has {
			remote.Extracted, remote.TakenOver = false, false
			keyless = append(keyless, remote.Name)
		}
	}
	edited, err := edit(tx, p.next)
	if err != nil {
		return nil, err
	}
	if err := checkStatements(tx, p.next); err != nil {
		return nil, fmt.Errorf("%w. Give promote the statements that mend it", err)
	}
	p.notes = append(describe(tx, p.next, keyless), edited...)
	return p, nil
}

func describe(tx *site.ControlTx, next *catalog.Catalog, keyless []string) []string {
	former, turning := tx.Catalog().Parent().Name, int64(0)
	links := []string{}
	for _, p := range catalog.Remotes(next) {
		if links = append(links, p.LinkName); p.TakenOver {
			turning++
		}
	}
	notes := []string{
		fmt.Sprintf("%s takes the place of %s, with its statements and %s.", next.Site, former, words.Count(turning, "remote")),
		fmt.Sprintf("Each remote turns to %s at its next run, and brings back what %s had not passed on.", next.Site, former),
		fmt.Sprintf("If %s comes back, it is told and stops.", former),
	}
	if keyless != nil {
		notes = append(notes, fmt.Sprintf("%s had not finished joining, and must be invited again.", strings.Join(keyless, ", ")))
	}
	for _, t := range next.Tables {
		for _, column := range t.Columns {
			if t.Translated && column.Computed && !tx.DB.Facts().Typed {
				notes = append(notes, fmt.Sprintf("The column %s of %s was generated at %s. Here the application or a trigger must fill it.",
					column.Name, t.Name, former))
			}
		}
	}
	for _, ch := range next.Channels {
		links = append(links, ch.LinkName)
	}
	slices.Sort(links)
	for _, link := range slices.Compact(links) {
		if hasLink := tx.Site().Options.HasLink; link != "" && link != next.LinkType && hasLink != nil && !hasLink(link) {
			notes = append(notes, fmt.Sprintf("Some remotes are reached by the link %q, which must be added to the configuration here.", link))
		}
	}
	return notes
}

// Promote makes a standby the top of its tree, and returns sentences on what happens next.
func Promote(tx *site.Tx, edit Edit) (notes []string, err error) {
	p, err := plan(tx.ControlTx, edit)
	if err != nil {
		return nil, err
	}
	// The clock puts the term above that of a promotion which this site has not heard of.
	p.next.Succession.Term = max(p.next.Succession.Term+1, tx.Now().UnixMilli())
	if err := leaveParent(tx, p.next); err != nil {
		return nil, err
	}
	if err := schema.Revise(tx, schema.Revision{Next: p.next, SchemaOnly: true, RebuildMembership: true}); err != nil {
		return nil, err
	}
	// The site now picks ids from the former top's blocks, of which that may have used more than is known here.
	if err := globalkey.SkipUsedBlocks(tx); err != nil {
		return nil, err
	}
	for _, remote := range catalog.Remotes(tx.Catalog()) {
		if !remote.TakenOver {
			continue
		}
		if err := takeOver(tx, remote, p.keys[remote.Name]); err != nil {
			return nil, err
		}
	}
	return p.notes, nil
}

// leaveParent forgets the consolidated site, but for what it takes to tell it so and to let it rejoin.
func leaveParent(tx *site.Tx, next *catalog.Catalog) error {
	parent := tx.Catalog().Parent()
	above, err := peers.Load(tx.ControlTx, parent)
	if err != nil {
		return err
	}
	next.Succession.Took = catalog.Takeover{From: parent.Name, Marks: map[string]offsets.Mark{}}
	for _, st := range above.Streams {
		next.Succession.Took.Marks[st.Channel] = st.LogReceived
	}
	if err := recovery.TakeOver(tx, above); err != nil {
		return err
	}
	if err := RetireKey(tx.ControlTx, parent); err != nil {
		return err
	}
	formers, err := tx.Store.FormerTops.All()
	if err != nil {
		return err
	}
	former := formers[slices.IndexFunc(formers, func(f store.FormerTop) bool { return f.Name == parent.Name })]
	former.Owed = true
	if err := tx.Store.FormerTops.Set(former); err != nil {
		return err
	}
	if err := tx.Store.Briefings.Set(nil); err != nil {
		return err
	}
	return tx.Store.Forget(parent.Name)
}

func takeOver(tx *site.Tx, remote *catalog.Peer, key message.Key) error {
	if err := peers.Start(tx.ControlTx, remote, offsets.Mark{}, key); err != nil {
		return err
	}
	p, err := peers.Load(tx.ControlTx, remote)
	if err != nil {
		return err
	}
	return recovery.Resume(tx, p)
}
