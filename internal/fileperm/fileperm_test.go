//go:build unix

package fileperm

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// scene is a working folder that every user may write, with the file "source" in it.
func scene(t *testing.T, source fs.FileMode, mask int) {
	dir := t.TempDir()
	t.Chdir(dir)
	former := syscall.Umask(mask)
	t.Cleanup(func() { syscall.Umask(former) })
	check(t, os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777), os.WriteFile("source", []byte("rows"), 0o600), os.Chmod("source", source))
}

func stat(t *testing.T, path string) access {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return accessOf(info)
}

func hasMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	if got := stat(t, path).mode; got != want {
		t.Errorf("%s has mode %o, want %o", path, got, want)
	}
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users")
	}
}

// as runs work as a user whose own group has the same id.
func as(t *testing.T, user int, groups []int, work func()) {
	former, err := syscall.Getgroups()
	check(t, err, syscall.Setgroups(groups), syscall.Setegid(user), syscall.Seteuid(user))
	defer func() { check(t, syscall.Seteuid(0), syscall.Setegid(0), syscall.Setgroups(former)) }()
	work()
}

func TestNewFileHasTheSourcesModeLessTheUmask(t *testing.T) {
	for _, c := range []struct{ source, mask, want, companion fs.FileMode }{
		{0o600, 0o022, 0o600, 0o600}, {0o640, 0, 0o640, 0o640}, {0o644, 0o077, 0o600, 0o644},
		{0o664, 0o022, 0o644, 0o664}, {0o400, 0o022, 0o600, 0o600}, {0o755, 0o022, 0o644, 0o644},
	} {
		t.Run(fmt.Sprintf("%o under %o", c.source, c.mask), func(t *testing.T) {
			scene(t, c.source, int(c.mask))
			check(t, Prepare("copy", "source"), CreateCompanion("lock", "source"), CreateCompanion("lock", "source"))
			hasMode(t, "copy", c.want)
			hasMode(t, "lock", c.companion)
		})
	}
}

func TestSourceThatIsNoFileIsPrivate(t *testing.T) {
	scene(t, 0o666, 0)
	for i, source := range []string{"postgres://host/sales", "", os.DevNull, "."} {
		check(t, Prepare(fmt.Sprint(i), source))
		hasMode(t, fmt.Sprint(i), 0o600)
	}
}

func TestFolderThatProtectsTheSourceCounts(t *testing.T) {
	for folder, want := range map[fs.FileMode]fs.FileMode{0o700: 0o600, 0o750: 0o640, 0o711: 0o644} {
		scene(t, 0o644, 0)
		check(t, os.MkdirAll("home/data", 0o755), os.Chmod("home", folder), os.Rename("source", "home/data/source"),
			os.Symlink("home/data/source", "link"), Prepare("outside", "link"), Prepare("home/inside", "link"))
		hasMode(t, "outside", want)
		hasMode(t, "home/inside", 0o644)
	}
}

func TestOnlyAnEmptyFileIsNarrowed(t *testing.T) {
	scene(t, 0o640, 0)
	check(t, os.WriteFile("empty", nil, 0o666), os.WriteFile("private", nil, 0o600), os.WriteFile("full", []byte("x"), 0o666),
		os.Symlink("behind", "dangling"))
	for path, want := range map[string]fs.FileMode{"empty": 0o640, "private": 0o600, "full": 0o666, "dangling": 0o600} {
		check(t, Prepare(path, "source"))
		hasMode(t, path, want)
		if Exposes(path, "source") != (path == "full") {
			t.Errorf("Exposes is wrong about %s", path)
		}
	}
}

func TestOwnerAndGroup(t *testing.T) {
	needRoot(t)
	const owner, member, group = 5001, 5002, 6000
	for name, c := range map[string]struct {
		user   int
		groups []int
		want   access
	}{
		"root":                    {0, nil, access{owner, group, 0o640}},
		"member of the group":     {member, []int{group}, access{member, group, 0o640}},
		"owner outside the group": {owner, nil, access{owner, owner, 0o600}},
	} {
		scene(t, 0o640, 0o022)
		check(t, os.Chown("source", owner, group))
		as(t, c.user, c.groups, func() { check(t, Prepare("copy", "source")) })
		if got := stat(t, "copy"); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestRecipientCanReadWhatIsSharedWithItsFolder(t *testing.T) {
	needRoot(t)
	const sender, recipient, group = 5001, 5002, 6000
	for name, c := range map[string]struct {
		inbox               access
		senderIn, readersIn []int
		want                fs.FileMode
	}{
		"common group":             {access{recipient, group, 0o770}, []int{group}, []int{group}, 0o660},
		"sender outside the group": {access{sender, group, 0o770}, nil, []int{group}, 0o664},
		"write-only inbox":         {access{recipient, group, 0o730}, []int{group}, nil, 0o664},
	} {
		scene(t, 0o600, 0o077)
		check(t, os.Mkdir("inbox", 0o700), os.Chown("inbox", c.inbox.uid, c.inbox.gid), os.Chmod("inbox", c.inbox.mode))
		as(t, sender, c.senderIn, func() {
			file, err := os.Create("inbox/message")
			check(t, err)
			ShareWithFolder(file, ReadWrite)
			check(t, file.Close())
		})
		hasMode(t, "inbox/message", c.want)
		as(t, recipient, c.readersIn, func() {
			if _, err := os.ReadFile("inbox/message"); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}
