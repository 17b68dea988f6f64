package simulator

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 25, "how many seeds each story gets")
)

// A world is a tree of sites, the link between them and the time.
type world struct {
	*testing.T
	seed  uint64
	dice  *rand.Rand
	clock *clock
	dir   string
	sites []*site
	// faulty is set while the link misbehaves and agents crash.
	faulty bool
	// loss is the share of messages that a link without other faults loses, and limit is the size of all messages unless it is 0.
	loss  float64
	limit int
	// climates are by channel, and severed channels carry nothing any more.
	climates map[string]climate
	severed  map[string]bool
	// restored is the site that was put back to a backup, which may stop its peers.
	restored *site
	// lost are the former tops, which run no more.
	lost []*site
	// rekeyed is set once a remote was to get a new key.
	rekeyed bool
	// delayed holds messages that will turn up later.
	delayed []parcel
	// sent counts the messages put on the link.
	sent  int
	diary []string
}

// simulate tells a story once for each seed.
func simulate(t *testing.T, story func(*world)) { simulateSeeds(t, *seedCount, story) }

func simulateSeeds(t *testing.T, count uint64, story func(*world)) {
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		simulateSeed(t, seed, testing.Verbose() && count == 1, story)
	}
}

func simulateSeed(t *testing.T, seed uint64, verbose bool, story func(*world)) {
	t.Run(fmt.Sprint(seed), func(run *testing.T) {
		w := newWorld(run, seed)
		defer func() {
			if run.Failed() || verbose {
				run.Logf("what happened:\n%s\nreplay with: go test ./testsuite/simulator -run '^%s$' -first %d -seeds 1", strings.Join(w.diary, "\n"), t.Name(), seed)
			}
		}()
		story(w)
	})
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, seed: seed, dice: rand.New(rand.NewPCG(seed, 0)), dir: scratchFolder(t), faulty: true}
	// A fast clock ends the agent's turns in the middle of its work.
	w.clock = &clock{now: time.Unix(1_800_000_000, 0), tick: pick(w, time.Millisecond, 40*time.Millisecond, 300*time.Millisecond)}
	return w
}

// scratchFolder is in memory where that can be had, since syncing would take most of the time.
func scratchFolder(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "dbremote-simulator-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

type clock struct {
	now  time.Time
	tick time.Duration
}

func (c *clock) Now() time.Time        { c.Sleep(c.tick); return c.now }
func (c *clock) Sleep(d time.Duration) { c.now = c.now.Add(d) }

func pick[T any](w *world, choices ...T) T { return choices[w.dice.IntN(len(choices))] }

func (w *world) chance(p float64) bool { return w.dice.Float64() < p }

func (w *world) notef(format string, args ...any) {
	w.diary = append(w.diary, fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) options() sysremote.Options { return sysremote.Options{Clock: w.clock} }

func (w *world) file(name string) string { return filepath.Join(w.dir, name+".db") }

// top makes the site at the top of the tree.
func (w *world) top(database, schema string, setup sysremote.Setup) *site {
	s := w.newSite("hq", database, nil)
	s.exec(schema)
	setup.Name = s.name
	_, err := sysremote.Init(context.Background(), database, setup, w.options())
	w.must(err)
	s.start()
	return s
}

func (w *world) extract(parent *site, name string) *site {
	return w.extractInto(parent, name, w.file(name))
}

func (w *world) extractInto(parent *site, name, database string) *site {
	w.notef("%s extracts %s", parent.name, name)
	_, err := parent.Extract(context.Background(), name, database, sysremote.Extraction{})
	w.must(err)
	s := w.newSite(name, database, parent)
	s.start()
	return s
}

// grow adds remotes anywhere in the tree.
func (w *world) grow(count int) {
	for range count {
		w.extract(pick(w, w.sites...), fmt.Sprint("site", len(w.sites)))
	}
}

// scuffle lets random sites write and run, and calls check after every step.
func (w *world) scuffle(steps int, write func(*site), check func(*site)) {
	eagerness := pick(w, 0.3, 0.5, 0.7)
	for range steps {
		s := pick(w, w.sites...)
		if w.chance(eagerness) {
			write(s)
		} else {
			s.runChannel(pick(w, both, both, receiveOnly, sendOnly), s.someChannel())
		}
		check(s)
		w.release()
		if w.chance(0.02) {
			w.clock.Sleep(-time.Hour)
		}
	}
}

// calm runs the agents over a sound link until nothing is left to do, and requires that they then say no more.
func (w *world) calm(check func(*site)) {
	w.faulty = false
	w.notef("calm")
	for round, sent := 0, -1; sent != w.sent || w.unsettled() != ""; round++ {
		if round == 100 {
			w.Fatal("the sites are still busy after 100 rounds:", w.unsettled())
		}
		sent = w.sent
		w.release()
		w.round(check)
	}
	sent := w.sent
	w.clock.Sleep(48 * time.Hour)
	w.round(check)
	if w.sent != sent {
		w.Fatal("a site had more to say after all was confirmed")
	}
	for _, s := range w.sites {
		for _, table := range []string{"sysremotelog", "sysremotequeue", "sysremoteinbox", "sysremoterestate"} {
			if n := s.number("SELECT count(*) FROM " + s.control + table); n != 0 && !s.awaitsLostCommit() {
				w.Fatalf("%s keeps %d rows in %s", s.name, n, table)
			}
		}
	}
}

func (w *world) round(check func(*site)) {
	for _, s := range w.sites {
		s.run(both)
		check(s)
	}
}

// unsettled says what is left to do, or returns "".
func (w *world) unsettled() string {
	for _, s := range w.sites {
		status, err := s.Status()
		w.must(err)
		if len(s.inbox) > 0 || len(w.delayed) > 0 || status.Captured > 0 {
			return fmt.Sprintf("%s has %d messages and %d captured changes, and %d messages are delayed", s.name, len(s.inbox), status.Captured, len(w.delayed))
		}
		for _, p := range status.Peers {
			if p.Unsent > 0 || p.ConfirmSent < p.LogSent || p.ConfirmReceived < p.LogReceived || p.Waiting > 0 {
				return fmt.Sprintf("%s has %+v", s.name, p)
			}
		}
	}
	return ""
}

func nothing(*site) {}
