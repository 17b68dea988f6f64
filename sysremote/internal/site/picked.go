package site

import (
	"math"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A pickFinder flags the captured inserts whose ids the database has picked. Capture does not record that, so it goes by whether
// the ids continue the counter from where the agent left it. In doubt it flags nothing: a row is then held, and not renumbered.
type pickFinder struct {
	tx     *Tx
	stored map[change.TableID]store.Picks
	// tables has nil for one whose inserts are never flagged.
	tables map[change.TableID]*tablePicks
}

type tablePicks struct {
	store.Picks
	key int
	// sequence is set if the counter takes no notice of ids that the application chooses. It then stands at drawn.
	sequence bool
	drawn    int64
	// gap is how many ids in a row may have been picked for rows that were ignored or rolled back.
	gap uint64
}

// smallGap is the gap where nothing but the ids shows what was picked.
const smallGap = 100

func (f *pickFinder) flag(c *change.Change) (err error) {
	if c.Op != change.Insert {
		return nil
	}
	p, known := f.tables[c.Table]
	if !known {
		if p, err = f.load(c.Table); err != nil {
			return err
		}
		f.tables[c.Table] = p
	}
	if p != nil && c.New[p.key].Kind() == change.Integer && p.picked(c.New[p.key].Int()) {
		c.Flags |= change.Picked
	}
	return nil
}

func (f *pickFinder) load(id change.TableID) (p *tablePicks, err error) {
	t := f.tx.Catalog().TableByID(id)
	if t == nil || !t.Inherited || !t.PicksOwnIDs() {
		return nil, nil
	}
	if f.stored == nil {
		if f.stored, err = f.tx.Store.PickedIDs.All(); err != nil {
			return nil, err
		}
	}
	picks, known := f.stored[id]
	if !known {
		return nil, nil
	}
	p = &tablePicks{Picks: picks, key: t.Key[0], sequence: f.tx.DB.Facts().Sequences, gap: smallGap}
	if !p.sequence {
		return p, nil
	}
	at, err := f.tx.DB.Counters().Read([]catalog.TableCounter{t.KeyCounter()})
	if err != nil {
		return nil, err
	}
	p.drawn, p.gap = at[0].Last, uint64(max(f.tx.Catalog().Keys.Length, smallGap))
	return p, nil
}

// follows reports whether an id comes after another, with no more than a gap between them.
func follows(id, other int64, gap uint64) bool { return id > other && uint64(id-other-1) <= gap }

func (p *tablePicks) picked(id int64) bool {
	if !p.sequence && p.Left < id && id <= p.Reached && p.Chosen.Kind() != change.Integer {
		return false // The application saves a new row again, which says nothing about the next id.
	}
	continuesChosen := p.Chosen.Kind() == change.Integer && follows(id, p.Chosen.Int(), smallGap)
	picked := follows(id, p.Reached, p.gap)
	if p.sequence {
		// Transactions commit in another order than they drew their ids, some only after the agent has looked.
		picked = id <= p.drawn && (picked || p.Left < id && id <= p.Reached)
		if !continuesChosen && id <= p.Left && follows(p.Left+1, id, smallGap) {
			return false
		}
	}
	if picked && !continuesChosen {
		p.Reached, p.Chosen = max(p.Reached, id), change.NullValue()
		return true
	}
	if p.Chosen = change.Int(id); !p.sequence && id > p.Reached {
		p.Reached = math.MaxInt64 // The counter has followed the chosen id, so the next ids may be either kind.
	}
	return false
}

// save lets the next time slice go on from here.
func (f *pickFinder) save() error {
	for id, p := range f.tables {
		if p == nil {
			continue
		}
		if err := f.tx.Store.PickedIDs.Set(id, p.Picks); err != nil {
			return err
		}
	}
	return nil
}
