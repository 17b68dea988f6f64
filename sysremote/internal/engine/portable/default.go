package portable

import (
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
)

// A Default is a constant, or a function that is called for each row. The zero Default is none.
type Default struct {
	Made  Made        `json:"made,omitempty"`
	Kind  change.Kind `json:"kind,omitempty"`
	Bytes []byte      `json:"bytes,omitempty"`
	// Clock is set if it reads the clock in another way than any Made does.
	Clock *Clock `json:"clock,omitempty"`
}

// Made names the function of a default that is not constant. Each gives text, and times are in UTC.
type Made string

// The functions that a default may be.
const (
	Date      Made = "date"      // 2024-02-29
	Time      Made = "time"      // 04:05:06
	Timestamp Made = "timestamp" // 2024-02-29 04:05:06
	Instant   Made = "instant"   // 2024-02-29 04:05:06+00:00
	UUID      Made = "uuid"      // a random one
)

// Constant returns the default that is always v.
func Constant(v change.Value) Default {
	switch v.Kind() {
	case change.Integer:
		return Default{Kind: change.Integer, Bytes: strconv.AppendInt(nil, v.Int(), 10)}
	case change.Real:
		return Default{Kind: change.Real, Bytes: strconv.AppendFloat(nil, v.Float(), 'g', -1, 64)}
	case change.Text, change.Blob:
		return Default{Kind: v.Kind(), Bytes: []byte(v.Bytes())}
	}
	return Default{}
}

// Value returns a constant default, and false if d is not one.
func (d Default) Value() (change.Value, bool) {
	switch d.Kind {
	case change.Integer:
		n, err := strconv.ParseInt(string(d.Bytes), 10, 64)
		return change.Int(n), err == nil
	case change.Real:
		f, err := strconv.ParseFloat(string(d.Bytes), 64)
		return change.Float(f), err == nil
	case change.Text:
		return change.String(string(d.Bytes)), true
	case change.Blob:
		return change.Bytes(d.Bytes), true
	}
	return change.Value{}, false
}
