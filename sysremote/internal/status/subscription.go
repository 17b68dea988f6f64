package status

import (
	"cmp"

	"example.org/dbremote/sysremote/internal/catalog"
)

// A Subscription is one of a remote's.
type Subscription struct {
	Publication string `json:"publication"`
	// Value is nil if the publication has no SUBSCRIBE BY.
	Value *string `json:"value"`
	// State is "created", "started" or "stopped".
	State string `json:"state"`
}

// addSubscriptions gives each remote's to the row of its main channel.
func (s *Status) addSubscriptions(c *catalog.Catalog) {
	byRemote := map[string][]Subscription{}
	for _, sub := range c.Subscriptions {
		byRemote[sub.Remote] = append(byRemote[sub.Remote], Subscription{sub.Publication, sub.Value, cmp.Or(string(sub.State), "created")})
	}
	for i := range s.Peers {
		p := &s.Peers[i]
		if p.Subscriptions = []Subscription{}; p.Channel == catalog.MainChannel {
			p.Subscriptions = append(p.Subscriptions, byRemote[p.Name]...)
		}
	}
}
