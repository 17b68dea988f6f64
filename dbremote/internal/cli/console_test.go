package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/conf"
	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

func TestOutputCannotSteerATerminal(t *testing.T) {
	const text, want = "Tromsø 😀\x1b[2J\u009b\r\u202e\xff\tend\n", `Tromsø 😀\u001b[2J\u009b\u000d\u202e\xff` + "\tend\n"
	for cut := range len(text) {
		var got strings.Builder
		w := &escapingWriter{w: &got}
		fmt.Fprint(w, text[:cut])
		fmt.Fprint(w, text[cut:])
		if got.String() != want {
			t.Errorf("cut at %d: got %q", cut, got.String())
		}
	}
}

func TestAWarningIsOneLineAndNotRepeated(t *testing.T) {
	var stderr strings.Builder
	log := newConsole(nil, &stderr).logger()
	log.Warn("a\nb")
	log.Info("detail")
	log.Warn("a\nb")
	if want := `dbremote: warning: a\u000ab` + "\n"; stderr.String() != want {
		t.Errorf("got %q", stderr.String())
	}
}

func TestOnlyLongWorkGetsABar(t *testing.T) {
	var terminal strings.Builder
	bar, start := progressBar{terminal: &terminal}, time.Now()
	half := sysremote.Progress{Task: "sending", Done: 1, Total: 2}
	bar.report(half, start)
	bar.report(half, start.Add(barDelay/2))
	if bar.clear(); terminal.Len() > 0 {
		t.Errorf("short work drew %q", terminal.String())
	}
	bar.report(half, start.Add(barDelay))
	bar.report(half, start.Add(barDelay+redrawInterval/2))
	if bar.clear(); strings.Count(terminal.String(), "50% sending") != 1 || !strings.HasSuffix(terminal.String(), " \r") {
		t.Errorf("long work drew %q", terminal.String())
	}
}

func TestTheGravestErrorGivesTheStatus(t *testing.T) {
	away, stopped := &transport.Error{Kind: transport.Unreachable}, &sysremote.StoppedError{Peer: "shop"}
	refused := &transport.Error{Kind: transport.Refused}
	for _, c := range []struct {
		err           error
		status, lines int
	}{
		{nil, 0, 0},
		{context.Canceled, 75, 1},
		{fmt.Errorf("%w: %w", sysremote.ErrBusy, errors.New("detail")), 75, 1},
		{errors.Join(away, sysremote.ErrTaken), 75, 2},
		{errors.Join(away, stopped), 3, 2},
		{&sysremote.BadMessageError{Newer: true}, 3, 1},
		{errors.Join(errors.Join(away, refused), stopped), 1, 3},
		{errors.Join(refused, usagef("wrong")), 2, 2},
	} {
		var stderr strings.Builder
		status := (&app{console: newConsole(nil, &stderr)}).exit(c.err)
		if status != c.status || strings.Count(stderr.String(), "\n") != c.lines {
			t.Errorf("%v: exits %d after %q", c.err, status, stderr.String())
		}
	}
}

func TestRecordsHaveAttributesAndNoPassword(t *testing.T) {
	const url = `sftp://shop:a"b@example.org`
	for format, want := range map[conf.LogFormat]string{
		conf.LogPlain: "Sent to sftp://shop:***@example.org.",
		conf.LogText:  `level=INFO msg="Sent to sftp://shop:***@example.org." link=sftp://shop:***@example.org bytes=12 error=sftp://shop:***@example.org`,
		conf.LogJSON:  `"level":"INFO","msg":"Sent to sftp://shop:***@example.org.","link":"sftp://shop:***@example.org","bytes":12,"error":"sftp://shop:***@example.org"}`,
	} {
		var stderr strings.Builder
		c := newConsole(nil, &stderr)
		c.mask = passwordMask([]string{url})
		if err := c.configure(logOptions{verbose: true, format: format}); err != nil {
			t.Fatal(err)
		}
		c.logger().With("link", url).Log(t.Context(), levelSummary, "Sent to "+url+".", "bytes", 12, "error", errors.New(url))
		if !strings.HasSuffix(stderr.String(), want+"\n") {
			t.Errorf("%s: got %s", format, stderr.String())
		}
	}
}

func TestATerminalGetsRecordsOnlyIfTheyAreAskedForThere(t *testing.T) {
	for typed, want := range map[bool]string{false: "dbremote: warning: look", true: `{"time":`} {
		var stderr strings.Builder
		c := newConsole(nil, &stderr)
		c.bar.terminal = &stderr
		if err := c.configure(logOptions{format: conf.LogJSON, formatFromFlag: typed}); err != nil {
			t.Fatal(err)
		}
		if c.log(slog.LevelWarn, "look"); !strings.HasPrefix(stderr.String(), want) {
			t.Errorf("got %s", stderr.String())
		}
	}
}
