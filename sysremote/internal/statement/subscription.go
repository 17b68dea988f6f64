package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

// These states last only while a script runs, and finishStates then replaces them. They are kept
// in the subscription itself, so that they follow it if a later statement renames, alters or drops it.
const (
	justCreated  catalog.State = "just created"
	synchronized catalog.State = "synchronized"
)

// A subscriptionName names one subscription of each of some remotes.
type subscriptionName struct {
	Publication qualifiedName      `parser:"'TO' @@"`
	Value       *subscriptionValue `parser:"('(' @@ ')')?"`
	Remotes     []name             `parser:"'FOR' @@ (',' @@)*"`
}

type alterSubscriptionStmt struct {
	Subscription subscriptionName   `parser:"@@"`
	Value        *subscriptionValue `parser:"'SET' 'VALUE' (@@ | 'NULL')"`
}

type subscriptionValue struct {
	Literal *stringLiteral `parser:"  @@"`
	Number  *number        `parser:"| @@"`
}

func (v *subscriptionValue) text() *string {
	switch {
	case v == nil:
		return nil
	case v.Literal != nil:
		return new(v.Literal.text)
	}
	return new(v.Number.text)
}

func createSubscription(s *script, c *subscriptionName) error {
	p, remotes, err := publicationAndRemotes(s, c)
	if err != nil {
		return err
	}
	if at := c.Publication.name().offset; takesValue(p) && c.Value == nil {
		return failf(at, "publication %s has SUBSCRIBE BY, so a subscription needs a value: write TO %s ('value')",
			show(p.Name), quoteName(p.Name))
	} else if !takesValue(p) && c.Value != nil {
		return failf(at, "publication %s has no SUBSCRIBE BY, so a subscription takes no value: leave it out", show(p.Name))
	}
	for i, r := range remotes {
		sub := catalog.Subscription{Remote: r.Name, Publication: p.Name, Value: c.Value.text(), State: justCreated}
		if subscriptionIndex(s, sub) >= 0 {
			return duplicateSubscription(c.Remotes[i].offset, sub)
		}
		s.catalog.Subscriptions = append(s.catalog.Subscriptions, sub)
		s.markChanged(r.Name, p)
	}
	return nil
}

func alterSubscription(s *script, c *alterSubscriptionStmt) error {
	return eachSubscription(s, &c.Subscription, func(i int, p *catalog.Publication) error {
		sub := s.catalog.Subscriptions[i]
		sub.Value = c.Value.text()
		if twin := subscriptionIndex(s, sub); twin >= 0 && twin != i {
			return duplicateSubscription(s.offset, sub)
		}
		s.catalog.Subscriptions[i] = sub
		s.markChanged(sub.Remote, p)
		return nil
	})
}

func dropSubscription(s *script, c *subscriptionName) error {
	return eachSubscription(s, c, func(i int, p *catalog.Publication) error {
		s.markChanged(s.catalog.Subscriptions[i].Remote, p)
		s.catalog.Subscriptions = slices.Delete(s.catalog.Subscriptions, i, i+1)
		return nil
	})
}

func startSubscription(s *script, c *subscriptionName) error {
	return setStates(s, c, func(sub catalog.Subscription) catalog.State {
		if sub.State == synchronized {
			return synchronized
		}
		return catalog.Started
	})
}

func synchronizeSubscription(s *script, c *subscriptionName) error {
	return setStates(s, c, func(catalog.Subscription) catalog.State { return synchronized })
}

func stopSubscription(s *script, c *subscriptionName) error {
	return setStates(s, c, func(sub catalog.Subscription) catalog.State {
		if sub.State != catalog.Created && sub.State != justCreated {
			return catalog.Stopped
		}
		s.notef("The subscription %s was never started, so STOP changes nothing, and `dbremote extract` would still start it.",
			subscriptionText(sub))
		return catalog.Created
	})
}

func setStates(s *script, c *subscriptionName, next func(catalog.Subscription) catalog.State) error {
	return eachSubscription(s, c, func(i int, _ *catalog.Publication) error {
		s.catalog.Subscriptions[i].State = next(s.catalog.Subscriptions[i])
		return nil
	})
}

// finishStates turns the script's own states into the catalog's, and into effects.
func finishStates(s *script) {
	for i := range s.catalog.Subscriptions {
		switch sub := &s.catalog.Subscriptions[i]; sub.State {
		case synchronized:
			sub.State = catalog.Started
			s.effects.Synchronize = append(s.effects.Synchronize, *sub)
		case justCreated:
			sub.State = catalog.Created
			if s.peers[sub.Remote].Extracted {
				s.notef("Remote %s gets nothing from its new subscription until you run START SUBSCRIPTION %s.",
					sub.Remote, subscriptionText(*sub))
			}
		}
	}
}

func publicationAndRemotes(s *script, c *subscriptionName) (*catalog.Publication, []*catalog.Peer, error) {
	p, err := s.publication(c.Publication)
	if err != nil {
		return nil, nil, err
	}
	remotes, err := s.remotes(c.Remotes)
	return p, remotes, err
}

// eachSubscription calls do with the index of each subscription that c names.
func eachSubscription(s *script, c *subscriptionName, do func(int, *catalog.Publication) error) error {
	p, remotes, err := publicationAndRemotes(s, c)
	if err != nil {
		return err
	}
	for n, r := range remotes {
		wanted := catalog.Subscription{Remote: r.Name, Publication: p.Name, Value: c.Value.text()}
		i := subscriptionIndex(s, wanted)
		if i < 0 {
			return noSubscription(s, c.Remotes[n].offset, wanted)
		}
		if err := do(i, p); err != nil {
			return err
		}
	}
	return nil
}

func subscriptionIndex(s *script, wanted catalog.Subscription) int {
	return slices.IndexFunc(s.catalog.Subscriptions, func(sub catalog.Subscription) bool {
		return sub.Remote == wanted.Remote && sub.Publication == wanted.Publication &&
			(sub.Value == nil) == (wanted.Value == nil) && (sub.Value == nil || *sub.Value == *wanted.Value)
	})
}

// dropSubscriptions returns how many it dropped.
func dropSubscriptions(s *script, match func(catalog.Subscription) bool) int {
	before := len(s.catalog.Subscriptions)
	s.catalog.Subscriptions = slices.DeleteFunc(s.catalog.Subscriptions, match)
	return before - len(s.catalog.Subscriptions)
}

func noSubscription(s *script, at int, wanted catalog.Subscription) error {
	var present []string
	for _, sub := range s.catalog.Subscriptions {
		if sub.Remote == wanted.Remote {
			present = append(present, publicationAndValue(sub))
		}
	}
	if present == nil {
		return failf(at, "there is no subscription %s: CREATE SUBSCRIPTION makes one", subscriptionText(wanted))
	}
	return failf(at, "there is no subscription %s: it subscribes to %s", subscriptionText(wanted), joinWords(present, "and"))
}

func duplicateSubscription(at int, sub catalog.Subscription) error {
	return failf(at, "the subscription %s exists already", subscriptionText(sub))
}

func takesValue(p *catalog.Publication) bool {
	return slices.ContainsFunc(p.Articles, catalog.Article.TakesValue)
}
