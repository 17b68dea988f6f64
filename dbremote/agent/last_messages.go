package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"example.org/dbremote/sysremote"
)

// ReceiveFrom receives and applies what waits on the links, before a peer is replaced and its messages become unreadable.
// It sends nothing, and works beside another agent. It fails if a link that the peer uses cannot be read or is not configured.
// A stopped peer is no failure, and with a peer that has no database there is nothing to do.
func (a *Agent) ReceiveFrom(ctx context.Context, peer string) error {
	topology, err := a.site.Topology()
	i := slices.IndexFunc(topology.Peers, func(p sysremote.Peer) bool { return strings.EqualFold(p.Name, peer) })
	if err != nil || i < 0 {
		return err
	}
	receiver := &Agent{a.site, a.options}
	receiver.options.NoReceive, receiver.options.NoSend = false, true
	hooks := &hookRunner{agent: receiver}
	defer hooks.runDue(ctx)
	locks, err := receiver.lockChannels(true)
	if err != nil {
		return err
	}
	defer locks.release()
	s := receiver.newScheduler(locks, hooks, func(error) {})
	defer s.close()
	s.finishDueJobs(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	used := a.linksOf(topology, topology.Peers[i])
	for _, j := range s.failures.jobs() {
		err := s.failures.failing[j].err
		// A site that is served only by sticks has no default link.
		noDefault := j.name == "" && errors.As(err, new(missingLinkError))
		if j.kind == readingTopology || j.kind == receiving && slices.Contains(used, j.name) && !noDefault {
			return err
		}
	}
	return nil
}

// linksOf names the links on which a peer's messages may wait. The default is among them, since the peer may not have heard of a move.
func (a *Agent) linksOf(topology sysremote.Topology, peer sysremote.Peer) []string {
	names := []string{"", a.linkNameFor(topology, peer)}
	for _, channel := range topology.Channels {
		names = append(names, a.linkNameFor(topology, channelAsPeer(topology, channel)))
	}
	return names
}
