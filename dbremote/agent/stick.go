package agent

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/transport"
)

// A stick is the default link under [Options.Stick]. Several sticks are mounted at one path in turn, so
// a folder is known by a small file, which the site leaves in it with its first message.
type stick struct {
	agent    *Agent
	topology sysremote.Topology

	mu sync.Mutex
	id string
}

// stickOf returns nil unless the default link is a stick.
func (a *Agent) stickOf(topology sysremote.Topology) *stick {
	if !a.options.Stick {
		return nil
	}
	s := &stick{agent: a, topology: topology, id: a.stickPlace()}
	if label, isFolder := s.labelFile(); isFolder {
		if info, err := os.Lstat(label); err == nil && info.Mode().IsRegular() && info.Size() > 0 && info.Size() < 100 {
			if text, err := os.ReadFile(label); err == nil {
				s.id = digest(string(text))
			}
		}
	}
	return s
}

func (a *Agent) stickURL() string {
	if i := a.linkIndex(""); i >= 0 {
		return a.options.Links[i].Settings.URL
	}
	return ""
}

// stickPlace stands for where the stick is.
func (a *Agent) stickPlace() string {
	place := transport.Redact(a.stickURL())
	if folder, isFolder := transport.Folder(place); isFolder {
		if whole, err := filepath.Abs(folder); err == nil {
			place = whole
		}
	}
	return digest(place)
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func (s *stick) labelFile() (path string, isFolder bool) {
	folder, isFolder := transport.Folder(s.agent.stickURL())
	return filepath.Join(folder, ".dbremote-"+s.topology.Name), isFolder
}

// label gives a folder its file, unless it has one. If that cannot be written, the folder goes on being known by its path.
func (s *stick) label() {
	path, isFolder := s.labelFile()
	if !isFolder {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return
	}
	text := strings.ToLower(rand.Text()) + "\n"
	if _, err = file.WriteString(text); errors.Join(err, file.Close()) != nil {
		_ = os.Remove(path) // The messages will fail too, and say why.
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.id = digest(text)
}

// ID implements [sysremote.Stick].
func (s *stick) ID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

// Carries implements [sysremote.Stick].
func (s *stick) Carries(peer sysremote.Peer) bool { return s.agent.linkNameFor(s.topology, peer) == "" }

// hasUnread reports whether a folder still has an earlier message of this site's for a sending's peer and channel.
func (w *linkWorker) hasUnread(ctx context.Context, link transport.Link, sending *sysremote.Sending) bool {
	if _, isFolder := transport.Folder(w.link.Settings.URL); !isFolder {
		return false
	}
	items, _ := link.List(ctx, w.addressOf(sending.Peer)) // What cannot be listed gets its probe.
	return slices.ContainsFunc(items, func(item transport.Item) bool {
		return messageName().MatchString(item.Name) && strings.HasPrefix(item.Name, w.site+"."+sending.Channel+".")
	})
}
