package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	repository  = os.DirFS("../..")
)

// manual returns the text of the README, the changelog and each page, without their blocks of code.
func manual(t *testing.T) map[string]string {
	names := []string{"README.md", "CHANGELOG.md"}
	err := fs.WalkDir(repository, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	pages := map[string]string{}
	for _, name := range names {
		text, err := fs.ReadFile(repository, name)
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = codeBlock.ReplaceAllString(strings.ReplaceAll(string(text), "\r\n", "\n"), "")
	}
	return pages
}

// anchors names a page's headings as GitHub does.
func anchors(page string) (names []string) {
	seen := map[string]int{}
	for _, found := range heading.FindAllStringSubmatch(page, -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

func TestLinksOfTheManualLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for name, text := range pages {
		for _, link := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, anchored := strings.Cut(link[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(repository, target); err != nil {
				t.Errorf("%s links to %s: %v", name, link[1], err)
			} else if known := anchors(pages[target]); anchored && !slices.Contains(known, anchor) {
				t.Errorf("%s links to %s, but that page has only %v", name, link[1], known)
			}
		}
	}
}

// The README lists the users' pages and the index of the internal ones, which lists the rest.
func TestEveryPageIsListed(t *testing.T) {
	const internals, index = "docs/internals/", "docs/internals/README.md"
	pages := manual(t)
	_, table, _ := strings.Cut(pages["README.md"], "\n## Documentation\n")
	for name := range pages {
		link, internal := strings.CutPrefix(name, internals)
		switch {
		case name == "README.md" || name == "CHANGELOG.md":
		case internal && name != index:
			if !strings.Contains(pages[index], "("+link+")") {
				t.Errorf("%s lacks %s", index, link)
			}
		case !strings.Contains(table, "("+name+")"):
			t.Errorf("the README's table lacks %s", name)
		}
	}
}
