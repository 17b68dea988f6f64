package restore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// The model has two sites whose logs hold only steps. Delivery is reduced to what the machine sees of it: within an epoch
// the steps arrive once and in order, and a message shows whether its sender knows of a past that the recipient has lost.

type modelStep struct {
	kind Kind
	more bool
}

type modelSite struct {
	above bool // its peer is above it
	state State
	facts Facts
	// life changes with each restore, and knows is the peer's life that this site's streams belong to.
	life, knows int
	// log is this epoch's, of which the peer has confirmed some. received holds the peer's, of which some are applied.
	log, received      []modelStep
	confirmed, applied int
	// asked numbers this site's questions. answered is the last that it knows to be answered, and heard the peer's last.
	asked, answered, heard int
	owed                   bool
	// whole is cleared by a restore, and set when the rows that differ have come or were merged.
	whole bool
}

type modelMessage struct {
	to                                 *modelSite
	epoch                              int64
	begins, diverged, restored         bool
	life, knows, applied, asked, heard int
	log                                []modelStep
}

type model struct {
	*testing.T
	dice  *rand.Rand
	now   int64
	lives int
	sites [2]*modelSite
	link  []modelMessage
}

func (m *model) peerOf(s *modelSite) *modelSite { return m.sites[1-slices.Index(m.sites[:], s)] }

func (m *model) handle(s *modelSite, e Event) (accepted bool) {
	m.now++
	e.Now, s.facts.Above = m.now, s.above
	before := s.state
	var actions []Action
	if s.state, actions = Step(before, s.facts, e); s.state.Epoch < before.Epoch {
		m.Fatalf("the epoch went back from %+v to %+v", before, s.state)
	}
	for _, action := range actions {
		switch action {
		case Accept:
			accepted = true
		case Answer:
			s.owed = true
		case StopRestored:
			s.facts.Diverged, s.facts.Restored, s.owed = true, true, true
		case Ask:
			s.asked++
		case Begin, Enter:
			if action == Begin && !s.facts.Restored {
				m.Fatal("an epoch began without proof")
			}
			s.facts, s.log, s.received, s.confirmed, s.applied, s.knows = Facts{}, nil, nil, 0, 0, -1
		case SendRestart:
			s.log = append(s.log, modelStep{kind: GotRestart})
		case SendOffer:
			s.log = append(s.log, modelStep{kind: GotOffer}, modelStep{kind: GotOffered})
		case SendProceed:
			s.log = append(s.log, modelStep{kind: GotResume, more: true})
		case SendResume:
			s.log = append(s.log, modelStep{kind: GotResume})
		case Finish:
			s.whole = true
		}
	}
	return accepted
}

func (m *model) send(s, to *modelSite) {
	waits := s.confirmed < len(s.log) || s.answered < s.asked
	if s.state.Paused || !s.owed && (s.facts.Diverged || !waits) {
		return
	}
	s.owed = false
	m.link = append(m.link, modelMessage{
		to: to, epoch: s.state.Epoch, begins: s.state.Stage == Restarted, diverged: s.facts.Diverged, restored: s.facts.Restored,
		life: s.life, knows: s.knows, applied: s.applied, asked: s.asked, heard: s.heard, log: slices.Clone(s.log),
	})
}

func (m *model) receive(s *modelSite, in modelMessage) {
	asks := !in.diverged && (len(in.log) > 0 || in.asked > 0)
	if !m.handle(s, Event{Kind: Heard, Epoch: in.epoch, Begins: in.begins, Asks: asks, Backlog: m.dice.IntN(4) == 0}) {
		return
	}
	if s.knows < 0 {
		s.knows = in.life
	}
	s.facts.Restored = s.facts.Restored || in.knows >= 0 && in.knows != s.life || in.diverged && !in.restored
	if s.facts.Diverged || s.facts.Restored || in.diverged || in.life != s.knows {
		s.facts.Diverged, s.owed = true, s.owed || !in.diverged
		return
	}
	if len(in.log) > len(s.received) {
		s.received = in.log
	}
	s.confirmed, s.answered = max(s.confirmed, in.applied), max(s.answered, in.heard)
	s.owed = s.owed || in.asked > s.heard || len(in.log) > s.applied || asks && m.dice.IntN(2) == 0
	s.heard = max(s.heard, in.asked)
}

func (m *model) apply(s *modelSite) {
	if confirmed := s.answered >= s.asked; Due(s.state, s.facts, confirmed) {
		m.handle(s, Event{Kind: Polled, Confirmed: confirmed})
	}
	if s.state.Stage == Seeking && len(s.received) > 0 {
		m.handle(s, Event{Kind: Forked})
	}
	for !s.facts.Restored && s.state.Stage != Seeking && s.applied < len(s.received) {
		step := s.received[s.applied]
		s.applied, s.owed = s.applied+1, true
		m.handle(s, Event{Kind: step.kind, More: step.more})
	}
}

// run is one pass of a site that takes the messages for another, which is itself unless it is a stray copy.
func (m *model) run(s, as *modelSite, faulty bool) {
	link := m.link
	m.link = nil
	m.dice.Shuffle(len(link), func(i, j int) { link[i], link[j] = link[j], link[i] })
	for _, in := range link {
		fate := 0
		if faulty {
			fate = m.dice.IntN(6) // 3 is lost, 4 is delayed, and 5 is repeated.
		}
		if in.to != as || fate >= 4 {
			m.link = append(m.link, in)
		}
		if in.to == as && fate != 3 && fate != 4 {
			m.receive(s, in)
		}
	}
	m.apply(s)
	m.send(s, m.peerOf(as))
}

func (m *model) scuffle(steps int, copied, stray *modelSite) {
	for range m.dice.IntN(steps) {
		if s := m.sites[m.dice.IntN(2)]; s == copied && m.dice.IntN(3) == 0 {
			m.run(stray, s, true)
		} else {
			m.run(s, s, true)
		}
	}
}

func (m *model) settled() bool {
	return !slices.ContainsFunc(m.sites[:], func(s *modelSite) bool { return s.state.InProgress() || s.facts.Diverged || !s.whole })
}

// calm has a person name the peer whenever the restored site is stopped.
func (m *model) calm(restored *modelSite) {
	for round := 0; !m.settled() || len(m.link) > 0 && round < 30; round++ {
		if round == 60 {
			m.Fatalf("no end: %+v and %+v", *m.sites[0], *m.sites[1])
		}
		if !restored.whole && !restored.state.InProgress() || restored.facts.Restored {
			m.handle(restored, Event{Kind: Named})
		}
		for _, s := range m.sites {
			m.run(s, s, false)
		}
	}
	if a, b := m.sites[0].state, m.sites[1].state; a.Epoch != b.Epoch {
		m.Fatalf("the epochs differ: %+v and %+v", a, b)
	}
}

func newModel(t *testing.T, seed uint64) *model {
	return &model{T: t, dice: rand.New(rand.NewPCG(seed, 17)), sites: [2]*modelSite{{whole: true}, {above: true, whole: true}}}
}

func eachSeed(t *testing.T, story func(*model)) {
	for seed := range uint64(2000) {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { story(newModel(t, seed)) }) {
			return
		}
	}
}

func (m *model) restore(s *modelSite, backup modelSite) {
	m.lives++
	*s = backup
	s.life, s.whole = m.lives, false
}

func TestAnySeriesOfRestoresComesToAnEnd(t *testing.T) {
	eachSeed(t, func(m *model) {
		s := m.sites[m.dice.IntN(2)]
		backup := *s
		for range 1 + m.dice.IntN(3) {
			m.restore(s, backup)
			m.scuffle(6, nil, nil)
			m.handle(s, Event{Kind: Named})
			m.scuffle(30, nil, nil) // The next restore may come at any stage.
		}
		m.calm(s)
	})
}

func TestStrayCopyCannotDisturbARecovery(t *testing.T) {
	eachSeed(t, func(m *model) {
		s := m.sites[m.dice.IntN(2)]
		stray := *s
		m.restore(s, stray)
		for s.state.Stage != Restarted {
			m.handle(s, Event{Kind: Named})
			m.run(s, s, false)
			m.run(m.peerOf(s), m.peerOf(s), false)
		}
		epoch := s.state.Epoch
		stray.asked++
		m.scuffle(60, s, &stray)
		m.calm(s)
		if s.state.Epoch != epoch || stray.state.Epoch != 0 {
			m.Fatalf("the recovery of epoch %d has become %+v, and the copy %+v", epoch, s.state, stray.state)
		}
	})
}

func TestNamingASiteThatLostNothingChangesNothing(t *testing.T) {
	eachSeed(t, func(m *model) {
		s := m.sites[m.dice.IntN(2)]
		m.handle(s, Event{Kind: Named})
		m.scuffle(20, nil, nil)
		m.calm(s)
		if m.handle(s, Event{Kind: AllDone}); s.state != (State{}) {
			m.Fatalf("it has left %+v", s.state)
		}
	})
}

func TestProofPausesTheRemotesThatWereNotNamed(t *testing.T) {
	named, _ := Step(State{}, Facts{}, Event{Kind: Named})
	for _, c := range []struct {
		state  State
		facts  Facts
		paused bool
	}{{State{}, Facts{}, true}, {State{}, Facts{OneWay: true}, true}, {named, Facts{}, false}, {State{}, Facts{Above: true}, false}} {
		s, _ := Step(c.state, c.facts, Event{Kind: OtherProved})
		if s.Paused != c.paused {
			t.Errorf("%+v became %+v", c, s)
		}
		if s, _ = Step(s, c.facts, Event{Kind: Named}); s.Paused {
			t.Errorf("%+v stays paused though it is named", c)
		}
	}
}
