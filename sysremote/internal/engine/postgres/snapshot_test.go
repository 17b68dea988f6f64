package postgres

import "testing"

func TestSnapshotSeesIdsAcrossAnEpoch(t *testing.T) {
	s, err := parseSnapshot("4294967290:4294967300:4294967290,4294967299")
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[uint32]bool{
		4294967289: true, 4294967290: false, 4294967295: true, 3: false, 4: false, 100: false, 3000000000: true,
	} {
		if got := s.sees(s.widen(id)); got != want {
			t.Errorf("transaction %d: seen is %v, want %v", id, got, want)
		}
	}
}
