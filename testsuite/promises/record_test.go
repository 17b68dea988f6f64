package promises

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

var record = flag.Bool("record", false, "record the API, the commands and their JSON as they are, and the samples that are missing")

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// keeps wants each line of a file in testdata to be among the present ones.
func keeps(t *testing.T, name string, present []string) {
	t.Helper()
	path, present := "testdata/"+name, slices.Compact(slices.Sorted(slices.Values(present)))
	if *record {
		if err := os.WriteFile(path, []byte(strings.Join(present, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, promise := range strings.Split(strings.TrimSpace(string(text)), "\n") {
		if i, kept := slices.BinarySearch(present, promise); kept {
			present = slices.Delete(present, i, i+1)
		} else {
			t.Errorf("removed or changed: %s", promise)
		}
	}
	if len(present) > 0 {
		t.Logf("new, and not yet recorded with -record:\n%s", strings.Join(present, "\n"))
	}
}
