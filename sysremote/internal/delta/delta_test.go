package delta

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
)

func noise(seed byte, size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return string(b)
}

func document(seed uint64, items int) string {
	var b strings.Builder
	pick := rand.New(rand.NewPCG(seed, 0))
	for i := range items {
		fmt.Fprintf(&b, `{"id":%d,"v":%v},`, i, pick.Float64())
	}
	return b.String()
}

// scattered inserts a word and takes out a few bytes at so many places.
func scattered(s string, places int) string {
	var b strings.Builder
	for step := len(s) / places; len(s) > step; s = s[step:] {
		b.WriteString(s[:step-3] + "inserted")
	}
	return b.String() + s
}

func roundTrip(t *testing.T, base string, v change.Value) (size int, made bool) {
	t.Helper()
	edit, made := Make(base, HashOf(base), v)
	if !made {
		return 0, false
	}
	e, ok := Parse(edit)
	got, err := e.Apply(base)
	if !ok || err != nil || got != v || e.Base != HashOf(base) || OutlineOf(edit) != OutlineOf(v) {
		t.Fatalf("the edit does not give back the value: %v", err)
	}
	return len(edit.Bytes()), true
}

func TestEditsAreSmall(t *testing.T) {
	for name, base := range map[string]string{"text": document(1, 30_000), "blob": noise(1, 1<<20), "huge": noise(2, 5<<20), "short": document(1, 600)} {
		third := len(base) / 3
		for kind, c := range map[string]struct {
			target string
			most   int
		}{
			"the same":        {base, headerSize},
			"one byte":        {base[:third] + "!" + base[third+1:], 100},
			"appended":        {base + "more", 100},
			"prepended":       {"more" + base, 100},
			"cut short":       {base[:third], 100},
			"middle removed":  {base[:third] + base[2*third:], 100},
			"both ends":       {"a" + base + "z", 1000},
			"twenty places":   {scattered(base, 20), 2500},
			"removed, edited": {"a" + base[:third] + base[2*third:] + "z", 1000},
			"thirds swapped":  {base[third:2*third] + base[:third] + base[2*third:], 1000},
		} {
			size, made := roundTrip(t, base, change.String(c.target))
			if !made || size > c.most {
				t.Errorf("%s, %s: the edit takes %d bytes, and should take 1 to %d", name, kind, size, c.most)
			}
		}
	}
}

func TestUnrelatedValueMakesNoEdit(t *testing.T) {
	for _, pair := range [][2]string{{noise(1, 1<<20), noise(2, 1<<20)}, {document(1, 5000), document(2, 5000)}, {noise(1, 20000), noise(2, 10<<20)}} {
		if size, made := roundTrip(t, pair[0], change.BlobOf(pair[1])); made {
			t.Errorf("an edit of %d bytes was made for a value of %d", size, len(pair[1]))
		}
	}
}

func TestRandomEditsGiveBackTheValue(t *testing.T) {
	pick := rand.New(rand.NewPCG(1, 2))
	for i := range 60 {
		base := []string{document(uint64(i), 700), noise(byte(i), MinSize), strings.Repeat("\x00", MinSize)}[i%3]
		target := base
		for range pick.IntN(6) {
			from := pick.IntN(len(target) + 1)
			to := min(from+pick.IntN(1<<pick.IntN(14)), len(target))
			target = target[:from] + []string{"", noise(1, pick.IntN(300)), base[:pick.IntN(len(base))]}[pick.IntN(3)] + target[to:]
		}
		roundTrip(t, base, change.BlobOf(target))
	}
}

func FuzzApply(f *testing.F) {
	base := document(1, 600)
	edit, _ := Make(base, HashOf(base), change.String(scattered(base, 3)))
	for cut := 0; cut < len(edit.Bytes()); cut += 7 {
		f.Add(edit.Bytes()[:cut])
		f.Add(edit.Bytes()[:cut] + "\xff" + edit.Bytes()[cut+1:])
	}
	f.Fuzz(func(t *testing.T, encoded string) {
		e, ok := Parse(change.EditOf(encoded))
		if !ok || e.Size > 1<<20 {
			return
		}
		if v, err := e.Apply(base); err == nil && OutlineOf(v) != e.Outline {
			t.Errorf("the result is not what the edit says")
		}
	})
}
