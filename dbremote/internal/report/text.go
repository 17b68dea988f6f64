package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote"
)

// A Screen shows lines and tables, and keeps what is in them from steering a terminal.
type Screen interface {
	Line(text string)
	Table(rows [][]string)
}

// The most problems of one kind, rows and notes in a brief summary.
const (
	briefProblems = 5
	briefRows     = 20
	briefNotes    = 5
)

// Summary shows what is wrong, and then a row for each peer and channel.
// A brief summary fits one screen, however many peers there are.
func Summary(out Screen, s *sysremote.Status, brief bool) {
	limit := func(most, all int) int {
		if brief {
			return min(most, all)
		}
		return all
	}
	heading(out, s, limit(briefProblems, len(s.Problems)))
	if len(s.Peers) == 0 {
		out.Line("It has no peers. The commands extract and invite each make a remote.")
		return
	}
	shown, channels := s.Peers[:limit(briefRows, len(s.Peers))], hasChannels(s)
	out.Line("")
	out.Table(peerTable(s, shown, channels))
	if rest := len(s.Peers) - len(shown); rest > 0 {
		out.Line("And " + Counted(int64(rest), "more row") + ", none of them worse: " +
			"to see them, run: dbremote status --all")
	}
	var ofPeers []string
	for _, p := range shown {
		for _, note := range peerNotes(&p) {
			ofPeers = append(ofPeers, streamName(&p, channels)+": "+note)
		}
	}
	parent := parentOf(s)
	ofPeers = append(ofPeers, waitingGroups(s, parent)...)
	sentences := slices.Concat(siteNotes(s), ofPeers[:limit(briefNotes, len(ofPeers))], consistencyPoints(s, parent))
	for _, p := range s.Peers {
		if p.Consolidated && p.ConfirmCode != "" {
			sentences = append(sentences, fmt.Sprintf("Confirm code for %s: %s", streamName(&p, channels), p.ConfirmCode))
		}
	}
	paragraph(out, sentences)
}

func heading(out Screen, s *sysremote.Status, problems int) {
	out.Line(fmt.Sprintf("Site %s, address %s, link %s", s.Site, s.Address, cmp.Or(s.Link, "none")))
	if peers := peersOf(s); len(peers) > 1 {
		out.Line(verdict(s) + ". " + describeCounts(peers) + ".")
	} else {
		out.Line(verdict(s) + ".")
	}
	var lines []string
	for _, f := range problemLines(s, problems) {
		if f.More != nil {
			lines = append(lines, "         "+f.Message)
		} else {
			lines = append(lines, "Problem: "+f.Message)
		}
	}
	paragraph(out, lines)
}

func paragraph(out Screen, lines []string) {
	if len(lines) > 0 {
		out.Line("")
	}
	for _, line := range lines {
		out.Line(line)
	}
}

func peerTable(s *sysremote.Status, shown []sysremote.PeerStatus, channels bool) [][]string {
	rows := [][]string{{
		"PEER", "CHANNEL", "ROLE", "STATE", "BACKLOG", "LAST HEARD",
		"LATENCY", "CAPTURE+LINK+APPLY", "ROWS/MSG", "SENT", "CONFIRMED", "RECEIVED",
	}}
	for _, p := range shown {
		latency, parts := none, none
		if l := p.Latency; l != nil {
			latency, parts = formatSeconds(l.Total), formatSeconds(l.Capture)+"+"+formatSeconds(l.Link)+"+"+formatSeconds(l.Apply)
		}
		rows = append(rows, []string{
			p.Name, p.Channel, role(&p), stateName(p.State), humanize.Comma(p.Backlog()), ago(p.TimeReceived, s.Time),
			latency, parts, perMessage(totalTraffic(&p)),
			fmt.Sprint(p.LogSent), fmt.Sprint(p.ConfirmSent), fmt.Sprint(p.LogReceived),
		})
	}
	for i := 0; i < len(rows) && !channels; i++ {
		rows[i] = slices.Delete(rows[i], 1, 2)
	}
	return rows
}

func totalTraffic(p *sysremote.PeerStatus) sysremote.Traffic {
	return sysremote.Traffic{Changes: p.Sent.Changes + p.Received.Changes, Messages: p.Sent.Messages + p.Received.Messages}
}

// Details shows what is wrong, and then all that is known of each peer.
func Details(out Screen, s *sysremote.Status) {
	heading(out, s, len(s.Problems))
	channels := hasChannels(s)
	for i, p := range s.Peers {
		out.Line("")
		out.Line(fmt.Sprintf("%s, %s, address %s: %s", streamName(&p, channels), role(&p), p.Address, stateName(p.State)))
		out.Table(peerDetails(s, &p))
		for _, note := range peerNotes(&p) {
			out.Line("  " + note)
		}
		if i == len(s.Peers)-1 || s.Peers[i+1].Name != p.Name {
			paragraph(out, consistencyPoints(s, p.Name))
		}
	}
}

func peerDetails(s *sysremote.Status, p *sysremote.PeerStatus) (rows [][]string) {
	add := func(name string, parts ...string) {
		rows = append(rows, []string{"  " + name, strings.Join(parts, ", ")})
	}
	traffic := func(t sysremote.Traffic) string {
		return fmt.Sprintf("%s in %s (%s in each)", Counted(t.Changes, "change"), Counted(t.Messages, "message"), perMessage(t))
	}
	backlog := []string{humanize.Comma(p.Unsent) + " unsent", humanize.Comma(p.Unconfirmed) + " unconfirmed"}
	if p.OldestUnconfirmed != nil {
		backlog = append(backlog, "the oldest logged "+ago(p.OldestUnconfirmed, s.Time))
	}
	for _, subscription := range p.Subscriptions {
		add("Subscription", describeSubscription(subscription), subscription.State)
	}
	add("Backlog", backlog...)
	add("Log kept", formatBytes(p.LogBytes))
	add("Last contact", "heard "+ago(p.TimeReceived, s.Time), "sent "+ago(p.TimeSent, s.Time))
	if l := p.Latency; l != nil {
		add("Latency", formatSeconds(l.Total)+": capture "+formatSeconds(l.Capture),
			"link "+formatSeconds(l.Link), "apply "+formatSeconds(l.Apply))
	}
	add("Sent", traffic(p.Sent), "started again "+Counted(p.ResendCount, "time"))
	add("Received", traffic(p.Received), "asked again "+Counted(p.RereceiveCount, "time"))
	if p.Waiting > 0 {
		add("Not yet applied", Counted(p.Waiting, "message"))
	}
	if p.Wait != nil {
		add("Waiting since", formatTime(p.Wait.Since), ago(&p.Wait.Since, s.Time))
	}
	if p.Held > 0 {
		add("Held", Counted(p.Held, "change"))
	}
	if p.ExpectEvery > 0 {
		add("Expected every", formatDuration(time.Duration(p.ExpectEvery*float64(time.Second))))
	}
	if r := p.Report; r != nil {
		add("Its report", stateName(r.State), "version "+r.Version, humanize.Comma(r.Held)+" held", Counted(r.Conflicts, "conflict"),
			"unchanged since "+ago(&r.Time, s.Time))
	}
	add("Offsets", fmt.Sprintf("sent %d, confirmed %d, received %d", p.LogSent, p.ConfirmSent, p.LogReceived))
	add("Confirm code", cmp.Or(p.ConfirmCode, none))
	return rows
}
