package route

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
)

// open makes the destinations of a cohort's shares and audiences, with one cutter for each channel.
func (c *cohort) open(l *LogWriter) {
	cutters := map[string]*cutter{}
	for _, share := range c.shares {
		for _, ch := range share.open(l).channels {
			if cutters[ch.name] == nil {
				cutters[ch.name] = &cutter{log: l, ofCohort: true, lastRank: noRank}
				cutters[ch.name].setBlockBytes(maxBlockBytes, c.terms.messageLimit)
			}
			joint := cutters[ch.name]
			joint.bufferBytes, joint.peers, ch.cutter = joint.bufferBytes+ch.cutter.bufferBytes, joint.peers+len(share.peers), joint
		}
	}
	for _, a := range c.audiences {
		// Any of the shares tells how an entry is made, and that there is somebody to make it for.
		d := &destination{log: l, share: a.shares[0], peers: a.shares[0].peers}
		common := &channelBuffer{name: a.channel, owner: d, cutter: cutters[a.channel]}
		d.channels, l.audiences[a.index] = []*channelBuffer{common}, d
		for _, share := range a.shares {
			own := l.destinations[share.index].channel(a.channel)
			own.segments, common.readers = append(own.segments, common), append(common.readers, own)
		}
	}
}

// sendDown logs what a change means to all views that are like this one.
func (a *audience) sendDown(l *LogWriter, v *View, c *change.Change) error {
	if l.audiences[a.index] == nil {
		v.share.cohort.open(l)
	}
	d := l.audiences[a.index]
	err := d.sendDown(v, c)
	for i := 0; err == nil && i < len(d.separate); i++ {
		err = d.separate[i].sendDown(v, c)
	}
	return err
}

// beginRestating keeps the destination's transaction open until its restatements are logged.
func (d *destination) beginRestating() error {
	if d.restatingTables == nil {
		d.restatingTables = map[change.TableID]bool{}
	}
	d.join()
	d.restating, d.log.uncommitted = true, true
	for _, ch := range d.channels {
		if !ch.cutter.ofCohort {
			continue
		}
		if err := ch.leaveCohort(); err != nil {
			return err
		}
	}
	return nil
}

// leaveCohort is for a share whose commits will no longer be those of the others. From now on its own buffer collects all its entries.
func (ch *channelBuffer) leaveCohort() error {
	if err := ch.cutCopy(ch.owner.peers, ch.late); err != nil {
		return err
	}
	ch.lastCommit, ch.inTransaction = ch.progress()
	for _, common := range ch.segments[1:] {
		common.readers = slices.DeleteFunc(common.readers, func(r *channelBuffer) bool { return r == ch })
		common.owner.separate = append(common.owner.separate, ch.owner)
	}
	ch.builder, ch.segments, ch.late = message.Builder{}, ch.segments[:1], nil
	ch.cutter.recount()
	ch.cutter = ch.owner.newCutter()
	ch.cutter.setBlockBytes(ch.cutter.blockBytes, ch.owner.share.cohort.terms.messageLimit)
	ch.cutter.cutAtCommit = ch.inTransaction
	return nil
}
