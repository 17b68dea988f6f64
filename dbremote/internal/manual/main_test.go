package main

import (
	"strings"
	"testing"

	"example.org/dbremote/dbremote/internal/cli"
)

func TestThePageHasCommandsSubcommandsAndFlags(t *testing.T) {
	page := manual(cli.Commands(), "1.2.3", "2026-01-02")
	for _, want := range []string{
		`.TH DBREMOTE 1 2026-01-02 "dbremote 1.2.3"`,
		".SS dbremote extract REMOTE TARGET\nFills",
		".SS dbremote exceptions retry [ID...]\n",
		`\fB\-c\fR, \fB\-\-database\fR \fIDATABASE\fR` + "\n",
		`\fB\-\-continuous\fR` + "\n",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestTextIsNeverARequest(t *testing.T) {
	if got, want := escape(".so a\n.so 'b\\c' --d"), `\&.so a`+"\n"+`\&.so \(aqb\ec\(aq \-\-d`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
