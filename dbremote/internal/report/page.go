package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote"
)

//go:embed page.html
var pageSource string

// The template is parsed only when a page is asked for, since every run loads this package.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"comma": humanize.Comma, "size": formatBytes, "state": stateName, "stateClass": stateClass,
		"seconds": formatSeconds, "splitCommands": remedy.Split, "counted": Counted,
	}).Parse(pageSource))
})

const (
	pageProblems = 3  // problems of one kind that are spelt out
	pageBoxes    = 6  // remotes that can be drawn as boxes
	pageNames    = 60 // remotes that can be named in the tree
	pageRows     = 15 // rows that stay open when a long table is folded
)

// A page is what page.html is given. It embeds the status only so that the template can read its fields.
type page struct {
	*sysremote.Status
	When, Verdict, MaxAge, PlotPeriod string
	ProblemLines                      []problemLine
	Notes                             []string
	StateCounts                       []stateCount

	// Backlog is of all peers. Slowest is the row with the longest latency.
	Backlog                  int64
	Slowest                  *pageRow
	BacklogPlot, LatencyPlot plot

	Parent *peer
	// Above counts the sites over the parent, which this site cannot name.
	Above int64
	// Remotes are in one of two forms: a few as Boxes, or many as Named and, if those do not suffice, Dots.
	Boxes, Named, Dots []peer
	Remotes            int64

	Rows, Folded []*pageRow
}

type pageRow struct {
	*sysremote.PeerStatus
	// First is set in a peer's first row.
	First bool
	// ChannelLabel is empty unless the site has several channels.
	ChannelLabel              string
	Heard, Oldest, PerMessage string
	Notes                     []string
	// LatencyParts are the percentages of capture, link and apply.
	LatencyParts [3]float64
	Sparkline    plot
}

// Page writes a status as one HTML document, which has no script and fetches nothing.
// maxAge is that by which peers were marked overdue, or 0. complete gives a sentence's commands the arguments that name the site.
func Page(w io.Writer, s *sysremote.Status, histories []sysremote.History, maxAge time.Duration, complete func(string) string) error {
	peers, parent := peersOf(s), parentOf(s)
	p := &page{
		Status: s, When: s.Time.UTC().Format("2 January 2006, 15:04 UTC"), Verdict: verdict(s),
		StateCounts: countByState(peers), ProblemLines: problemLines(s, pageProblems),
		Notes: slices.Concat(consistencyPoints(s, parent), waitingGroups(s, parent), siteNotes(s)),
	}
	if maxAge > 0 {
		p.MaxAge = formatDuration(maxAge)
	}
	p.drawTree(peers)
	p.addRows()
	p.drawPlots(histories)
	completing, err := pageTemplate().Clone()
	if err != nil {
		return err
	}
	split := func(sentence string) []remedy.Part { return remedy.Split(complete(sentence)) }
	return completing.Funcs(template.FuncMap{"splitCommands": split}).Execute(w, p)
}

func (p *page) drawTree(peers []peer) {
	var remotes []peer
	for _, one := range peers {
		if one.Consolidated {
			p.Parent, p.Above = &one, int64(p.Depth-1)
		} else {
			remotes = append(remotes, one)
		}
	}
	switch p.Remotes = int64(len(remotes)); {
	case len(remotes) <= pageBoxes:
		p.Boxes = remotes
	case len(remotes) <= pageNames:
		p.Named = remotes
	default:
		fine := slices.IndexFunc(remotes[:pageNames], func(r peer) bool { return r.State == sysremote.StateOK })
		if fine < 0 {
			fine = pageNames
		}
		p.Named, p.Dots = remotes[:fine], remotes[fine:]
	}
}

func (p *page) addRows() {
	channels := hasChannels(p.Status)
	for i := range p.Peers {
		status := &p.Peers[i]
		row := &pageRow{
			PeerStatus: status, First: i == 0 || p.Peers[i-1].Name != status.Name, Notes: peerNotes(status),
			Heard: ago(status.TimeReceived, p.Time), PerMessage: perMessage(totalTraffic(status)),
		}
		if channels {
			row.ChannelLabel = status.Channel
		}
		if old := status.OldestUnconfirmed; old != nil && status.Backlog() > 0 {
			row.Oldest = formatAge(*old, p.Time)
		}
		if l := status.Latency; l != nil && l.Total > 0 {
			row.LatencyParts = [3]float64{percent(l.Capture / l.Total), percent(l.Link / l.Total), percent(l.Apply / l.Total)}
			if p.Slowest == nil || l.Total > p.Slowest.Latency.Total {
				p.Slowest = row
			}
		}
		p.Backlog += status.Backlog()
		p.Rows = append(p.Rows, row)
	}
	if len(p.Rows) > 2*pageRows {
		p.Rows, p.Folded = p.Rows[:pageRows], p.Rows[pageRows:]
	}
}

func (p *page) drawPlots(histories []sysremote.History) {
	samples := map[[2]string][]sysremote.Sample{}
	for _, h := range histories {
		samples[[2]string{h.Peer, h.Channel}] = h.Samples
	}
	whole := timelineOf(histories, p.Time)
	small := timeline{start: whole.start, end: whole.end, bins: sparkBins}
	backlogs, latencies := make([]int64, whole.bins), make([][]time.Duration, whole.bins)
	for _, row := range slices.Concat(p.Rows, p.Folded) {
		own := samples[[2]string{row.Name, row.Channel}]
		for i, n := range whole.backlogs(own, row.Backlog()) {
			backlogs[i] += n
		}
		whole.addLatencies(latencies, own)
		spark := small.backlogs(own, row.Backlog())
		row.Sparkline.Area, row.Sparkline.Line = stepPaths(spark, slices.Max(spark))
	}
	p.PlotPeriod = formatDuration(whole.end.Sub(whole.start).Round(time.Minute))
	p.BacklogPlot, p.LatencyPlot = backlogPlot(whole, backlogs, p.Backlog), latencyPlot(whole, latencies)
}

// stateClass returns the CSS class that colours a state.
func stateClass(state sysremote.State) string {
	switch {
	case state == sysremote.StateOK:
		return "good"
	case state == sysremote.StateOverdue, state == sysremote.StateGap:
		return "late"
	case state.NeedsPerson():
		return "bad"
	}
	return "busy"
}
