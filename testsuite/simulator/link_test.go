package simulator

import "slices"

// A parcel is a message on its way.
type parcel struct {
	from, to *site
	name     string
	channel  string
	data     []byte
	damaged  bool
}

// A climate makes one channel's link slower, and more or less faulty, than the usual.
type climate struct{ slowness, faults float64 }

func (w *world) site(name string) *site {
	all := slices.Concat(w.sites, w.lost)
	return all[slices.IndexFunc(all, func(s *site) bool { return s.name == name })]
}

// carry decides a message's fate.
func (w *world) carry(p parcel) {
	w.sent++
	fate := "arrives"
	if w.severed[p.channel] || w.loss > 0 && w.chance(w.loss) {
		fate = "is lost"
	} else if climate := w.climates[p.channel]; w.faulty && w.chance(climate.slowness) {
		fate = "is delayed"
	} else if w.faulty && w.chance(0.2+climate.faults) {
		fate = pick(w, "is lost", "is lost", "is delayed", "is repeated later", "is cut short", "has a bit flipped", "overtakes")
	}
	w.notef("  %s to %s %s", p.name, p.to.name, fate)
	switch fate {
	case "is lost":
		return
	case "is delayed":
		w.delayed = append(w.delayed, p)
		return
	case "is repeated later":
		w.delayed = append(w.delayed, p)
	case "is cut short":
		p.data, p.damaged = p.data[:int(w.dice.Float64()*float64(len(p.data)))], true
	case "has a bit flipped":
		p.data, p.damaged = slices.Clone(p.data), true
		p.data[int(w.dice.Float64()*float64(len(p.data)))] ^= 1 << w.dice.IntN(8)
	case "overtakes":
		p.to.inbox = slices.Insert(p.to.inbox, 0, p)
		return
	}
	p.to.inbox = append(p.to.inbox, p)
}

// release lets a delayed message turn up, now and then.
func (w *world) release() {
	if len(w.delayed) == 0 || w.faulty && !w.chance(0.1) {
		return
	}
	i := w.dice.IntN(len(w.delayed))
	p := w.delayed[i]
	w.notef("  %s to %s turns up", p.name, p.to.name)
	w.delayed, p.to.inbox = slices.Delete(w.delayed, i, i+1), append(p.to.inbox, p)
}
