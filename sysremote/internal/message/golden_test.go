package message

import (
	"bytes"
	_ "embed"
	"math"
	"reflect"
	"testing"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// golden is goldenMessage as format version 1 sealed it. Messages wait for months, so
// it must open in every release: never write it anew.
//
//go:embed testdata/version1.msg
var golden []byte

var goldenKey = Key([]byte("0123456789abcdef0123456789abcdef"))

func goldenBlock() []Transaction {
	key := func(n int) change.Row { return change.Row{change.Int(n), {}, {}} }
	row := func(n int, name string, price float64) change.Row {
		return change.Row{change.Int(n), change.String(name), change.Float(price)}
	}
	return []Transaction{
		{Commit: offsets.Mark{Offset: 923300, Tag: 0xfedcba9876543210}, Time: 1_700_000_000_000, Changes: []change.Change{
			{Op: change.Insert, Table: 1, New: row(1000, "coffee, black", 2.5)},
			{Op: change.Insert, Table: 1, New: row(1001, "coffee, white", 2.75)},
			{Op: change.Update, Table: 1, Time: 1_699_999_999_000, Old: key(1000), New: change.Row{{}, change.NullValue(), change.Float(math.Pi)}},
			{Op: change.Delete, Flags: change.Pair, Table: 1, Old: key(1001)},
			{Op: change.Insert, Flags: change.Pair, Table: 1, New: row(1002, "coffee, white", -1)},
		}},
		{Commit: offsets.Mark{Offset: 923357, Tag: 0xfedcba9876543210}, Time: 1_700_000_000_250, Changes: []change.Change{
			{Op: change.BeginSweep, Table: 2},
			{Op: change.Restate, Table: 2, Old: change.Row{change.BlobOf("\x00\xff")}, New: change.Row{change.BlobOf("\x00\xff")}, Count: 2},
			{Op: change.EndSweep, Table: 2},
			{Op: change.Restate, Flags: change.Answer, Table: 1, Old: key(-7)},
			{Op: change.Ask, Table: 1, Old: key(8)},
			{Op: change.Define, New: change.Row{change.BlobOf(`{"tables":[]}`)}},
		}},
	}
}

var goldenHead = FrameHead{Place: 923357, Time: 1_700_000_000_250, Seen: offsets.Vector{"main": 41, "bulk": 300}}

func goldenMessage() *Message {
	block := goldenBlock()
	return &Message{
		Sender: "hq", Recipient: "shop", Channel: "main", Payload: AppendFrame(nil, goldenHead, string(encode(block, known))),
		Others: offsets.Vector{"bulk": 923380}, TimeLogged: 1_700_000_000_250, TimeSealed: 1_700_000_001_000,
		Epoch: 1_690_000_000_000, Restart: &offsets.Mark{Offset: 923100, Tag: 6},
		Report: offsets.Report{
			Resend: 1, Rereceive: 2, From: offsets.Mark{Offset: 923200, Tag: 3}, To: block[1].Commit, Part: offsets.Part{Count: 1},
			Received: offsets.Mark{Offset: 44, Tag: 5}, Confirmed: 923100, Logged: 923400, Probe: true, Waiting: true,
		},
	}
}

func withoutPayload(m Message) Message {
	m.Payload = nil
	return m
}

func TestVersion1StillOpens(t *testing.T) {
	m, err := Open(golden, &goldenKey)
	if err != nil {
		t.Fatal(err)
	}
	if want := goldenMessage(); !reflect.DeepEqual(withoutPayload(*m), withoutPayload(*want)) {
		t.Errorf("opened %+v", m)
	}
	payload := bytes.NewReader(m.Payload)
	frame, err := ReadFrame(payload, 0)
	if err != nil || !reflect.DeepEqual(frame.FrameHead, goldenHead) || payload.Len() > 0 {
		t.Fatalf("a frame from %v and %d bytes after it: %v", frame.FrameHead, payload.Len(), err)
	}
	holds(t, new(Block), frame.Block, known, false, goldenBlock())
}
