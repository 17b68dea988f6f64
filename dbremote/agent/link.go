package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// A linkWorker receives and sends on one link. It runs one job at a time, in a goroutine
// of its own, so a link that hangs delays only its own peers.
type linkWorker struct {
	agent *Agent
	link  Link
	// site is this site's name, and address its inbox.
	site, address string
	// configErr is set if the link is not configured, and so cannot be opened.
	configErr      error
	yieldRequested atomic.Bool

	// Only the running job uses these.
	connections   []transport.Link
	ignored       map[transport.Item]bool   // items that stay in the inbox, and are not worth reading again
	otherChannels map[transport.Item]string // the channel of each item that was left for another agent
	listTime      time.Duration             // how long the inbox last took to list

	// Only the scheduler uses these.
	busy        bool
	unreachable bool // receiving failed in a way that sending would too
	receiveDue  trigger
	sendDue     bool
	stopWatch   func()
}

// workersFor returns a worker for each link that the served channels or the extra peers use. A channel
// without a link of its own uses the default link, if there is one, and the links that peers name.
func (a *Agent) workersFor(topology sysremote.Topology, served sysremote.ChannelFilter, extra ...sysremote.Peer) map[string]*linkWorker {
	var peers []sysremote.Peer
	usesPeerLinks := false
	for _, channel := range topology.Channels {
		switch {
		case !served(channel.Name):
		case channel.LinkName == "":
			usesPeerLinks = true
		case len(topology.Peers) > 0:
			peers = append(peers, channelAsPeer(topology, channel))
		}
	}
	workers := make(map[string]*linkWorker)
	if usesPeerLinks {
		if w := a.newWorker(topology, sysremote.Peer{}); w.configErr == nil {
			workers[""] = w
		}
		peers = slices.Concat(topology.Peers, peers)
	}
	for _, peer := range append(peers, extra...) {
		if name := a.linkNameFor(topology, peer); workers[name] == nil {
			workers[name] = a.newWorker(topology, peer)
		}
	}
	return workers
}

// channelsReadBy picks the channels whose messages a worker reads. The agent of main also reads those that
// arrive on another link than their channel's own, since the agent of that channel does not look there.
func (a *Agent) channelsReadBy(w *linkWorker, topology sysremote.Topology, served sysremote.ChannelFilter) sysremote.ChannelFilter {
	return func(name string) bool {
		usesOtherLink := func(c sysremote.Channel) bool {
			return c.Name == name && c.LinkName != "" && a.linkNameFor(topology, channelAsPeer(topology, c)) != w.link.Name
		}
		return served(name) || served(sysremote.MainChannel) && slices.ContainsFunc(topology.Channels, usesOtherLink)
	}
}

// channelAsPeer lets a channel's own link be looked up as a peer's is.
func channelAsPeer(topology sysremote.Topology, c sysremote.Channel) sysremote.Peer {
	hasParent := slices.ContainsFunc(topology.Peers, func(p sysremote.Peer) bool { return p.Consolidated })
	return sysremote.Peer{Name: "the channel " + c.Name, LinkName: c.LinkName, Consolidated: hasParent}
}

// streamName names a peer in a sentence, with the channel unless that is main.
func streamName(peer, channel string) string {
	if channel == sysremote.MainChannel {
		return peer
	}
	return peer + " on the channel " + channel
}

// canonicalLinkName returns "" for the default link.
func canonicalLinkName(linkType string) string {
	if name := strings.ToLower(linkType); name != "default" {
		return name
	}
	return ""
}

// linkNameFor names the link that a peer is reached by. Most remotes have one link, and
// need not call it what their consolidated site does.
func (a *Agent) linkNameFor(topology sysremote.Topology, peer sysremote.Peer) string {
	name := canonicalLinkName(peer.LinkName)
	if a.options.Stick && a.options.Only != "" {
		return ""
	}
	// At the top, only a promoted standby has a name for its default link. Its remotes are reached as it was itself.
	isTop := topology.LinkName != "" && !slices.ContainsFunc(topology.Peers, func(p sysremote.Peer) bool { return p.Consolidated })
	if (peer.Consolidated || isTop) && name == canonicalLinkName(topology.LinkName) && a.linkIndex(name) < 0 {
		return ""
	}
	return name
}

func (a *Agent) linkIndex(name string) int {
	return slices.IndexFunc(a.options.Links, func(link Link) bool { return canonicalLinkName(link.Name) == name })
}

func (a *Agent) newWorker(topology sysremote.Topology, peer sysremote.Peer) *linkWorker {
	name := a.linkNameFor(topology, peer)
	w := &linkWorker{agent: a, site: topology.Name, receiveDue: byPoll}
	if i := a.linkIndex(name); i >= 0 {
		w.link = a.options.Links[i]
	}
	w.link.Name, w.address = name, cmp.Or(w.link.Addresses[topology.Name], topology.Address)
	settings := &w.link.Settings
	if name == "" {
		settings.URL = cmp.Or(settings.URL, topology.Link)
	}
	if settings.Notify == nil {
		settings.Notify = func(notice string) { a.options.Logger.Warn(notice) }
	}
	if w.link.Open == nil && settings.URL == "" {
		w.configErr = missingLinkError{peer.Name, name}
	}
	return w
}

func (l Link) open() (_ transport.Link, err error) {
	if l.Password != nil {
		if l.Settings.Password, err = l.Password(); err != nil {
			return nil, err
		}
	}
	if l.Open != nil {
		return l.Open(l.Settings)
	}
	return transport.Open(l.Settings)
}

// A missingLinkError is a link that a peer is reached by, and that is not configured.
type missingLinkError struct{ peer, name string }

func (e missingLinkError) Error() string {
	if e.name == "" {
		return fmt.Sprintf(`there is no link to reach %s by: store one with the command "link set URL", or give --link`, e.peer)
	}
	return fmt.Sprintf("%s is reached by the link %q, which is not configured: add it under links in the file that --config names", e.peer, e.name)
}

// String names the link in a sentence.
func (w *linkWorker) String() string {
	if w.link.Name == "" {
		return "the default link"
	}
	return "the link " + w.link.Name
}

func (w *linkWorker) logger() *slog.Logger { return w.agent.options.Logger }

// logMessage logs one message. The format takes its header, its stream and its size.
func (w *linkWorker) logMessage(format, peer, channel string, header offsets.Header, size int) {
	w.logger().Info(fmt.Sprintf(format, header, streamName(peer, channel), size),
		"peer", peer, "channel", channel, "header", header.String(), "offset", int64(header.To), "bytes", size)
}

func (w *linkWorker) addressOf(peer sysremote.Peer) string {
	return cmp.Or(w.link.Addresses[peer.Name], peer.Address)
}

func (w *linkWorker) sameInbox(other *linkWorker) bool {
	return w.link.Settings.URL == other.link.Settings.URL && w.address == other.address
}

// connect returns n connections, which stay open for the next use.
func (w *linkWorker) connect(n int) ([]transport.Link, error) {
	if w.configErr != nil {
		return nil, w.configErr
	}
	for len(w.connections) < n {
		connection, err := w.link.open()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w, err)
		}
		w.connections = append(w.connections, connection)
	}
	return w.connections[:n], nil
}

// disconnect ignores errors: all that was put is already durable.
func (w *linkWorker) disconnect() {
	for _, connection := range w.connections {
		_ = connection.Close()
	}
	w.connections = nil
}

func (w *linkWorker) close() {
	if w.stopWatch != nil {
		w.stopWatch()
	}
	w.disconnect()
}

// isTemporary reports whether a link's error may pass by itself.
func isTemporary(err error) bool {
	failure, ok := errors.AsType[*transport.Error](err)
	return ok && failure.Temporary()
}
