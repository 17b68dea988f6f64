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

// A channelBuffer collects a destination's next block for one channel, or a segment of it.
type channelBuffer struct {
	name    string
	owner   *destination
	builder message.Builder
	cutter  *cutter
	// inTransaction is set while the present transaction has a part on the channel.
	inTransaction bool
	// lastCommit is the last that this LogWriter made on the channel.
	lastCommit offsets.Offset
	// segments starts with the buffer itself, and goes on with those of the share's audiences. An audience's has none.
	segments []*channelBuffer
	// readers holds the buffers whose segments include this one.
	readers []*channelBuffer
	// late holds the peers that have had a turn since the last cut.
	late []reader

	// counted is how many of its bytes the cutter knows of. draft and listed serve while that cuts.
	counted int
	draft   message.Draft
	listed  bool
}

// commit ends the transaction on this channel.
func (ch *channelBuffer) commit(offset offsets.Offset, flags change.Flags) {
	ch.builder.Commit(offset, ch.cutter.log.end.Time, flags)
	ch.inTransaction, ch.lastCommit, ch.cutter.hasCommit = false, offset, true
	ch.cutter.count(ch)
}

// progress returns the last commit that the buffer's peers have on its channel, and whether they are inside a transaction there.
func (ch *channelBuffer) progress() (lastCommit offsets.Offset, inTransaction bool) {
	for _, segment := range ch.segments {
		lastCommit, inTransaction = max(lastCommit, segment.lastCommit), inTransaction || segment.inTransaction
	}
	return lastCommit, inTransaction
}

// channelsByTable names the channel of each table that does not go by main.
func channelsByTable(arrangement catalog.Arrangement) map[change.TableID]string {
	names := map[change.TableID]string{}
	for _, ch := range arrangement.Channels {
		for _, id := range ch.Tables {
			names[id] = ch.Name
		}
	}
	return names
}

func (d *destination) openChannels(arrangement catalog.Arrangement) {
	d.groups, d.byTable = arrangement.Groups, map[change.TableID]*channelBuffer{}
	d.channel(catalog.MainChannel)
	for _, ch := range arrangement.Channels {
		for _, id := range ch.Tables {
			d.byTable[id] = d.channel(ch.Name)
		}
	}
	for _, ch := range d.channels[:len(d.channels)-1] {
		ch.cutter = d.newCutter() // Its sizes go by the number of channels.
	}
}

// channel returns the buffer of that name, which it makes if need be.
func (d *destination) channel(name string) *channelBuffer {
	if i := slices.IndexFunc(d.channels, func(ch *channelBuffer) bool { return ch.name == name }); i >= 0 {
		return d.channels[i]
	}
	ch := &channelBuffer{name: name, owner: d}
	d.channels = append(d.channels, ch)
	ch.segments, ch.readers, ch.cutter = []*channelBuffer{ch}, []*channelBuffer{ch}, d.newCutter()
	return ch
}

// channelOf returns the buffer for a table's entries. Tables outside the share go by main.
func (d *destination) channelOf(table change.TableID) *channelBuffer {
	return cmp.Or(d.byTable[table], d.channels[0])
}

// addHeartbeats gives a commit without changes to each channel of a group that is behind another, so that the
// peer need not wait for it. A channel that is inside a transaction needs none, since that will end later still.
func (d *destination) addHeartbeats() {
	for _, g := range d.groups {
		var latest offsets.Offset
		for _, name := range g.Channels {
			last, _ := d.channel(name).progress()
			latest = max(latest, last)
		}
		for _, name := range g.Channels {
			if last, inTransaction := d.channel(name).progress(); last < latest && !inTransaction {
				d.channel(name).commit(latest, 0)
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
	if err := ch.cutter.flush(); err != nil {
		return err
	}
	l.advance()
	l.toOrigin.join()
	ch.builder.Add(&change.Change{Op: op, New: change.Row{change.Bytes(blob)}})
	ch.inTransaction, ch.cutter.cutAtCommit = true, true
	return l.Commit(false)
}
