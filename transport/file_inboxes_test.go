package transport_test

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := namesIn(t, dir); !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func TestMissingRootIsOutOfReachAndNeverMade(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		must(t, os.Rename(p.root, p.root+"-away"))
		wantStepsToFail(t, p.hq, transport.Unreachable, "not there")
		hq := open(t, p.hq)
		wantKind(t, hq.Put(t.Context(), p.address, "a.msg", nil), transport.Unreachable)
		must(t, os.Rename(p.root+"-away", p.root))
		must(t, hq.Put(t.Context(), p.address, "a.msg", nil))
		wantNames(t, filepath.Join(p.root, p.address), "a.msg")
	})
}

func TestInboxWhoseLetterCaseChanged(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		shop, _ := deliver(t, p, []byte("one"))
		must(t, os.Rename(filepath.Join(p.root, "shop"), filepath.Join(p.root, "SHOP")))
		must(t, open(t, p.hq).Put(t.Context(), "shop", "b.msg", nil))
		wantNames(t, p.root, "SHOP")
		wantContent(t, shop, "shop", await(t, shop, "shop", 2)[0], []byte("one"))
	})
}

func TestFileInPlaceOfTheInbox(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		write(t, filepath.Join(p.root, "shop@links.test"), "mine")
		wantStepsToFail(t, p.hq, transport.WrongAddress, "is a file")
	})
}

func TestOnlyOurStaleFilesAreSwept(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		shop, _ := deliver(t, p, nil)
		inbox, old := filepath.Join(p.root, p.address), time.Now().Add(-72*time.Hour)
		for _, name := range []string{"dbremote-AAAAAAAAAAAAAAAA.tmp", "dbremote-notes.tmp", "report.tmp"} {
			must(t, os.Chtimes(write(t, filepath.Join(inbox, name), "x"), old, old))
		}
		write(t, filepath.Join(inbox, "dbremote-BBBBBBBBBBBBBBBB.tmp"), "on its way")
		must(t, os.Mkdir(filepath.Join(inbox, "sub.msg"), 0o755))
		await(t, shop, p.address, 3)
		wantNames(t, inbox, "a.msg", "dbremote-BBBBBBBBBBBBBBBB.tmp", "dbremote-notes.tmp", "report.tmp", "sub.msg")
	})
}

func TestFilesSetAsideAreAllKept(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		for range 2 {
			shop, item := deliver(t, p, nil)
			must(t, shop.SetAside(t.Context(), p.address, item))
		}
		names := namesIn(t, filepath.Join(p.root, p.address))
		if len(names) != 2 || !strings.HasPrefix(names[0], "a.msg.") || !strings.HasSuffix(names[0], ".aside") {
			t.Errorf("the inbox holds %q", names)
		}
	})
}

func TestItemCannotLeadOutOfItsInbox(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		shop, _ := deliver(t, p, nil)
		write(t, filepath.Join(p.root, "outside"), "x")
		for _, id := range []string{"outside", "shop/../outside", "shop/..", "./outside"} {
			must(t, shop.Delete(t.Context(), p.address, transport.Item{ID: id}))
		}
		wantNames(t, p.root, "outside", "shop")
	})
}

func TestFolderRelativeToTheLogin(t *testing.T) {
	onEach(t, []kind{sftpKind, ftpKind}, func(t *testing.T, p place) {
		p.hq.URL = strings.Replace(p.hq.URL, "/drop/", "/~/drop/", 1)
		deliver(t, p, nil)
	})
}

func TestForbiddenInbox(t *testing.T) {
	onEach(t, []kind{sftpKind, ftpKind}, func(t *testing.T, p place) {
		shop, item := deliver(t, p, nil)
		must(t, os.Mkdir(filepath.Join(p.root, "shop@links.test"), 0o700))
		wantStepsToFail(t, p.hq, transport.Refused, "permission")
		must(t, os.Chmod(filepath.Join(p.root, p.address), 0o750))
		wantKind(t, shop.Delete(t.Context(), p.address, item), transport.Refused, "permission")
	})
}

func TestFullDisk(t *testing.T) {
	kinds := []kind{{"folder", func(t *testing.T) place { return folderPlace(servers.Setting(t, "SMALL_DIR")) }}, sftpKind, ftpKind, ftpsKind}
	onEach(t, kinds, func(t *testing.T, p place) {
		if !p.is("/") {
			p = p.with(func(s *transport.Settings) { s.URL = editURL(t, s.URL, func(u *url.URL) { u.Path = "/small" }) })
		}
		hq := open(t, p.hq)
		for _, size := range []int{300_000, 8 << 20} {
			wantKind(t, hq.Put(t.Context(), p.address, "big.msg", make([]byte, size)), transport.Full)
		}
		// This fits only if the failed puts left nothing behind.
		must(t, hq.Put(t.Context(), p.address, "a.msg", make([]byte, 200_000)))
		must(t, hq.Delete(t.Context(), p.address, await(t, hq, p.address, 1)[0]))
	})
}

func TestFileThatIsBeingCopiedIsNotListed(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		shop, item := deliver(t, p, nil)
		inbox, old := filepath.Join(p.root, p.address), time.Now().Add(-72*time.Hour)
		for _, name := range []string{".b.msg.g36Tta", "~syncthing~b.msg.tmp", "b.msg.filepart", "b.msg.PART"} {
			write(t, filepath.Join(inbox, name), "x")
		}
		must(t, os.Chtimes(write(t, filepath.Join(inbox, "z.msg.part"), "x"), old, old))
		if abandoned := await(t, shop, p.address, 2)[1]; !item.Recent || abandoned.Recent {
			t.Errorf("listed %+v and %+v", item, abandoned)
		}
	})
}

func TestServersWrongClockSweepsNoUploadAway(t *testing.T) {
	onEach(t, fileKinds, func(t *testing.T, p place) {
		shop, _ := deliver(t, p, nil)
		inbox, serversNow := filepath.Join(p.root, p.address), time.Now().Add(-72*time.Hour)
		write(t, filepath.Join(inbox, "dbremote-AAAAAAAAAAAAAAAA.tmp"), "on its way")
		for _, name := range append(namesIn(t, inbox), ".") {
			must(t, os.Chtimes(filepath.Join(inbox, name), serversNow, serversNow))
		}
		if item := await(t, shop, p.address, 1)[0]; !item.Recent {
			t.Errorf("listed %+v", item)
		}
		wantNames(t, inbox, "a.msg", "dbremote-AAAAAAAAAAAAAAAA.tmp")
	})
}
