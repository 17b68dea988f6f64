package sysremote

import (
	"encoding/json"
	"errors"
	"io"
	"sync"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/statement"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/target"
)

// targeting is a definition's part on targets. Their sources are not among its tables.
type targeting struct {
	Feeds []*catalog.Feed `json:"feeds,omitempty"`
}

// defineTargets adds a remote's targets to its definition.
func (d *definer) defineTargets(remote *catalog.Peer, def *definition) error {
	for _, v := range d.plan.Share(remote.Name).Views() {
		if v.Target == nil {
			continue
		}
		feed, err := target.FeedOf(d.db, v, d.export)
		if err != nil {
			return err
		}
		def.Feeds = append(def.Feeds, feed)
	}
	return nil
}

// holdTargets is [Site.addHoldings] for targets.
func (d *definer) holdTargets(def *definition, isNew func(*catalog.Table) bool) error {
	for _, feed := range def.Feeds {
		if !isNew(feed.Source) || feed.Target.Kind == catalog.TargetProcedure {
			continue
		}
		if err := target.Survey(d.db, feed); err != nil {
			return err
		}
	}
	return nil
}

func (s *Site) follower(former, next *catalog.Catalog) *target.Follower {
	renamed := func(before, after *catalog.Table) { statement.Rename(next, before, after) }
	return &target.Follower{DB: s.db, Store: s.store, Former: former, Next: next, Renamed: renamed}
}

// releaseTargets makes way for a definition's tables, before they are built.
func (b *backlog) releaseTargets(next *catalog.Catalog, def *definition) error {
	f := b.follower(b.catalog(), next)
	err := f.Release(def.Tables)
	b.warnAll(f.Notes)
	return err
}

// followTargets makes a remote follow a definition's targets, once next has its tables.
func (b *backlog) followTargets(next *catalog.Catalog, def *definition) error {
	if len(def.Feeds)+len(next.Intakes)+len(next.Idle) == 0 {
		return nil
	}
	f := b.follower(b.catalog(), next)
	f.Ahead = b.lookahead()
	if err := f.Follow(def.Feeds, def.Dropped); err != nil {
		return b.blameTarget(err)
	}
	b.warnAll(f.Notes)
	return b.surveyor().describe(next)
}

func (s *Site) warnAll(sentences []string) {
	for _, sentence := range sentences {
		s.options.Logger.Warn(sentence)
	}
}

func (b *backlog) blameTarget(err error) error {
	if problem, is := errors.AsType[*target.Problem](err); is {
		return &StoppedError{Peer: b.peer, Cause: problem.Cause, Remedy: problem.Remedy}
	}
	return err
}

// withTargets returns an Applier that takes the changes for targets, and passes on the others.
func (b *backlog) withTargets(session *apply.Session, plain apply.Applier) apply.Applier {
	if !b.peering.Consolidated || len(b.catalog().Intakes) == 0 {
		return plain
	}
	return targeted{b.targets.NewApplier(session, plain, b.lookahead()), b}
}

// A targeted Applier stops the peer for a target's problem.
type targeted struct {
	applier *target.Applier
	backlog *backlog
}

func (t targeted) Apply(changes []change.Change, from apply.Source) error {
	return t.backlog.blameTarget(t.applier.Apply(changes, from))
}

func (t targeted) Commit() error { return t.backlog.blameTarget(t.applier.Commit()) }
func (t targeted) Close() error  { return t.backlog.blameTarget(t.applier.Close()) }

// lookahead looks through the stored messages the first time that it is asked.
func (b *backlog) lookahead() target.Lookahead {
	look := sync.OnceValues(b.lastDefinition)
	return func() ([]*catalog.Feed, bool, error) {
		last, err := look()
		if last == nil {
			return nil, false, err
		}
		return last.Feeds, true, err
	}
}

// lastDefinition returns the newest in the stored messages that continue the log, or nil.
func (b *backlog) lastDefinition() (*definition, error) {
	var blob string
	u := b.peering.main()
	for after := u.LogReceived.Offset; ; {
		span, err := b.store.NextRange(u.Stream, after)
		if err != nil {
			return nil, err
		} else if span == nil {
			break
		}
		if err := b.eachDefinition(*span, func(found string) { blob = found }); err != nil {
			return nil, err
		}
		after = span.To.Offset
	}
	if blob == "" {
		return nil, nil
	}
	def := new(definition)
	return def, json.Unmarshal([]byte(blob), def)
}

func (b *backlog) eachDefinition(span store.Range, each func(blob string)) error {
	var block message.Decoded
	noTables := func(change.TableID) *catalog.Table { return nil }
	for payload := b.store.Payload(span); ; {
		frame, err := message.ReadFrame(payload, message.Limit(b.options.MaxUnpacked))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// An instruction is a block of its own, and the only kind that names no table.
		block.Frame = frame
		err = block.DecodeFrame(noTables, false)
		if _, tooLarge := errors.AsType[*message.TooLargeError](err); tooLarge {
			return err
		} else if err != nil {
			continue
		}
		for _, tx := range block.Transactions {
			if len(tx.Changes) == 1 && tx.Changes[0].Op == change.Define {
				each(tx.Changes[0].New[0].Bytes())
			}
		}
	}
}
