package geometry

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"
)

// blob writes ints as counts and types, and floats as coordinates.
func blob(flags byte, order binary.AppendByteOrder, items ...any) []byte {
	out := []byte{'G', 'P', 0, flags, 0, 0, 0, 0}
	for _, item := range items {
		switch item := item.(type) {
		case byte:
			out = append(out, item)
		case int:
			out = order.AppendUint32(out, uint32(item))
		case float64:
			out = order.AppendUint64(out, math.Float64bits(item))
		}
	}
	return out
}

func TestBounds(t *testing.T) {
	le, be, little, big := binary.LittleEndian, binary.BigEndian, byte(1), byte(0)
	for name, c := range map[string]struct {
		blob []byte
		want string
	}{
		"point":           {blob(1, le, little, 1, 1., 2.), "[1 1 2 2]"},
		"envelope":        {blob(2, be, 1., 2., 3., 4.), "[1 2 3 4]"},
		"line with Z":     {blob(0, be, big, 1002, 2, 1., 2., 99., -3., 4., 99.), "[-3 1 2 4]"},
		"polygon with ZM": {blob(1, le, little, 3003, 1, 2, 1., 2., 9., 9., 3., 4., 9., 9.), "[1 3 2 4]"},
		"collection":      {blob(1, le, little, 7, 2, little, 1, 1., 2., little, 2001, 5., 0., 9.), "[1 5 0 2]"},
		"arc":             {blob(1, le, little, 8, 3, -5., 0., -3., 4., 5., 0.), "[-5 5 0 5]"},
		"circle":          {blob(1, le, little, 8, 3, 0., 0., 2., 0., 0., 0.), "[0 2 -1 1]"},
		"empty by flag":   {blob(0x11, le, little, 7, 0), "empty"},
		"empty point":     {blob(1, le, little, 1, math.NaN(), math.NaN()), "empty"},
		"cut short":       {blob(1, le, little, 2, math.MaxInt32, 1., 2.), "invalid"},
		"no header":       {[]byte("POINT (1 2)"), "invalid"},
	} {
		bounds, empty, ok := BoundsOf(c.blob)
		got := fmt.Sprint(bounds)
		if !ok {
			got = "invalid"
		} else if empty {
			got = "empty"
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
