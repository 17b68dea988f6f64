package offsets_test

import (
	"testing"

	"example.org/dbremote/offsets"
)

func TestOnlyACommitOfALostLogIsForgotten(t *testing.T) {
	for name, c := range map[string]struct{ unconfirmed, asOf, want offsets.Offset }{
		"the log has passed it without it":     {0, 30, 10},
		"the log has an earlier one instead":   {15, 30, 15},
		"the log has it":                       {20, 30, 20},
		"the message is older than the commit": {15, 19, 20},
	} {
		s := offsets.State{LogReceived: offsets.Mark{Offset: 10}, PeerLogged: 20, ReleaseAfter: 20}
		if s.ForgetLost(c.unconfirmed, c.asOf); s.PeerLogged != c.want || s.ReleaseAfter != c.want {
			t.Errorf("%s: the stream waits for %d and %d, want %d", name, s.PeerLogged, s.ReleaseAfter, c.want)
		}
	}
}
