// Package conf gathers what belongs to one machine into one typed value. Flags
// beat DBREMOTE_* variables, which beat the configuration file.
package conf

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"
)

// A Config holds a machine's settings. A zero field was not set, and leaves the
// choice to the agent.
type Config struct {
	// Database is a path or a URL. A connection string has been resolved.
	Database string
	// Link is a URL that takes the place of the default link's.
	Link string
	// Links are the file's links.
	Links []Link
	// Hooks are the file's hooks.
	Hooks Hooks
	// MaxMessage is the most bytes that a message may take on a link.
	MaxMessage int
	// MaxUnpacked is the most memory that one block of a peer's changes may take when it is unpacked.
	MaxUnpacked int64
	// ReceivePolls is how many polls a gap may last before a resend is requested.
	ReceivePolls int
	// Workers is how many peers on one link are sent to at once.
	Workers int
	// ReceiveDelay and SendDelay lie between the polls of a continuous agent.
	ReceiveDelay, SendDelay time.Duration
	// ProbeAfter is the longest silence towards a peer that owes a confirmation.
	ProbeAfter time.Duration
	// BusyTimeout is how long to wait for a locked database.
	BusyTimeout time.Duration
	// LogFile is where the log is appended.
	LogFile string
	// LogFormat is how its lines are written.
	LogFormat LogFormat
	// Verbose asks for a line about each message.
	Verbose bool
}

// A LogFormat is how the log is written.
type LogFormat string

// The formats are sentences, which is the default, and those of log/slog's two handlers.
const (
	LogPlain LogFormat = "plain"
	LogText  LogFormat = "text"
	LogJSON  LogFormat = "json"
)

// Sources say where settings come from.
type Sources struct {
	// File is the configuration file. If empty, DBREMOTE_CONFIG names it, or there is none.
	File string
	// Getenv reads a variable. If nil, it is [os.Getenv].
	Getenv func(name string) string
	// Flags are the values given on a command line, by their keys in the file.
	Flags map[string]string
}

// An Error is a setting that is wrong or cannot be read.
type Error struct {
	// Source is the file, variable or flag to mend.
	Source string
	Err    error
}

func (e *Error) Error() string { return e.Source + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Load reads all sources. Every error is an [*Error]. It reads no secret: see [Link.Password].
func Load(from Sources) (*Config, error) {
	getenv := from.Getenv
	if getenv == nil {
		getenv = os.Getenv
	}
	c := new(Config)
	if file := cmp.Or(from.File, getenv("DBREMOTE_CONFIG")); file != "" {
		if err := c.readFile(file, getenv); err != nil {
			return nil, err
		}
	}
	for _, s := range c.settings("") {
		variable := "DBREMOTE_" + strings.ToUpper(s.key)
		source, text := variable, getenv(variable)
		if given, ok := from.Flags[s.key]; ok {
			source, text = s.flag, given
		} else if text == "" {
			continue
		}
		if err := s.set(text); err != nil {
			return nil, &Error{source, err}
		}
	}
	if text := getenv("SQLCONNECT"); c.Database == "" && text != "" {
		if err := database(&c.Database, "")(text); err != nil {
			return nil, &Error{"SQLCONNECT", err}
		}
	}
	return c, nil
}

// A setting is one key of the configuration, its flag, and the function that parses its value.
type setting struct {
	key, flag string
	set       setter
}

// settings lists the keys outside links. Relative paths start at base.
func (c *Config) settings(base string) []setting {
	return []setting{
		{"database", "-c", database(&c.Database, base)},
		{"link", "--link", linkURL(&c.Link, base)},
		{"max_message", "-l", messageSize(&c.MaxMessage)},
		{"max_unpacked", "max_unpacked", size(&c.MaxUnpacked)},
		{"receive_polls", "-rp", wholeNumber(&c.ReceivePolls, 1)},
		{"workers", "-w", wholeNumber(&c.Workers, 0)},
		// A bare number of minutes is SQL Remote's way.
		{"receive_delay", "-rd", duration(&c.ReceiveDelay, time.Minute)},
		{"send_delay", "-sd", duration(&c.SendDelay, time.Minute)},
		{"probe_after", "--probe-after", duration(&c.ProbeAfter, 0)},
		{"busy_timeout", "--busy-timeout", duration(&c.BusyTimeout, time.Second)},
		{"log_file", "-o", filePath(&c.LogFile, base)},
		{"log_format", "--log-format", logFormat(&c.LogFormat)},
		{"verbose", "-v", boolean(&c.Verbose)},
	}
}

func errorf(source, format string, args ...any) error {
	return &Error{source, fmt.Errorf(format, args...)}
}
