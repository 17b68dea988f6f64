package protocol

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var (
	testTable   = &catalog.Table{ID: 1, Columns: []catalog.Column{{ID: 1}, {ID: 2}}, Key: []int{0}}
	testColumns = []Column{{ID: 1, Key: true}, {ID: 2}}
)

func beginStep() *Step {
	step := NewBegin(7, testTable.ID)
	step.Columns = testColumns
	return step
}

func everyColumn(int) bool { return true }

func TestFormsJoinSpellingsAndKeepValuesApart(t *testing.T) {
	text, number := change.String, change.Float
	// Each list holds the spellings of one value, and each form has different values.
	for form, values := range map[engine.Form][][]change.Value{
		engine.AsGiven: {{change.Int(1)}, {number(1)}, {text("1")}, {change.BlobOf("1")}, {change.NullValue()}},
		engine.AsNumber: {
			{change.Int(500), number(500), text("500.00"), text("+5e2")}, {number(1.5), text("1.50")}, {number(-1.5)}, {change.Int(0), text("-0.0")},
			{text("1.00000000000000000001")}, {change.Int(1)}, {number(1e20), text("1.0e+20")}, {number(math.Inf(1)), text("Infinity")},
			{text("nan"), text("NaN")}, {text("")}, {text(".")}, {text("0x1p0")}, {change.NullValue()},
		},
		engine.AsSingle:  {{number(0.1), text("0.100000001")}, {number(0.2)}, {text("-Zero"), change.Int(0)}},
		engine.AsBoolean: {{change.Int(1), text("TRUE"), text("t"), number(1)}, {change.Int(0), text("f")}},
		engine.AsPadded:  {{text("a"), text("a  ")}, {text(" a")}, {change.Int(5), text("5 ")}},
		engine.AsBlob:    {{text("a"), change.BlobOf("a")}, {text("b")}},
		engine.AsTime: {
			{text("2024-02-29 04:05:00+00:00"), text("2024-02-29T04:05Z"), text("2024-02-29T9:35:00.000 +0530"), text("2024-02-28 23:05-05")},
			{text("2024-02-29 04:05:00.1")}, {text("2024-02-29"), text("2024-02-29 00:00:00")}, {text("2024-02-29 BC")},
			{text("4:05"), text("04:05:00")}, {text("infinity"), text("Infinity")},
		},
		engine.AsJSON: {{text(`{"b":1e2,  "a":["\u00e9"]}`), text(`{"a": ["é"], "b": 100}`)}, {text(`{"a": ["é"], "b": "100"}`)}, {text("1.50"), number(1.5)}},
	} {
		seen := map[change.Value]change.Value{}
		for _, spellings := range values {
			want := canonical(form, spellings[0])
			if other, taken := seen[want]; taken {
				t.Errorf("form %d takes %v for %v", form, spellings[0], other)
			}
			seen[want] = spellings[0]
			for _, v := range spellings {
				if canonical(form, v) != want {
					t.Errorf("form %d tells %v from %v", form, v, spellings[0])
				}
			}
		}
	}
}

func TestKeyListLeavesWhatDoesNotFitToLaterScans(t *testing.T) {
	const rows = 5000
	hasher, padding := NewRowHasher(beginStep(), testTable, everyColumn), strings.Repeat("x", 5000)
	row := func(i int) change.Row {
		return change.Row{change.String(padding + change.Int(i).String()), change.Int(i)}
	}
	listed, scans := map[change.Value]int{}, 0
	for ranges, left := beginStep().Ranges, true; left; scans++ {
		list := NewKeyList(ranges, []uint64{hasher.KeyHash(row(0))})
		for i := range rows {
			if list.Add(hasher, row(i)); list.size > maxKeyListBytes {
				t.Fatalf("it holds %d bytes", list.size)
			}
		}
		err := list.EachBatch(func(batch []RowState) error {
			step := beginStep().Next(Check)
			for _, c := range batch {
				listed[c.Row[0]]++
			}
			step.Rows = batch
			_, err := Decode(string(step.Encode()))
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		ranges, left = list.Remaining()
	}
	for i := range rows {
		if got := listed[row(i)[0]]; got != min(i, 1) {
			t.Fatalf("row %d is listed %d times", i, got)
		}
	}
	if scans != 2 {
		t.Errorf("it took %d scans, want 2", scans)
	}
}

// TestNarrowingTakesFewSteps follows one differing range, in tables far larger than a test could fill.
func TestNarrowingTakesFewSteps(t *testing.T) {
	for rows, want := range map[int64]int{1: 1, 1e6: 1, 1e7: 2, 1e8: 2, 1e10: 3} {
		asked, steps := beginStep(), 0
		for ; asked.Kind != Seek; steps++ {
			sums := NewRangeSums(asked.Ranges, asked.Bits)
			if sums.Rows, sums.keyBytes = rows, 17*rows; asked.Kind == Begin {
				sums.Coarsen()
			}
			answer := asked.Next(Sums)
			answer.Hashes = slices.Clone(sums.Sums)
			answer.Hashes[len(answer.Hashes)-1]++
			if asked = sums.Narrow(answer, rows)[0]; !asked.Ranges.Contains(math.MaxUint64) || asked.Ranges.Contains(0) && rows > 1 {
				t.Fatalf("%d rows: narrowed to %+v", rows, asked.Ranges)
			}
		}
		if steps != want {
			t.Errorf("%d rows take %d steps, want %d", rows, steps, want)
		}
	}
}

func reportStep() *Step {
	step := beginStep().Next(Report)
	step.Rows = []RowState{{Row: change.Row{change.Int(1), {}}, Checksum: math.MaxUint64}}
	step.Differing = []RowState{{Row: change.Row{change.NullValue(), change.String("whole")}}}
	step.Equal, step.Tries, step.AnswersRepair, step.Last, step.Reason = 3, 2, true, true, "why"
	return step
}

func TestDecodeRefusesInvalidSteps(t *testing.T) {
	sums := func(s *Step) { *s = *beginStep(); s.Kind, s.Last, s.Hashes = Sums, true, make([]uint64, 1<<maxBits) }
	for name, spoil := range map[string]func(*Step){
		"no kind":             func(s *Step) { s.Kind = 0 },
		"no form":             func(s *Step) { s.Columns = []Column{{ID: 1, Key: true, Form: 200}, {ID: 2}} },
		"a row without a key": func(s *Step) { s.Rows[0].Row[0] = change.Value{} },
		"half a keyless row":  func(s *Step) { s.Differing[0].Row[1] = change.Value{} },
		"too many rows":       func(s *Step) { s.Rows = slices.Repeat(s.Rows, MaxStepRows+1) },
		"too few sums":        func(s *Step) { sums(s); s.Hashes = s.Hashes[1:] },
		"too fine":            func(s *Step) { sums(s); s.Ranges.Depth = maxDepth },
		"no such range":       func(s *Step) { sums(s); s.Ranges.Parts = []uint64{1} },
		"too many sums": func(s *Step) {
			*s = *beginStep()
			s.Ranges.Depth = 20
			for i := range uint64(1000) {
				s.Ranges.Parts = append(s.Ranges.Parts, i+1)
			}
		},
	} {
		step := reportStep()
		spoil(step)
		if _, err := Decode(string(step.Encode())); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	whole := string(reportStep().Encode())
	if got, err := Decode(whole); err != nil || !reflect.DeepEqual(got, reportStep()) {
		t.Errorf("a sound step gives %+v, %v", got, err)
	}
	for n := range len(whole) {
		if _, err := Decode(whole[:n]); err == nil {
			t.Errorf("its first %d bytes are taken", n)
		}
	}
}

// FuzzStep does with any step that is decoded all that a site would.
func FuzzStep(f *testing.F) {
	sums := beginStep()
	sums.Kind, sums.Last, sums.Bits, sums.Hashes = Sums, true, 1, []uint64{1, 2}
	for _, step := range []*Step{beginStep(), reportStep(), sums} {
		f.Add(string(step.Encode()))
	}
	f.Fuzz(func(t *testing.T, data string) {
		step, err := Decode(data)
		if err != nil {
			return
		}
		if again, err := Decode(string(step.Encode())); err != nil || !reflect.DeepEqual(again, step) {
			t.Fatalf("%+v comes back as %+v, %v", step, again, err)
		}
		hasher := NewRowHasher(step, testTable, everyColumn)
		if hasher == nil {
			return
		}
		for _, c := range slices.Concat(step.Rows, step.Differing) {
			hasher.KeyHash(testTable.Identity(hasher.Unpack(c.Row)))
		}
		if step.Kind != Sums {
			return
		}
		sums := NewRangeSums(step.Ranges, step.Bits)
		sums.Add(hasher, change.Row{change.Int(1), change.String(data)})
		for _, next := range sums.Narrow(step, 1e6) {
			if _, err := Decode(string(next.Encode())); err != nil {
				t.Fatalf("%+v leads to %+v", step, next)
			}
		}
	})
}
