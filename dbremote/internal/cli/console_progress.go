package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.org/dbremote/sysremote"
)

const (
	// barDelay is how long work must last before a bar appears.
	barDelay       = time.Second
	redrawInterval = 100 * time.Millisecond
	barLength      = 30
	// lineLength keeps the line from wrapping, after which it could not be redrawn.
	lineLength = 79
)

// A progressBar is one line of a terminal, drawn over itself.
type progressBar struct {
	// terminal is nil if there is none.
	terminal io.Writer
	// started is the time of the first report.
	started, drawn time.Time
	visible        bool
}

func (c *console) progress(p sysremote.Progress) {
	if c.bar.terminal == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bar.report(p, time.Now())
}

func (b *progressBar) report(p sysremote.Progress, now time.Time) {
	if b.started.IsZero() {
		b.started = now
	}
	if now.Sub(b.started) < barDelay || now.Sub(b.drawn) < redrawInterval {
		return
	}
	text := fmt.Sprintf("%s %s", p.Task, humanize.Comma(p.Done))
	if p.Total > 0 {
		share := min(max(float64(p.Done)/float64(p.Total), 0), 1)
		text = fmt.Sprintf("[%-*s] %3.0f%% %s", barLength, strings.Repeat("=", int(share*barLength)), share*100, p.Task)
	}
	fmt.Fprintf(b.terminal, "\r%-*.*s", lineLength, lineLength, oneLine(text))
	b.drawn, b.visible = now, true
}

func (b *progressBar) clear() {
	if b.visible {
		fmt.Fprintf(b.terminal, "\r%*s\r", lineLength, "")
		b.visible = false
	}
}
