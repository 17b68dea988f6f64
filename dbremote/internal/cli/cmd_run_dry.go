package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"example.org/dbremote/dbremote/agent"
	"example.org/dbremote/sysremote"
)

func dryRun(ctx context.Context, a *app, site *sysremote.Site, options agent.Options) error {
	if err := checkChannel(site, options.Channel); err != nil {
		return err
	}
	status, err := site.Status()
	if err != nil {
		return err
	}
	if !options.NoReceive {
		var waiting []agent.Waiting
		waiting, err = agent.New(site, options).Waiting(ctx)
		if wouldReceive(a.console, waiting); len(waiting) == 0 && err == nil {
			a.console.line("Nothing waits to be received.")
		}
	}
	if !options.NoSend {
		status.Peers = slices.DeleteFunc(status.Peers, func(p sysremote.PeerStatus) bool {
			otherPeer := options.Only != "" && !strings.EqualFold(p.Name, options.Only)
			return otherPeer || options.Channel != "" && !strings.EqualFold(p.Channel, options.Channel)
		})
		wouldSend(a.console, status, options)
	}
	return errors.Join(err, stoppedPeers(status))
}

// checkChannel refuses the name that a real run would refuse as it takes the channel's lock.
func checkChannel(site *sysremote.Site, name string) error {
	topology, err := site.Topology()
	if err != nil || name == "" {
		return err
	}
	var known []string
	for _, channel := range topology.Channels {
		if strings.EqualFold(channel.Name, name) {
			return nil
		}
		known = append(known, channel.Name)
	}
	return usagef("there is no channel %q: this site has %s", name, strings.Join(known, ", "))
}

func wouldReceive(c *console, waiting []agent.Waiting) {
	for _, w := range waiting {
		if w.Err != nil {
			c.line("Would not receive %s: %v.", w.Item.Name, w.Err)
		} else {
			c.line("Would receive %s from %s, %s.",
				w.Envelope.Header, onChannel(w.Envelope.Sender, w.Envelope.Channel), counted(w.Item.Size, "byte"))
		}
	}
}

func onChannel(peer, channel string) string {
	if channel == sysremote.MainChannel {
		return peer
	}
	return peer + " on the channel " + channel
}

func wouldSend(c *console, status *sysremote.Status, options agent.Options) {
	due := false
	say := func(format string, args ...any) {
		c.line(format, args...)
		due = true
	}
	if status.Captured > 0 {
		say("Would send about %s made since the last run to the peers that subscribe.", counted(status.Captured, "change"))
	}
	for _, peer := range status.Peers {
		name := onChannel(peer.Name, peer.Channel)
		switch {
		case peer.Stopped != nil:
		case peer.Joining == sysremote.Invited && peer.Consolidated:
			say("Would tell %s that its invitation is accepted, until it answers.", peer.Name)
		case peer.Joining == sysremote.Invited:
		case options.Stick && peer.Unconfirmed > 0 && (peer.LinkName == "" || peer.Consolidated || options.Only != ""):
			say("Would send %s to %s, less those that this link has been given.", counted(peer.Backlog(), "unconfirmed change"), name)
		case peer.Unsent > 0:
			say("Would send %s to %s.", counted(peer.Unsent, "change"), name)
		case peer.ConfirmReceived < peer.LogReceived:
			say("Would send a confirmation to %s.", name)
		}
	}
	if !due {
		c.line("No changes wait to be sent.")
	}
}
