package agent

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote"
)

// channelLocks keep other agents off the channels that this one serves.
type channelLocks struct {
	site *sysremote.Site
	// only is the one channel that it was told to serve, or empty for all.
	only string
	// held has the function that releases each lock.
	held map[string]func()
	// beside is set if this agent goes on although another agent has some of the channels.
	beside       bool
	releaseStick func()
}

// lockChannels fails if another agent has the stick or, unless it may work beside others, if it gets no channel at all.
func (a *Agent) lockChannels(besideOthers bool) (*channelLocks, error) {
	c := &channelLocks{site: a.site, only: strings.ToLower(a.options.Channel), held: map[string]func(){}, releaseStick: func() {}}
	channels := []sysremote.Channel{{Name: c.only}}
	if c.only == "" {
		topology, err := a.site.Topology()
		if err != nil {
			return nil, err
		}
		channels = topology.Channels
	}
	if a.options.Stick {
		release, err := a.site.LockStick(a.stickPlace())
		if err != nil {
			return nil, err
		}
		c.releaseStick = release
	}
	err := c.acquire(channels)
	if c.beside = besideOthers && errors.Is(err, sysremote.ErrTaken); c.beside {
		// Storing, applying and sending are each safe beside another agent. The locks only spare two agents the same work.
		err = c.acquire(channels)
	}
	if len(c.held) == 0 {
		c.release()
		return nil, err
	}
	return c, nil
}

// acquire locks the channels that it should serve and does not yet. It returns the first failure.
func (c *channelLocks) acquire(channels []sysremote.Channel) (failure error) {
	for _, channel := range channels {
		wanted := c.only == "" || c.only == channel.Name
		if !wanted || c.held[channel.Name] != nil {
			continue
		}
		release, err := c.site.Lock(channel.Name)
		if c.beside && errors.Is(err, sysremote.ErrTaken) {
			release, err = func() {}, nil
		}
		if failure = cmp.Or(failure, err); err == nil {
			c.held[channel.Name] = release
		}
	}
	return failure
}

// filter picks what is locked now. It may be used by any goroutine.
func (c *channelLocks) filter(topology sysremote.Topology) sysremote.ChannelFilter {
	return filterByName(topology, slices.Collect(maps.Keys(c.held)))
}

// filterByName picks the named channels. If main is among them, it also picks any channel that the site
// does not have: messages of a new or a dropped one may arrive, and no other agent would read them.
func filterByName(topology sysremote.Topology, names []string) sysremote.ChannelFilter {
	return func(name string) bool {
		exists := slices.ContainsFunc(topology.Channels, func(c sysremote.Channel) bool { return c.Name == name })
		return slices.Contains(names, name) || !exists && slices.Contains(names, sysremote.MainChannel)
	}
}

func (c *channelLocks) release() {
	c.releaseStick()
	for _, release := range c.held {
		release()
	}
}
