package report

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

var pages = flag.String("pages", "", "save the pages in this `folder`, to look at them")

var now = time.Date(2030, 3, 4, 12, 0, 0, 0, time.UTC)

// fleet makes up a head office's week. Its first remote is stopped, and of the others one in forty is overdue.
func fleet(remotes int) (s *sysremote.Status, histories []sysremote.History) {
	random := rand.New(rand.NewPCG(1, 2))
	s = &sysremote.Status{Site: "hq", Address: "hq", Link: "sftp://hq@example.org/drop", Time: now}
	for i := range remotes {
		row := sysremote.PeerStatus{
			Name: fmt.Sprintf("shop-%03d", i*37%remotes), Channel: "main", State: sysremote.StateOK, Extracted: true,
			Sent: sysremote.Traffic{Changes: 9000 + random.Int64N(9000), Messages: 300},
		}
		silent := now
		if i <= remotes/40 {
			silent = now.Add(-time.Duration(70-i*3) * time.Hour)
		}
		h := sysremote.History{Peer: row.Name, Channel: "main"}
		for at := now.Add(-6*day - time.Duration(random.Int64N(int64(3*time.Hour)))); at.Before(now); at = at.Add(3 * time.Hour) {
			changes := 5 + random.Int64N(40)*int64(12-max(at.Hour()-13, 13-at.Hour())+2)/3
			sample := sysremote.Sample{Time: at, Peak: changes, Latency: time.Duration((40 + random.ExpFloat64()*90) * float64(time.Second))}
			if at.After(silent) {
				row.Unconfirmed += changes
				sample = sysremote.Sample{Time: at, Backlog: row.Unconfirmed, Peak: row.Unconfirmed, Latency: -1}
				row.OldestUnconfirmed, row.LogBytes = &silent, row.Unconfirmed*90
			} else {
				total, capture := sample.Latency.Seconds(), random.Float64()*20
				row.TimeReceived, row.Latency = new(at), &sysremote.Latency{Total: total, Capture: capture, Link: total - capture - 2, Apply: 2}
			}
			h.Samples = append(h.Samples, sample)
		}
		if i == 0 {
			row.State, row.Stopped = sysremote.StateStopped, &sysremote.StoppedError{Peer: row.Name, Cause: "its database was restored from a backup", Remedy: "run there: dbremote recover hq"}
			s.Problems = append(s.Problems, sysremote.Problem{Kind: row.State, Peer: row.Name, Message: row.Stopped.Error()})
			s.Log = sysremote.LogStatus{Bytes: row.LogBytes, KeptFor: row.Name, KeptBytes: row.LogBytes, Oldest: &silent}
		} else if silent != now {
			row.State = sysremote.StateOverdue
			s.Problems = append(s.Problems, sysremote.Problem{Kind: row.State, Peer: row.Name,
				Message: row.Name + " is overdue: a change has been unconfirmed for 2 days. Check that its agent runs, and try there: dbremote link test"})
		}
		s.Peers, histories = append(s.Peers, row), append(histories, h)
	}
	return s, histories
}

func pageOf(t *testing.T, s *sysremote.Status, histories []sysremote.History) string {
	t.Helper()
	var page strings.Builder
	if err := Page(&page, s, histories, 2*day, strings.Clone); err != nil {
		t.Fatal(err)
	}
	// The template writes this in place of a value that it distrusts.
	if bad := regexp.MustCompile(`ZgotmplZ|NaN|Inf\b|<script|\ssrc=|url\(|@import|href="[^#]`).FindString(page.String()); bad != "" {
		t.Errorf("the page has %s", bad)
	}
	for line := range strings.Lines(page.String()) {
		if len(line) > 998 {
			t.Errorf("mail takes no line of %d characters", len(line))
		}
	}
	return page.String()
}

func TestThePageHasEveryPeerAndStaysSmall(t *testing.T) {
	for _, remotes := range []int{0, 2, 30, 300} {
		s, histories := fleet(remotes)
		page := pageOf(t, s, histories)
		for _, p := range s.Peers {
			if !strings.Contains(page, `href="#peer-`+p.Name+`"`) || strings.Count(page, `id="peer-`+p.Name+`"`) != 1 {
				t.Errorf("of %d, %s is not in both the tree and the table", remotes, p.Name)
			}
		}
		if len(page) > 30_000+1200*remotes {
			t.Errorf("%d remotes take %d bytes", remotes, len(page))
		}
		if *pages != "" {
			if err := os.WriteFile(filepath.Join(*pages, fmt.Sprint(remotes, ".html")), []byte(page), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestTextStaysText(t *testing.T) {
	const nasty = "\"'></title><img src=x>\\\n"
	s, histories := fleet(2)
	s.Site, s.Link, s.Log.KeptFor, s.Depth = nasty, nasty, nasty, 3
	s.Problems[0].Message = nasty + " run: dbremote sql <img>"
	p := &s.Peers[1]
	p.Name, p.Channel, p.Advice, p.Consolidated, p.Latency = nasty, nasty, nasty, true, &sysremote.Latency{}
	s.Groups = []sysremote.GroupStatus{{Name: nasty, Peer: nasty, Channels: []string{nasty}}}
	var page strings.Builder
	if err := Page(&page, s, histories, 0, strings.Clone); err != nil || strings.Contains(page.String(), "<img") || !strings.Contains(page.String(), "<code>dbremote sql &lt;img&gt;</code>") {
		t.Errorf("%v in %s", err, page.String())
	}

	var metrics strings.Builder
	if err := Prometheus(&metrics, s); err != nil {
		t.Fatal(err)
	}
	const label = `[a-z]+="(?:[^"\\\n]|\\["\\n])*"`
	form := regexp.MustCompile(`^(?:# HELP \w+ .+|# TYPE (\w+) (?:gauge|counter)|((\w+)\{` + label + `(?:,` + label + `)*\}) [\d.]+)\n$`)
	family, seen := "", map[string]bool{}
	for line := range strings.Lines(metrics.String()) {
		found := form.FindStringSubmatch(line)
		if found == nil || seen[found[1]+found[2]] || found[3] != "" && found[3] != family {
			t.Fatalf("this line is malformed, repeated or out of place: %s", line)
		} else if found[1] != "" {
			family = found[1]
		}
		seen[found[1]+found[2]] = found[1]+found[2] != ""
	}
	if !strings.Contains(metrics.String(), `dbremote_problems{site="\"'></title><img src=x>\\\n",kind="stopped"} 1`+"\n") {
		t.Error(metrics.String())
	}
}

type lines []string

func (l *lines) Line(text string) { *l = append(*l, text) }

func (l *lines) Table(rows [][]string) {
	for _, row := range rows {
		l.Line(strings.Join(row, " "))
	}
}

func TestAThousandPeersFitAScreen(t *testing.T) {
	s, _ := fleet(1000)
	var brief, whole lines
	Summary(&brief, s, true)
	Summary(&whole, s, false)
	text := strings.Join(brief, "\n")
	for _, want := range []string{"26 problems need a person. 1,000 peers: 1 stopped, 25 overdue, 974 ok.", "dbremote recover hq", "And 20 more of that kind.", "And 980 more rows"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in %s", want, text)
		}
	}
	if len(brief) > 40 || len(whole) < 1026 {
		t.Errorf("%d lines in brief, and %d in all", len(brief), len(whole))
	}
}

func TestABacklogStandsUntilTheNextSample(t *testing.T) {
	line := timeline{start: now.Add(-6 * time.Hour), end: now, bins: 6}
	at := func(minutes int) time.Time { return line.start.Add(time.Duration(minutes) * time.Minute) }
	got := line.backlogs([]sysremote.Sample{{Time: at(-90), Backlog: 2, Peak: 50}, {Time: at(70), Backlog: 4, Peak: 9}, {Time: at(190)}}, 7)
	if fmt.Sprint(got) != "[2 9 4 4 0 7]" {
		t.Error(got)
	}
}
