package trace

// A Difference is a place where two traces diverge.
type Difference struct {
	// A and B are indexes of the two traces' records. One of them is -1 if
	// only the other trace has the call.
	A, B int
	// Outcome is set if the driver answered differently, or if a call that only
	// one trace has went wrong. Otherwise the programs asked for different things.
	Outcome bool
	// Reason says what differs, in words.
	Reason string
}

// Diff lines up two traces of the same job, process by process, and returns their
// differences in order. If a few calls were added, dropped or changed, only those
// are reported. The time that Diff takes is proportional to the length of the
// traces.
//
// Addresses, handles, descriptors and ids are compared by what they stand for.
// Whatever depends on timing is ignored: waits that report no error or exception,
// SET_EVENT, RESET_EVENT, clock readings, calls that had to be restarted, the number
// of identical staging buffers, and the order of releases that follow each other.
// Facts about the machine are ignored too, such as the driver's minor version, the
// apertures and the free memory. Lost records are skipped.
func Diff(a, b *Trace) []Difference {
	as, bs := stepsOf(a), stepsOf(b)
	if len(as) < len(bs) {
		as = spread(as, bs)
	} else {
		bs = spread(bs, as)
	}
	var found []Difference
	for i := range as {
		found = append(found, compareProcesses(as[i], bs[i])...)
	}
	return found
}

// spread pads the shorter of two lists of processes with empty ones, so that
// each of its own, in order, stands against the one that is most like it.
func spread(few, many [][]*step) [][]*step {
	const mostSkipped = 16 // in a row, which keeps the time linear
	padded := make([][]*step, len(many))
	next := 0
	for i, steps := range few {
		spare := min(len(many)-next-(len(few)-i), mostSkipped)
		next += mostLike(steps, many[next:next+spare+1])
		padded[next] = steps
		next++
	}
	return padded
}

// mostLike returns the index of the first candidate that has the fewest calls
// more or less than a process, in whatever order.
func mostLike(steps []*step, candidates [][]*step) (index int) {
	if len(candidates) == 1 {
		return 0
	}
	var m matcher
	own := make(map[symbol]int)
	for _, s := range steps {
		own[m.symbol(s)]++
	}
	least := 0
	for i, candidate := range candidates {
		unshared := len(steps) + len(candidate)
		seen := make(map[symbol]int)
		for _, x := range m.symbols(candidate) {
			seen[x]++
			if seen[x] <= own[x] {
				unshared -= 2
			}
		}
		if i == 0 || unshared < least {
			index, least = i, unshared
		}
	}
	return index
}
