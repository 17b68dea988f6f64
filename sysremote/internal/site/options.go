package site

import (
	"cmp"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
)

// Options say how a site is opened. The zero value is fine.
type Options struct {
	// ReadOnly makes every method that would write fail.
	ReadOnly bool
	// BusyTimeout is how long to wait for a locked database. Zero means 10 seconds.
	BusyTimeout time.Duration
	// MaxUnpacked is the most memory, in bytes, that one block of a peer's changes may take when it is unpacked.
	// A larger one stops that peer until the limit is raised. Zero means 256 MiB, or 16 times
	// the block's size in the messages if that is more. Only a huge value comes near it.
	MaxUnpacked int64
	// Logger gets what a person should know at level Warn, and what is done at Info.
	Logger *slog.Logger
	// Progress is called often during long work. It must not call the Site.
	Progress func(Progress)
	// HasLink tells whether a link of that name is configured, so that a statement can be refused. Nil accepts any.
	HasLink func(name string) bool
	// Version is the program's, which a remote reports. Empty means that of this module in the program's build.
	Version string
	// Arguments are the flags with which the dbremote command reaches this site. The remedies that a remote reports,
	// and those that go to a hook, end with them, so they must hold no secret.
	Arguments []string
	// Clock replaces the system's.
	Clock Clock
}

// Progress is how far a task has come. Total is 0 if it is not known.
type Progress struct {
	Task        string
	Done, Total int64
}

// A Clock tells the time, and waits.
type Clock interface {
	Now() time.Time
	Sleep(time.Duration)
}

type systemClock struct{}

func (systemClock) Now() time.Time        { return time.Now() }
func (systemClock) Sleep(d time.Duration) { time.Sleep(d) }

func (o Options) withDefaults() Options {
	o.BusyTimeout = cmp.Or(o.BusyTimeout, 10*time.Second)
	o.Version = cmp.Or(o.Version, moduleVersion())
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Progress == nil {
		o.Progress = func(Progress) {}
	}
	if o.Clock == nil {
		o.Clock = systemClock{}
	}
	return o
}

var moduleVersion = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if module.Path == "example.org/dbremote" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})

// The bounds of a message's size in bytes, and its default. The log is cut into blocks that suit that size.
const (
	MinMessage     = catalog.MinMessage
	DefaultMessage = 1 << 20
	MaxMessage     = 16 << 20
)

// MessageLimit brings a size within those bounds. Zero means the default.
func MessageLimit(limit int) int {
	return min(max(cmp.Or(limit, DefaultMessage), MinMessage), MaxMessage)
}
