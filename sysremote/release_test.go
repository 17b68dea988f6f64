package sysremote_test

import (
	"encoding/hex"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/sysremote/internal/message"
)

// resealed returns the messages that wait for a site, as edit leaves them.
func (s *site) resealed(peer string, edit func(*message.Message)) (messages []*sysremote.Message) {
	key, err := hex.DecodeString(s.query("SELECT hex(secret) FROM sysremotekey WHERE user_name = '" + peer + "'"))
	s.net.must(err)
	for _, sealed := range s.take() {
		m, err := message.Open(sealed.Data, (*message.Key)(key))
		s.net.must(err)
		edit(m)
		messages = append(messages, &sysremote.Message{Data: m.Seal((*message.Key)(key))})
	}
	return messages
}

func TestThePeersLatestMessageSaysWhichReleaseItRuns(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	const upgraded = "(SELECT coalesce(catalog ->> '$.peers[0].upgraded', 0) FROM sysremotesite)"
	for _, way := range [][2]*site{{hq, shop}, {shop, hq}} {
		from, to := way[0], way[1]
		says := func(upgraded bool) []*sysremote.Message {
			n.Sleep(time.Minute)
			n.must(from.Confirm(n.Context(), to.name))
			from.send()
			return to.resealed(from.name, func(m *message.Message) { m.Upgraded = upgraded })
		}
		to.has(upgraded, "1")
		before, restored, again := says(true), says(false), says(true)
		to.apply(restored...)
		to.apply(before...)
		to.has(upgraded, "0")
		to.apply(again...)
		to.apply(restored...)
		to.has(upgraded, "1")
		n.settle()
	}
}
