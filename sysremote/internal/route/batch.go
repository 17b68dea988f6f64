package route

import (
	"errors"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// maxFetches bounds the rounds of fetching for one batch. Each finds what the results of the last lead to.
const maxFetches = 16

// Batches reports whether [Plan.Batch] saves anything.
func (p *Plan) Batches() bool { return p.batcher != nil }

// Batch runs work in few round trips, with exactly the results that it would have otherwise.
//
// Before that it calls read several times, which is to read what work will, write nothing, and ignore all errors. A read that
// would need the server fails then, and is fetched along with the others. Whatever read leaves out only costs a round trip later.
func (p *Plan) Batch(read func(engine.Batch), work func() error) error {
	if p.batcher == nil || p.inBatch {
		return work()
	}
	rows, control := p.batcher.NewBatch(), p.store.NewBatch()
	p.inBatch, p.gathering = true, true
	defer func() {
		p.inBatch, p.gathering = false, false
		rows.Close()
		control.Close()
	}()
	for fetches, more := 0, true; more && fetches < maxFetches; fetches++ {
		read(rows)
		moreRows, err := rows.Fetch()
		if err != nil {
			return err
		}
		if more, err = control.Fetch(); err != nil {
			return err
		}
		more = more || moreRows
	}
	p.gathering = false
	control.Start()
	return rows.Run(work)
}

// ReadAhead reads, for [Plan.Batch], what routing a change to a whole row will. Either row may be nil.
func (t *Table) ReadAhead(old, updated change.Row) {
	for _, a := range t.articles {
		a.readAhead(old, updated)
	}
	for _, a := range t.joined {
		was, errWas := a.join.linkOf(old)
		is, errIs := a.join.linkOf(updated)
		if errors.Join(errWas, errIs) == nil && was != is {
			a.join.readAhead(was)
			a.join.readAhead(is)
		}
	}
	if !t.uploaded {
		return
	}
	for _, row := range []change.Row{old, updated} {
		if row != nil {
			_, _ = t.plan.makers.Of(madeName(t, row))
		}
	}
}

func (a *article) readAhead(old, updated change.Row) {
	before, errBefore := a.partitionOf(old)
	after, errAfter := a.partitionOf(updated)
	_, _ = a.viewsOf(before)
	_, _ = a.viewsOf(after)
	records := a.table.plan.store.Followers
	if a.via != nil {
		was, _ := a.followerOf(old)
		is, _ := a.followerOf(updated)
		for _, f := range []follower{was, is} {
			if f.keys == nil || was.parent == is.parent && was.name == is.name {
				continue
			}
			if a.follows == nil {
				_, _ = records.Any(a.parentKey(f.parent))
			}
			_, _ = records.Has(a.parentKey(f.parent), f.name)
		}
	}
	for _, f := range a.followers {
		// A new row's partition may not be known yet, as its own parent may come in the same batch.
		if was, is := f.via.NameOf(old), f.via.NameOf(updated); was != is || before != after && errors.Join(errBefore, errAfter) == nil {
			f.readFollowers(was)
			f.readFollowers(is)
		}
	}
}

// readFollowers reads the record of the article's rows that follow the named one, and of theirs to any depth.
func (a *article) readFollowers(parent string) {
	if parent == "" {
		return
	}
	_ = a.table.plan.store.Followers.Each(a.parentKey(parent), func(keys change.Row) error {
		for _, f := range a.followers {
			f.readFollowers(f.via.NameOf(keys))
		}
		return nil
	})
}

func (j *join) readAhead(k link) {
	if k.group != "" {
		_, _ = j.records().Any(j.linksOf(k.group))
		_, _ = j.has(k.group, k.label)
		j.article.readFollowers(k.group)
	}
}
