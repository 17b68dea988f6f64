package setup

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/words"
)

// An inventory is what would go with a site. Of a damaged one it has as much as could be read.
type inventory struct {
	isSite  bool
	catalog catalog.Catalog
	leaps   []engine.CounterLeap
	// losses name what would be lost, and remedies the way to save each.
	losses, remedies []string
}

func (v *inventory) addLoss(what, remedy string) {
	v.losses, v.remedies = append(v.losses, what), append(v.remedies, remedy)
}

// peekAtInventory is takeInventory in a read transaction of its own.
func peekAtInventory(db engine.DB) (*inventory, error) {
	if err := db.BeginRead(); err != nil {
		return new(inventory), err
	}
	v, err := takeInventory(db)
	return v, cmp.Or(err, db.Rollback())
}

func takeInventory(db engine.DB) (v *inventory, err error) {
	v, control := new(inventory), store.New(db)
	if v.isSite, err = control.Exists(); !v.isSite {
		return v, err
	}
	c, err := storedCatalog(control)
	if err != nil {
		return v, err
	}
	v.catalog = *c
	if v.leaps, err = control.CounterLeaps.All(c); err != nil {
		return v, err
	}
	if err := v.addCaptured(db.Capture()); err != nil {
		return v, err
	}
	if err := v.addMessages(control); err != nil {
		return v, err
	}
	return v, v.addExceptions(control)
}

const runAgents = "run the agent here, at each peer, and here again"

func (v *inventory) addCaptured(capture engine.Capture) error {
	if !slices.ContainsFunc(v.catalog.Peers, func(p *catalog.Peer) bool { return p.Extracted }) {
		return nil // Nobody is owed anything.
	}
	capture.Use(catalog.CapturedTables(&v.catalog))
	drifts, err := capture.Check()
	if err != nil {
		return err
	}
	if len(drifts) > 0 {
		why := cmp.Or(drifts[0].Doubt, "its schema has changed")
		v.addLoss(fmt.Sprintf("writes to %s that capture may have missed (%s)", drifts[0].Table.Name, why), runAgents)
		return nil
	}
	waiting, err := capture.Waiting()
	if waiting > 0 {
		v.addLoss(words.Count(waiting, "unsent change"), runAgents)
	}
	return err
}

func (v *inventory) addMessages(control *store.Store) error {
	streams, err := control.Peers.All()
	if err != nil {
		return err
	}
	queues, err := control.Log.Queues()
	if err != nil {
		return err
	}
	inboxes, err := control.Inbox.Counts()
	if n, who := sumOver(streams, func(st store.Stream) int64 { return queues[st].Unsent + queues[st].Unconfirmed }); n > 0 {
		v.addLoss(fmt.Sprintf("%s without a confirmation from %s", words.Count(n, "change"), who), runAgents)
	}
	if n, who := sumOver(streams, func(st store.Stream) int64 { return inboxes[st] }); n > 0 {
		v.addLoss(fmt.Sprintf("%s from %s", words.Count(n, "unapplied message"), who), runAgents)
	}
	return err
}

// sumOver adds up a number over streams that are in the order of their peers, and lists the peers that have a part in it.
func sumOver(streams []*store.StreamState, count func(store.Stream) int64) (sum int64, who string) {
	var names []string
	for _, st := range streams {
		if n := count(st.Stream); n > 0 {
			sum, names = sum+n, append(names, st.Peer)
		}
	}
	return sum, words.List(slices.Compact(names))
}

func (v *inventory) addExceptions(control *store.Store) error {
	var sum int64
	for _, kind := range []string{store.Held, store.Conflict} {
		count, err := control.Exceptions.Count(kind)
		if sum += count; err != nil {
			return err
		}
	}
	if sum > 0 {
		v.addLoss(words.Count(sum, "exception"), "retry or discard the exceptions. To list them, run: dbremote exceptions")
	}
	return nil
}
