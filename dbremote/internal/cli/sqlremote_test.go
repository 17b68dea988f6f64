package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func translated(line string) ([]string, error) {
	return translateSQLRemote((&app{console: newConsole(nil, nil)}).rootCommand(), strings.Fields(line))
}

func TestSQLRemoteLinesAreTranslated(t *testing.T) {
	t.Setenv("NIGHTLY", "-rp 2")
	for line, want := range map[string]string{
		"-rd 5 -sd=30s @NIGHTLY":        "--receive-delay 5 --send-delay 30s --receive-polls 2",
		"-ot a.log":                     "--truncate-log --log a.log",
		"-x -g 20 -m=2M -k -v":          "-v",
		"-rd5 -x10M -g20 -l5000 -?":     "--receive-delay 5 -l5000 --help",
		"-x 10M status":                 "status",
		"-x status":                     "status",
		"-continuous -rs":               "--continuous -rs",
		"sql -e -t -vc @a.db":           "sql -e -t -vc @a.db",
		"init --address @shop -c=-a":    "init --address @shop -c=-a",
		"inspect -- -a @message":        "inspect -- -a @message",
		"-ø --no-such-flag - @ --rd -l": "-ø --no-such-flag - @ --rd -l",
	} {
		if got, err := translated(line); strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
}

func TestWrongLinesAreUsageErrors(t *testing.T) {
	t.Setenv("CIRCLE", "@CIRCLE")
	for _, line := range []string{"-a", "-p", "-t", "-u", "-ek=hunter22", "-g", "-m -v", "@CIRCLE", "@absent.txt"} {
		if _, err := translated(line); exitStatus(err) != exitUsage || strings.Contains(err.Error(), "hunter22") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestTheManualSaysWhatEachFlagDoes(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/sql-remote.md")
	if err != nil {
		t.Fatal(err)
	}
	for name, flag := range sqlRemoteFlags {
		fate := "no effect"
		if flag.refusal != "" {
			fate = "refused"
		} else if flag.becomes != nil {
			fate = "honoured"
		}
		if !regexp.MustCompile(`(?m)^\|[^|]*` + "`" + regexp.QuoteMeta(name) + "[ `]" + `[^|]*\| ` + fate).Match(manual) {
			t.Errorf("the manual does not list %s under %q", name, fate)
		}
	}
}

func TestOptionFiles(t *testing.T) {
	for text, want := range map[string][]string{
		`-c "DBF=C:\My Data\a.db" # nightly`: {"-c", `DBF=C:\My Data\a.db`},
		`-c dbf#O'Neil.db -o 'a b' ""`:       {"-c", "dbf#O'Neil.db", "-o", "a b", ""},
		"–c “a b.db”\u00a0-v":                {"-c", "a b.db", "-v"},
		"-c UID=a;&\n  DBF=b &\n-v":          {"-c", "UID=a;DBF=b", "-v"},
		"#if you must, add -v\n-b":           {"-b"},
		"#if tool=dbping,dbstop\n-d\n#if dbremote\n-e\n#endif\n#elif dbremote\n-v\n#else\n-q\n#endif\n-b": {"-v", "-b"},
	} {
		if got, err := optionWords(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"-v\n-c \"PWD=x": "line 2: a quote is not closed",
		"#endif":         "line 1: #endif has no #if",
		"#if dbremote":   "an #if has no #endif",
	} {
		if _, err := optionWords(text); err == nil || err.Error() != want {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
