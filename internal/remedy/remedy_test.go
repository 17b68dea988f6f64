package remedy

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func TestOnlyThisSitesCommandsAreCompleted(t *testing.T) {
	for text, want := range map[string]string{
		"To see why, run: dbremote exceptions":           "To see why, run: dbremote exceptions -c hq.db",
		"run: dbremote migrate --local -- true":          "run: dbremote migrate --local -c hq.db -- true",
		"run at shop: dbremote recover hq":               "run at shop: dbremote recover hq",
		"run there: dbremote link test.":                 "run there: dbremote link test",
		"upgrade dbremote here":                          "upgrade dbremote here",
		"run: dbremote sql -e 'A. B -- c;'. Or give up.": "run: dbremote sql -e 'A. B -- c;' -c hq.db|Or give up.",
		"run: dbremote verify a, or run: dbremote run":   "run: dbremote verify a -c hq.db|or run: dbremote run -c hq.db",
	} {
		if got := strings.Join(Lines(Complete(text, []string{"-c", "hq.db"})), "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnotherSitesCommandsStayItsOwn(t *testing.T) {
	got := Complete(At("shop", "run: dbremote recover hq", []string{"-c", "shop.db"}), []string{"-c", "hq.db"})
	if want := "run at shop: dbremote recover hq -c shop.db"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAQuotedArgumentPassesThroughAShell(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a POSIX shell")
	}
	for _, text := range []string{"", "a b", `it's "so". $HOME; ` + "`id`", "end.", "~", "a,", `\`, "*"} {
		command := Split("run: dbremote x " + Quote(text) + ". More")[1].Text
		got, err := exec.Command("sh", "-c", "printf %s"+strings.TrimPrefix(command, "dbremote x")).Output()
		if string(got) != text || err != nil {
			t.Errorf("%q came through as %q (%v)", text, got, err)
		}
	}
}
