package isa

// A Sanitizer hears of a kernel's own mistakes. They do not stop the dispatch.
type Sanitizer interface {
	// Report is called once for each [Mistake] of a dispatch, from any goroutine.
	Report(Finding)
}

// The names of a kernel's mistakes.
const (
	OutOfBounds   = "out-of-bounds" // an access beside a buffer, or to a freed one
	LDSRace       = "lds-race"      // two waves use the same LDS bytes, one writing, with no barrier between
	Uninitialized = "uninitialized" // a result, address or branch depends on memory that nothing wrote
	MissingWait   = "missing-wait"  // what a memory instruction delivers is used before the wait for it
)

// NoLane is the lane of what a wave does as a whole.
const NoLane = -1

// A Mistake is what all the findings of one cause have in common.
type Mistake struct {
	Name  string // one of the constants above
	Cause uint64 // the address of the instruction that stands for it
}

// A Finding is the first time that a wave makes a mistake.
type Finding struct {
	Mistake
	Location
	Lane   int    // within the wave, or NoLane
	Detail string // what went wrong, as a clause that names neither place

	// Other is the second instruction that has a part in it, if its PC is not 0.
	// OtherRole says which part, in words that its place can follow: "loaded by".
	Other     Location
	OtherRole string
	// Addr is the address in global memory that it concerns, or 0.
	Addr uint64
}

// isNew reports whether the dispatch has yet to report a mistake. It spares a
// check the cost of describing one again.
func (w *wave) isNew(m Mistake) bool {
	_, seen := w.reported.Load(m)
	return !seen
}

// found reports a finding at the running instruction, unless its mistake is known.
func (w *wave) found(f Finding) {
	f.Location = w.location()
	w.deliver(f)
}

func (l *launch) deliver(f Finding) {
	_, seen := l.reported.LoadOrStore(f.Mistake, true)
	if !seen {
		l.Sanitizer.Report(f)
	}
}
