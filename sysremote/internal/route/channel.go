package route

import (
	"cmp"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
)

// Arrangement returns the channels and groups that hold between this site and a peer that has a share.
func (p *Plan) Arrangement(peer string) catalog.Arrangement { return p.arrangementOf(p.shareOf[peer]) }

func (p *Plan) arrangementOf(share *Share) catalog.Arrangement {
	if share == nil || len(p.catalog.Channels)+len(p.catalog.Groups) == 0 {
		return catalog.Arrangement{}
	}
	if share.arrangement == nil {
		if consolidated := p.catalog.Parent(); consolidated != nil && p.shareOf[consolidated.Name] == share {
			share.arrangement = new(p.catalog.InheritedArrangement())
		} else {
			share.arrangement = new(p.catalog.ArrangementFor(func(id change.TableID) bool { return share.View(id) != nil }))
		}
	}
	return *share.arrangement
}

// A channelBuffer collects a destination's next block for one channel.
type channelBuffer struct {
	name    string
	builder message.Builder
	// inTransaction is set while the present transaction has a part on the channel.
	inTransaction bool
	// cutAtCommit is set if the block must end with that transaction, as it is an instruction or began in an earlier block.
	cutAtCommit bool
	// lastCommit is the last that this LogWriter made on the channel.
	lastCommit offsets.Offset
}

func (d *destination) openChannels(arrangement catalog.Arrangement) {
	d.channels, d.groups = []*channelBuffer{{name: catalog.MainChannel}}, arrangement.Groups
	d.byTable = map[change.TableID]*channelBuffer{}
	for _, ch := range arrangement.Channels {
		for _, id := range ch.Tables {
			d.byTable[id] = d.channel(ch.Name)
		}
	}
}

// channel returns the buffer of that name, which it makes if need be.
func (d *destination) channel(name string) *channelBuffer {
	i := slices.IndexFunc(d.channels, func(ch *channelBuffer) bool { return ch.name == name })
	if i < 0 {
		i, d.channels = len(d.channels), append(d.channels, &channelBuffer{name: name})
	}
	return d.channels[i]
}

// channelOf returns the buffer for a table's entries. Tables outside the share go by main.
func (d *destination) channelOf(table change.TableID) *channelBuffer {
	return cmp.Or(d.byTable[table], d.channels[0])
}

// Channel names the channel that takes a table's entries to the origin.
func (l *LogWriter) Channel(table change.TableID) string { return l.toOrigin.channelOf(table).name }

// addHeartbeats gives a commit without changes to each channel of a group that is behind another, so that the
// peer need not wait for it. A channel that is inside a transaction needs none, since that will end later still.
func (d *destination) addHeartbeats() {
	for _, g := range d.groups {
		var latest offsets.Offset
		for _, name := range g.Channels {
			latest = max(latest, d.channel(name).lastCommit)
		}
		for _, name := range g.Channels {
			if ch := d.channel(name); ch.lastCommit < latest && !ch.inTransaction {
				ch.builder.Commit(latest, d.log.end.Time, 0)
				ch.lastCommit = latest
			}
		}
	}
}

// AddInstruction logs an instruction for the origin. It is a transaction and a block of its own, since later
// entries may be readable only once it has been carried out. Every change made so far must have been added.
func (l *LogWriter) AddInstruction(channel string, op change.Op, blob []byte) error {
	ch := l.toOrigin.channel(channel)
	if err := l.restateAndCommit(); err != nil {
		return err
	}
	if err := l.toOrigin.flush(ch); err != nil {
		return err
	}
	l.advance()
	l.toOrigin.join()
	ch.builder.Add(&change.Change{Op: op, New: change.Row{change.Bytes(blob)}})
	ch.inTransaction, ch.cutAtCommit = true, true
	return l.Commit(false)
}
