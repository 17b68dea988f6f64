package statement

import (
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
)

// The most milliseconds that SYNCHINTERVAL and IN STEP take.
const (
	maxInterval = int(day / time.Millisecond)
	maxStep     = 7 * maxInterval
)

type groupName struct {
	Name name `parser:"((?= 'NAME' (Word | Quoted)) 'NAME')? @@"`
}

type createGroupStmt struct {
	IfNotExists bool           `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'NOT' 'EXISTS')?"`
	Group       groupName      `parser:"@@"`
	Channels    []name         `parser:"('(' ('CHANNEL' @@ (',' 'CHANNEL' @@)*)? ')')?"`
	Settings    []groupSetting `parser:"@@*"`
}

type groupSetting struct {
	Pos      lexer.Position
	Interval *number `parser:"  'SYNCHINTERVAL' @@"`
	Mode     string  `parser:"| 'SYNCHMODE' (@('UNBRIDLED' | 'ATOMIC')"`
	Step     *number `parser:"  | 'IN' 'STEP' @@)"`
}

type alterGroupStmt struct {
	Group groupName   `parser:"@@"`
	Edits []groupEdit `parser:"@@ (',' @@ | @@)*"`
}

type groupEdit struct {
	Add     *name         `parser:"  'ADD' 'CHANNEL' @@"`
	Drop    *name         `parser:"| ('DROP' | 'REMOVE') 'CHANNEL' @@"`
	Setting *groupSetting `parser:"| @@"`
}

type dropGroupStmt struct {
	IfExists bool      `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'EXISTS')?"`
	Group    groupName `parser:"@@"`
}

func createGroup(s *script, c *createGroupStmt) error {
	n := c.Group.Name
	group, err := catalog.ChannelName(n.text)
	switch exists := s.catalog.Group(group) != nil; {
	case err != nil:
		return failf(n.offset, "%.200s", err)
	case exists && c.IfNotExists:
		s.notef("MCG %s exists already, and is left as it is.", group)
		return nil
	case exists:
		return failf(n.offset, "MCG %s exists already: choose another name, or use ALTER MCG", group)
	case len(s.catalog.Groups) >= catalog.MaxChannels:
		return failf(n.offset, "a site may have %d MCGs, as many as channels: drop one that is empty", catalog.MaxChannels)
	}
	g := &catalog.Group{Name: group, Mode: offsets.Unbridled, Interval: catalog.DefaultInterval}
	s.catalog.Groups = append(s.catalog.Groups, g)
	for _, channel := range c.Channels {
		if err := addToGroup(s, g, channel); err != nil {
			return err
		}
	}
	return setGroup(s, g, c.Settings)
}

func alterGroup(s *script, c *alterGroupStmt) error {
	g, err := s.localGroup(c.Group.Name)
	if err != nil {
		return err
	}
	var settings []groupSetting
	for _, e := range c.Edits {
		switch {
		case e.Add != nil:
			err = addToGroup(s, g, *e.Add)
		case e.Drop != nil:
			err = removeFromGroup(s, g, *e.Drop)
		default:
			settings = append(settings, *e.Setting)
		}
		if err != nil {
			return err
		}
	}
	return setGroup(s, g, settings)
}

func dropGroup(s *script, o *dropGroupStmt) error {
	if o.IfExists && s.catalog.Group(o.Group.Name.text) == nil {
		return nil
	}
	g, err := s.localGroup(o.Group.Name)
	if err != nil {
		return err
	}
	for _, channel := range slices.Clone(g.Channels) {
		detachChannel(s, g, channel)
	}
	s.catalog.Groups = without(s.catalog.Groups, g)
	return nil
}

// localGroup returns a group that was not inherited from the consolidated site.
func (s *script) localGroup(n name) (*catalog.Group, error) {
	switch g := s.catalog.Group(n.text); {
	case g == nil:
		return nil, failf(n.offset, "there is no MCG %s (CREATE MCG makes one)", n).
			suggesting(n.text, mapSlice(s.catalog.Groups, func(g *catalog.Group) string { return g.Name }))
	case g.Inherited:
		return nil, failf(n.offset, "MCG %s comes from the consolidated site: run this statement there", g.Name)
	default:
		return g, nil
	}
}

// editMembers has the channel join or leave the named group.
func editMembers(s *script, group groupName, channel name, edit func(*script, *catalog.Group, name) error) error {
	g, err := s.localGroup(group.Name)
	if err != nil {
		return err
	}
	return edit(s, g, channel)
}

func addToGroup(s *script, g *catalog.Group, n name) error {
	ch, err := s.localChannel(n)
	if err != nil {
		return err
	}
	switch present := s.catalog.GroupOf(ch.Name); {
	case present == g:
		return failf(n.offset, "channel %s is in MCG %s already: leave it out", ch.Name, g.Name)
	case present != nil && present.Inherited:
		return failf(n.offset, "channel %s is in MCG %s, which comes from the consolidated site, and cannot be in two: "+
			"leave it out", ch.Name, present.Name)
	case present != nil:
		return failf(n.offset, "channel %s is in MCG %s, and cannot be in two: "+
			"to move it, put ALTER CHANNEL %s REMOVE FROM MCG %s before this statement",
			ch.Name, present.Name, quoteName(ch.Name), quoteName(present.Name))
	}
	g.Channels = append(g.Channels, ch.Name)
	return nil
}

func removeFromGroup(s *script, g *catalog.Group, n name) error {
	ch, err := s.localChannel(n)
	if err != nil {
		return err
	}
	if !slices.Contains(g.Channels, ch.Name) {
		return failf(n.offset, "channel %s is not in MCG %s: leave it out", ch.Name, g.Name)
	}
	detachChannel(s, g, ch.Name)
	return nil
}

// detachChannel takes a channel out of its group. If it was switched off there, that does not carry over to its next group.
func detachChannel(s *script, g *catalog.Group, channel string) {
	g.Channels = without(g.Channels, channel)
	s.catalog.Off = without(s.catalog.Off, channel)
}

// setGroup gives g what the settings name, and leaves the rest.
func setGroup(s *script, g *catalog.Group, settings []groupSetting) error {
	given := clauseOffsets{}
	for _, setting := range settings {
		if err := setting.set(g, given); err != nil {
			return err
		}
	}
	if settings != nil && g.Mode == offsets.InStep && g.Step < g.Interval {
		s.notef("The step of MCG %s, %d ms, is below its SYNCHINTERVAL of %d ms, so its channels will often wait for news of "+
			"each other. "+
			"Twice the interval is advised: SYNCHMODE IN STEP %d.", g.Name, g.Step, g.Interval, 2*g.Interval)
	}
	return nil
}

func (c groupSetting) set(g *catalog.Group, given clauseOffsets) error {
	if c.Interval != nil {
		interval, err := c.Interval.inRange("SYNCHINTERVAL, in milliseconds,", 1, maxInterval)
		if err != nil {
			return err
		}
		g.Interval = int64(interval)
		return given.add("SYNCHINTERVAL", c.Pos)
	}
	step, err := c.Step.inRange("IN STEP, in milliseconds,", 1, maxStep)
	if err != nil {
		return err
	}
	g.Mode, g.Step = offsets.Mode(strings.ToUpper(c.Mode)), int64(step)
	if c.Step != nil {
		g.Mode = offsets.InStep
	}
	return given.add("SYNCHMODE", c.Pos)
}
