package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

var (
	namesFullDisk = regexp.MustCompile(`is full|no space left`)
	namesRemedy   = regexp.MustCompile(`(?i)free some space|make room`)
)

// TestFullDisk leaves each command too little room.
func TestFullDisk(t *testing.T) {
	if whyNoMounts != nil {
		t.Skipf("a small disk needs a mount namespace, which is not allowed here: %v", whyNoMounts)
	}
	for _, s := range slices.Concat(stories, upgrades) {
		for _, d := range s.disks {
			t.Run(s.name+"/"+string(d), func(t *testing.T) {
				t.Parallel()
				try := func(k kind, pages int) (full bool) {
					t.Run(fmt.Sprintf("%s/%d_pages_free", k, pages), func(t *testing.T) { full = runShortOfRoom(newWorld(t, k), s, d, pages) })
					return full
				}
				random := chance(t)
				for _, k := range fileKinds(random) {
					if *thorough {
						for pages := 0; try(k, pages); {
							pages += 1 + pages/16
						}
					} else if !try(k, random.IntN(16)) {
						try(k, 0)
					}
				}
			})
		}
	}
}

func runShortOfRoom(w *world, s story, d disk, pages int) (full bool) {
	j := s.prepare(w)
	ballast := w.fill(d, pages)
	o := w.Try(j.args...)
	w.Must(os.Remove(ballast))
	status := 1
	if d == linkDisk {
		status = 75
	}
	switch {
	case o.Success() && pages == 0:
		w.Fatal("the command needs no room on this disk, so the story tests nothing")
	case o.Success():
		j.check(w)
		return false
	case o.ExitCode() != status || !namesFullDisk.MatchString(o.Stderr) || !namesRemedy.MatchString(o.Stderr):
		w.Errorf("the command should exit %d and name cause and remedy, but ends with %v:\n%s", status, o.ProcessState, o.Stderr)
	}
	w.carryOn()
	j.finish(w)
	return true
}

// fill takes all but some pages of a disk for a file, whose path it returns.
func (w *world) fill(d disk, pages int) string {
	ballast, err := os.Create(filepath.Join(w.Path(string(d)), "ballast"))
	w.Must(err)
	defer ballast.Close()
	var room unix.Statfs_t
	w.Must(unix.Fstatfs(int(ballast.Fd()), &room))
	w.Must(unix.Fallocate(int(ballast.Fd()), 0, 0, (int64(room.Bavail)-int64(pages))*int64(os.Getpagesize())))
	return ballast.Name()
}
