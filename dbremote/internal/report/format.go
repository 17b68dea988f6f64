// Package report shows a site's status: as text for a terminal (text.go), as Prometheus metrics
// (prometheus.go), and as an HTML page with plots (page.go, plot.go). The text and the page share
// how values are spelt (format.go), how peers and problems are grouped (group.go), and their sentences.
package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote"
)

// none stands where there is no value.
const none = "-"

const day = 24 * time.Hour

// formatDuration spells a length of time in two or three digits, such as 1.5s or 2h5m.
func formatDuration(d time.Duration) string {
	switch d = max(d, 0); {
	case d == 0:
		return "0s"
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < 10*time.Second:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", d.Seconds()), ".0") + "s"
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return twoUnits(d, time.Minute, time.Second, "m", "s")
	case d < day:
		return twoUnits(d, time.Hour, time.Minute, "h", "m")
	}
	return twoUnits(d, day, time.Hour, "d", "h")
}

func twoUnits(d, large, small time.Duration, largeName, smallName string) string {
	text := fmt.Sprintf("%d%s", d/large, largeName)
	if rest := int64(d % large / small); rest > 0 && d/large < 10 {
		text += fmt.Sprint(rest, smallName)
	}
	return text
}

func formatSeconds(seconds float64) string {
	return formatDuration(time.Duration(seconds * float64(time.Second)).Round(time.Millisecond))
}

func formatAge(then, now time.Time) string {
	return formatDuration(now.Sub(then).Truncate(time.Second))
}

func ago(then *time.Time, now time.Time) string {
	if then == nil {
		return "never"
	}
	return formatAge(*then, now) + " ago"
}

// formatTime uses UTC, so that it means the same to a reader in another time zone.
func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000 UTC") }

// Counted gives "1 row" or "1,200 rows".
func Counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

func formatBytes(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func role(p *sysremote.PeerStatus) string {
	if p.Consolidated {
		return "consolidated"
	}
	return "remote"
}

func stateName(state sysremote.State) string { return strings.ReplaceAll(string(state), "_", " ") }

// perMessage gives the changes in an average message.
func perMessage(t sysremote.Traffic) string {
	if t.Messages == 0 {
		return none
	}
	if average := float64(t.Changes) / float64(t.Messages); average < 10 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", average), ".0")
	}
	return humanize.Comma(t.Changes / t.Messages)
}

func hasChannels(s *sysremote.Status) bool {
	return slices.ContainsFunc(s.Peers, func(p sysremote.PeerStatus) bool { return p.Channel != sysremote.MainChannel })
}

// streamName names a peer, with its channel if the site has several.
func streamName(p *sysremote.PeerStatus, channels bool) string {
	if channels {
		return p.Name + " (" + p.Channel + ")"
	}
	return p.Name
}
