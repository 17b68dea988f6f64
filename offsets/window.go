package offsets

// A Mode is how closely the channels of a multiple consistency group keep together.
type Mode string

const (
	// Unbridled lets a channel apply what every channel has received, so all can always reach one common point.
	Unbridled Mode = "UNBRIDLED"
	// InStep also keeps it within a span of commit time of the slowest.
	InStep Mode = "IN STEP"
	// Atomic applies all parts of a transaction in one database transaction.
	Atomic Mode = "ATOMIC"
)

// A Member is how far one active channel of a group has come.
type Member struct {
	// Received is the commit up to which it has everything, applied or stored.
	Received Offset
	// AppliedTime is the time of its last applied commit, in Unix milliseconds.
	AppliedTime int64
	// Next is its oldest commit that waits to be applied, or 0.
	Next Offset
}

// A Window says how far one channel of a group may get ahead of the others.
type Window struct {
	Mode Mode
	// Step is the span of commit time that [InStep] allows, in milliseconds.
	Step int64
}

// A Wait is why a transaction may not be applied yet.
type Wait int

const (
	// NoWait means that it may.
	NoWait Wait = iota
	// WaitToReceive means that a member lacks messages.
	WaitToReceive
	// WaitToApply means that a member has older transactions to apply first.
	WaitToApply
)

// Admit says whether a channel may apply its next transaction, given the commit's offset and time. If it
// must wait, it also returns the member that is furthest behind. The group's oldest
// transaction never waits to apply, so members cannot block each other. Under
// [Atomic], the caller applies together all members whose Next is this commit.
func (w Window) Admit(commit Offset, time int64, members []Member) (wait Wait, member int) {
	for i, m := range members {
		if m.Received < commit && (wait == NoWait || m.Received < members[member].Received) {
			wait, member = WaitToReceive, i
		}
	}
	if wait != NoWait || w.Mode == Unbridled {
		return wait, member
	}
	for i, m := range members {
		behind := m.Next != 0 && m.Next < commit && (w.Mode == Atomic || time > m.AppliedTime+w.Step)
		if behind && (wait == NoWait || m.Next < members[member].Next) {
			wait, member = WaitToApply, i
		}
	}
	return wait, member
}
