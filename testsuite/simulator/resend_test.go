package simulator

import (
	"fmt"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

const parcelSchema = "CREATE TABLE parcel(owner TEXT, content BLOB)"

// writeParcel fills anything from a corner of a message to many. The table has no key, so a repeated insert would show.
func writeParcel(s *site) {
	content := make([]byte, pick(s.w, 10, 600, 600, 3000, 20_000))
	for i := range content {
		content[i] = byte(s.w.dice.Uint32())
	}
	s.exec(fmt.Sprintf("INSERT INTO parcel VALUES('%s', x'%x'); INSERT INTO sysremotecommit DEFAULT VALUES", s.name, content))
}

// TestHoles has long runs of messages and parts meet every fault of the link, while their size changes from run to run.
func TestHoles(t *testing.T) {
	simulateSeeds(t, max(*seedCount/4, 1), func(w *world) {
		w.top(w.file("hq"), parcelSchema, sysremote.Setup{})
		w.grow(1)
		w.scuffle(60, writeParcel, nothing)
		w.calm(nothing)
		w.agree("parcel")
	})
}

// TestOnlyWhatIsLostIsSentAgain loses changes, requests, resends and probes alike, in both directions.
func TestOnlyWhatIsLostIsSentAgain(t *testing.T) {
	simulateSeeds(t, max(*seedCount/4, 1), func(w *world) {
		w.top(w.file("hq"), parcelSchema, sysremote.Setup{})
		w.grow(1)
		w.faulty, w.loss, w.limit = false, pick(w, 0.1, 0.4), 2000
		arrived := map[string]bool{}
		for round := range 15 {
			for _, s := range w.sites {
				for i := 0; round < 4 && i < 4; i++ {
					writeParcel(s)
				}
				for _, p := range s.inbox {
					e, err := sysremote.Inspect(p.data)
					w.must(err)
					key := fmt.Sprint(e.Sender, e.Header.From, e.Header.Part)
					if hasChanges := e.Header.To > e.Header.From; hasChanges && arrived[key] {
						w.Fatalf("%s has got %s again", s.name, p.name)
					} else if hasChanges {
						arrived[key] = true
					}
				}
				s.run(both)
			}
			w.clock.Sleep(24 * time.Hour)
		}
		w.loss = 0
		w.calm(nothing)
		w.agree("parcel")
	})
}
