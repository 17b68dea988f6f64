package store

import (
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var givenTable = engine.ControlTable{
	Name: "sysremotegiven", Key: []string{"user_name", "channel", "link"},
	Columns: []engine.ControlColumn{
		text("user_name"), text("channel"), text("link"), integer("epoch"), integer("resend_count"), integer("log_offset"), integer("tag"),
		integer("resume_part"), integer("resume_count"), integer("resume_size"), text("answer"), text("edition"), text("time_given"),
	},
}

// Given is what a link other than the usual one has had of a stream.
type Given struct {
	Stream
	Link string
	// The link has the log up to Mark, and the parts before Resume. That holds until Epoch or ResendCount change.
	Epoch, ResendCount int64
	Mark               offsets.Mark
	Resume             offsets.Part
	// Answer stands for the last confirmation and request, and Edition for the last report.
	Answer, Edition string
	// Time is zero if the link has had nothing.
	Time time.Time
}

// Sticks stores what each such link was given.
type Sticks struct{ conn }

// Get returns what a link has had of a stream.
func (s Sticks) Get(stream Stream, link string) (Given, error) {
	r, err := s.one("SELECT * FROM sysremotegiven WHERE user_name = ? AND channel = ? AND link = ?", stream.args(change.String(link))...)
	if r == nil {
		return Given{Stream: stream, Link: link}, err
	}
	return Given{
		Stream: stream, Link: link, Epoch: r[3].Int(), ResendCount: r[4].Int(),
		Mark:   offsets.Mark{Offset: offsets.Offset(r[5].Int()), Tag: offsets.Tag(r[6].Int())},
		Resume: offsets.Part{Number: r[7].Int(), Count: r[8].Int(), Size: r[9].Int()},
		Answer: r[10].Bytes(), Edition: r[11].Bytes(), Time: readTime(r[12]),
	}, err
}

// Set stores g. It forgets the links that were not used for a month, and have nothing beyond a commit that is settled.
func (s Sticks) Set(g Given, settled offsets.Offset) error {
	err := s.exec("DELETE FROM sysremotegiven WHERE user_name = ? AND channel = ? AND log_offset <= ? AND time_given < ?",
		g.args(change.Int(settled), timeValue(g.Time.AddDate(0, -1, 0)))...)
	if err != nil {
		return err
	}
	return s.put(givenTable, g.args(change.String(g.Link), change.Int(g.Epoch), change.Int(g.ResendCount),
		change.Int(g.Mark.Offset), change.Int(int64(g.Mark.Tag)), change.Int(g.Resume.Number), change.Int(g.Resume.Count),
		change.Int(g.Resume.Size), change.String(g.Answer), change.String(g.Edition), timeValue(g.Time)))
}

// AnswerAgain has each link given the stream's confirmation once more, since the peer has asked for it.
func (s Sticks) AnswerAgain(stream Stream) error {
	return s.exec("UPDATE sysremotegiven SET answer = '' WHERE user_name = ? AND channel = ?", stream.args()...)
}
