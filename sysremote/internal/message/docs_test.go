package message

import (
	"bytes"
	"encoding/hex"
	"os"
	"regexp"
	"strings"
	"testing"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

func TestTheExampleInTheManualIsWhatIsWritten(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/internals/format.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(manual), "### An example")
	digits := regexp.MustCompile(`(?m)^ *(?:[0-9a-f]{2} )+`).FindAllString(example, -1)
	want, err := hex.DecodeString(strings.ReplaceAll(strings.Join(digits, ""), " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	block := inserts(1,
		change.Row{change.Int(1000), change.String("coffee, black"), change.Float(2.5)},
		change.Row{change.Int(1001), change.String("coffee, white"), change.Float(2.75)})
	block[0].Commit, block[0].Time = offsets.Mark{Offset: 9, Tag: 7}, 5
	if got, err := decompress(encode(block, known), nil, noLimit.budget(0)); err != nil || !bytes.Equal(got, want) {
		t.Errorf("written: % x (%v)\nmanual:  % x", got, err, want)
	}
}
