package statement

import (
	"slices"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/sysremote/internal/catalog"
)

type createChannelStmt struct {
	IfNotExists bool            `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'NOT' 'EXISTS')?"`
	Name        name            `parser:"@@"`
	Tables      []qualifiedName `parser:"('(' ('TABLE' @@ (',' 'TABLE' @@)*)? ')')?"`
	Link        *linkName       `parser:"('TYPE' @@)?"`
}

type alterChannelStmt struct {
	Name  name          `parser:"@@"`
	Edits []channelEdit `parser:"@@ (',' @@ | @@)*"`
}

type channelEdit struct {
	Pos   lexer.Position
	Add   *qualifiedName `parser:"  'ADD' ('TABLE' @@"`
	Join  *groupName     `parser:"  | 'TO' ('MCG' | 'MULTIPLE' 'CONSISTENCY' 'GROUP') @@)"`
	Drop  *qualifiedName `parser:"| 'DROP' 'TABLE' @@"`
	Leave *groupName     `parser:"| 'REMOVE' 'FROM' ('MCG' | 'MULTIPLE' 'CONSISTENCY' 'GROUP') @@"`
	Link  *linkName      `parser:"| 'TYPE' @@"`
}

type dropChannelStmt struct {
	IfExists bool `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'EXISTS')?"`
	Name     name `parser:"@@"`
}

func createChannel(s *script, c *createChannelStmt) error {
	channel, err := catalog.ChannelName(c.Name.text)
	switch exists := slices.Contains(s.catalog.ChannelNames(), channel); {
	case err != nil:
		return failf(c.Name.offset, "%.200s", err)
	case exists && c.IfNotExists:
		s.notef("Channel %s exists already, and is left as it is.", channel)
		return nil
	case channel == catalog.MainChannel:
		return failf(c.Name.offset, "channel main always exists, and carries the tables that no other names: choose another name")
	case exists:
		return failf(c.Name.offset, "channel %s exists already: choose another name, or use ALTER CHANNEL", channel)
	case len(s.catalog.ChannelNames()) >= catalog.MaxChannels:
		return failf(c.Name.offset, "a site may have %d channels, main included: add the tables to one of them, or drop one",
			catalog.MaxChannels)
	}
	ch := &catalog.Channel{Name: channel}
	s.catalog.Channels = append(s.catalog.Channels, ch)
	for _, q := range c.Tables {
		if err := addToChannel(s, ch, q); err != nil {
			return err
		}
	}
	if c.Link != nil {
		return setChannelLink(s, ch, *c.Link)
	}
	return nil
}

func alterChannel(s *script, c *alterChannelStmt) error {
	ch, err := s.localChannel(c.Name)
	if err != nil {
		return err
	}
	for _, e := range c.Edits {
		if err := editChannel(s, ch, c.Name, e); err != nil {
			return err
		}
	}
	return nil
}

func editChannel(s *script, ch *catalog.Channel, n name, e channelEdit) error {
	switch isMain := ch.Name == catalog.MainChannel; {
	case e.Join != nil:
		return editMembers(s, *e.Join, n, addToGroup)
	case e.Leave != nil:
		return editMembers(s, *e.Leave, n, removeFromGroup)
	case e.Add != nil:
		return addToChannel(s, ch, *e.Add)
	case isMain && e.Drop != nil:
		return failf(e.Pos.Offset, "channel main carries the tables that no other names: "+
			"add the table to another channel, or drop it from its publications")
	case isMain:
		return failf(e.Pos.Offset, "channel main goes by each remote's own link: choose that with ALTER REMOTE ... TYPE")
	case e.Drop != nil:
		return dropFromChannel(s, ch, *e.Drop)
	}
	return setChannelLink(s, ch, *e.Link)
}

func dropChannel(s *script, o *dropChannelStmt) error {
	if catalog.SameName(o.Name.text, catalog.MainChannel) {
		return failf(o.Name.offset,
			"channel main cannot be dropped, since it carries the tables that no other names: leave this statement out")
	}
	if o.IfExists && s.catalog.Channel(o.Name.text) == nil {
		return nil
	}
	ch, err := s.localChannel(o.Name)
	if err != nil {
		return err
	}
	if g := s.catalog.GroupOf(ch.Name); g != nil {
		detachChannel(s, g, ch.Name)
	}
	s.catalog.Off = without(s.catalog.Off, ch.Name)
	s.catalog.Channels = without(s.catalog.Channels, ch)
	return nil
}

// localChannel returns a channel that was not inherited from the consolidated site.
// The catalog does not list main, so that one has nothing but its name.
func (s *script) localChannel(n name) (*catalog.Channel, error) {
	switch ch := s.catalog.Channel(n.text); {
	case catalog.SameName(n.text, catalog.MainChannel):
		return &catalog.Channel{Name: catalog.MainChannel}, nil
	case ch == nil:
		return nil, failf(n.offset, "there is no channel %s (CREATE CHANNEL makes one)",
			n).suggesting(n.text, s.catalog.ChannelNames())
	case ch.Inherited:
		return nil, failf(n.offset, "channel %s comes from the consolidated site: run this statement there", ch.Name)
	default:
		return ch, nil
	}
}

func addToChannel(s *script, ch *catalog.Channel, q qualifiedName) error {
	t, err := s.localReplicableTable(q)
	if err != nil {
		return err
	}
	switch present := s.catalog.ChannelOf(t.ID); present {
	case ch.Name:
		return failf(q.name().offset, "table %s is in channel %s already: leave it out", show(t.Name), present)
	case catalog.MainChannel:
		ch.Tables = append(ch.Tables, t.ID)
		return nil
	default:
		return failf(q.name().offset, "table %s is in channel %s, and cannot be in two: "+
			"to move it, put ALTER CHANNEL %s DROP TABLE %s before this statement, in the same script",
			show(t.Name), present, quoteName(present), quoteName(t.Name))
	}
}

func dropFromChannel(s *script, ch *catalog.Channel, q qualifiedName) error {
	t, err := s.localTable(q)
	if err != nil {
		return err
	}
	if present := s.catalog.ChannelOf(t.ID); present != ch.Name {
		return failf(q.name().offset, "table %s is not in channel %s, but in %s: leave it out", show(t.Name), ch.Name, present)
	}
	ch.Tables = without(ch.Tables, t.ID)
	return nil
}

func setChannelLink(s *script, ch *catalog.Channel, l linkName) (err error) {
	if ch.LinkName, err = l.catalogName(); err != nil {
		return err
	}
	if ch.LinkName != "" && !s.check.HasLink(ch.LinkName) {
		return failf(l.typed().offset, "there is no link %s: "+
			"name it under links in the configuration file, and give that file with --config", show(ch.LinkName))
	}
	return nil
}

// without removes an item. A list that becomes empty is nil, like one that always was.
func without[T comparable](items []T, item T) []T {
	if items = slices.DeleteFunc(items, func(other T) bool { return other == item }); len(items) == 0 {
		return nil
	}
	return items
}
