package site

import (
	"fmt"
	"log/slog"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/store"
)

// A Logger writes sentences for the person who runs the agent.
type Logger struct{ *slog.Logger }

// Infof says what is being done.
func (l Logger) Infof(format string, args ...any) { l.Info(fmt.Sprintf(format, args...)) }

// InfoAt is Infof for a place in a stream, which it also gives as attributes.
func (l Logger) InfoAt(stream store.Stream, offset offsets.Offset, format string, args ...any) {
	l.Info(fmt.Sprintf(format, args...), "peer", stream.Peer, "channel", stream.Channel, "offset", int64(offset))
}

// Warnf says what a person should know.
func (l Logger) Warnf(format string, args ...any) { l.Warn(fmt.Sprintf(format, args...)) }

// WarnAll makes a warning of each sentence.
func (l Logger) WarnAll(sentences []string) {
	for _, sentence := range sentences {
		l.Warn(sentence)
	}
}
