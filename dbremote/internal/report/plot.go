package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote"
)

// A timeline is the period that all plots of a page show, divided into equal bins.
type timeline struct {
	start, end time.Time
	bins       int
}

const (
	shortestPlot = 5 * time.Minute
	longestPlot  = 7 * day
	// plotBins and sparkBins are for the site's plots, and for the small ones of each peer.
	plotBins  = 84
	sparkBins = 28
)

func timelineOf(histories []sysremote.History, now time.Time) timeline {
	length := shortestPlot
	for _, h := range histories {
		if len(h.Samples) > 0 {
			age := now.Sub(h.Samples[0].Time)
			length = max(length, age+age/40)
		}
	}
	return timeline{start: now.Add(-min(length, longestPlot)), end: now, bins: plotBins}
}

// fraction returns where a time lies, from 0 at the start to 1 at the end.
func (t timeline) fraction(at time.Time) float64 {
	return float64(at.Sub(t.start)) / float64(t.end.Sub(t.start))
}

// bin returns the bin of a time, or a negative number before the start.
func (t timeline) bin(at time.Time) int {
	return min(int(math.Floor(t.fraction(at)*float64(t.bins))), t.bins-1)
}

// backlogs returns a channel's peak backlog in each bin. The present one is passed too, as it may not be among the samples.
func (t timeline) backlogs(samples []sysremote.Sample, present int64) []int64 {
	most := make([]int64, t.bins)
	var standing int64
	for i := range most {
		for ; len(samples) > 0 && t.bin(samples[0].Time) < i; samples = samples[1:] {
			standing = samples[0].Backlog
		}
		most[i] = standing
		for _, s := range samples {
			if t.bin(s.Time) > i {
				break
			}
			most[i] = max(most[i], s.Peak)
		}
	}
	most[t.bins-1] = max(most[t.bins-1], present)
	return most
}

// addLatencies appends each latency to its bin.
func (t timeline) addLatencies(bins [][]time.Duration, samples []sysremote.Sample) {
	for _, s := range samples {
		if i := t.bin(s.Time); i >= 0 && s.Latency >= 0 {
			bins[i] = append(bins[i], s.Latency)
		}
	}
}

// A plot is drawn in a square of 100 by 100, which the page stretches. Its labels are outside of that.
type plot struct {
	// Area and Line are SVG paths, and so are Ranges and Dots. Those that a plot lacks are empty.
	Area, Line, Ranges, Dots string
	XTicks, YTicks           []tick
}

// A tick is a label at a percentage of its axis.
type tick struct {
	At    float64
	Label string
}

func percent(part float64) float64 { return math.Round(part*1000) / 10 }

// ticks returns labels at round times, in UTC.
func (t timeline) ticks() (ticks []tick) {
	steps := []time.Duration{
		time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
		time.Hour, 2 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
	}
	step := steps[slices.IndexFunc(steps, func(step time.Duration) bool { return t.end.Sub(t.start) <= 7*step })]
	for at := t.start.Truncate(step).Add(step).UTC(); at.Before(t.end); at = at.Add(step) {
		layout := "15:04"
		if at.Equal(at.Truncate(day)) {
			layout = "Jan 2"
		}
		ticks = append(ticks, tick{At: percent(t.fraction(at)), Label: at.Format(layout)})
	}
	return ticks
}

// stepPaths returns the outline of bars that stand side by side, or "" if all are empty.
func stepPaths(values []int64, top int64) (area, line string) {
	if slices.Max(values) == 0 {
		return "", ""
	}
	var path strings.Builder
	height := func(i int) float64 { return percent(1 - float64(values[i])/float64(top)) }
	fmt.Fprintf(&path, "M0 %g", height(0))
	for i := 1; i < len(values); i++ {
		if i%sparkBins == 0 {
			path.WriteString("\n") // Mail takes no line of 1,000 characters.
		}
		if height(i) != height(i-1) {
			fmt.Fprintf(&path, "H%gV%g", percent(float64(i)/float64(len(values))), height(i))
		}
	}
	path.WriteString("H100")
	return path.String() + "V100H0Z", path.String()
}

func backlogPlot(t timeline, values []int64, present int64) plot {
	// The axis has at most four steps of 1, 2 or 5 times a power of ten.
	step := int64(1)
	for i := 0; step < (slices.Max(values)+3)/4; i++ {
		step = step * []int64{4, 5, 4}[i%3] / 2
	}
	top := max((slices.Max(values)+step-1)/step, 1) * step
	p := plot{XTicks: t.ticks()}
	for n := int64(0); n <= top; n += step {
		label := strings.ReplaceAll(humanize.SIWithDigits(float64(n), 1, ""), " ", "")
		p.YTicks = append(p.YTicks, tick{At: percent(float64(n) / float64(top)), Label: label})
	}
	if p.Area, p.Line = stepPaths(values, top); p.Area != "" {
		p.Dots = fmt.Sprintf("M100 %gh0", percent(1-float64(present)/float64(top)))
	}
	return p
}

// A logScale holds the ticks of a logarithmic axis. One site may see latencies from milliseconds to days.
type logScale []time.Duration

func scaleFor(bins [][]time.Duration) logScale {
	ticks := logScale{
		time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Second, 10 * time.Second,
		time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day, 60 * day,
	}
	all := slices.Concat(bins...)
	if len(all) == 0 {
		return ticks[3:6]
	}
	for least := slices.Min(all); len(ticks) > 2 && ticks[1] <= least; {
		ticks = ticks[1:]
	}
	for most := slices.Max(all); len(ticks) > 2 && ticks[len(ticks)-2] >= most; {
		ticks = ticks[:len(ticks)-1]
	}
	// One quick peer must not squeeze the slow ones, which are what the plot is for.
	return ticks[max(len(ticks)-6, 0):]
}

func (s logScale) fraction(d time.Duration) float64 {
	low, high := s[0], s[len(s)-1]
	return math.Log(float64(min(max(d, low), high))/float64(low)) / math.Log(float64(high)/float64(low))
}

// paths returns a line from each bin's least to its most, and a dot at its median.
func (s logScale) paths(bins [][]time.Duration) (ranges, dots string) {
	var lines, points strings.Builder
	for i, values := range bins {
		if len(values) == 0 {
			continue
		}
		slices.Sort(values)
		x, y := percent((float64(i)+0.5)/float64(len(bins))), func(i int) float64 { return percent(1 - s.fraction(values[i])) }
		if last := len(values) - 1; y(0) != y(last) {
			fmt.Fprintf(&lines, "M%g %gV%g\n", x, y(0), y(last))
		}
		fmt.Fprintf(&points, "M%g %gh0\n", x, y(len(values)/2))
	}
	return lines.String(), points.String()
}

func latencyPlot(t timeline, bins [][]time.Duration) plot {
	scale, p := scaleFor(bins), plot{XTicks: t.ticks()}
	for _, latency := range scale {
		p.YTicks = append(p.YTicks, tick{At: percent(scale.fraction(latency)), Label: formatDuration(latency)})
	}
	p.Ranges, p.Dots = scale.paths(bins)
	return p
}
