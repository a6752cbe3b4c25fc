package unzstd

import "errors"

// A sequence is some literals, and then a match: a copy of earlier output. Each of
// its three numbers has a code, whose symbols stand for ranges of values.
type code struct {
	maxAccuracy uint8
	least       uint32  // the start of the first symbol's range
	extraBits   []uint8 // for each symbol, to choose within its range
	predefined  distribution
}

// These are from section 3.1.1.3.2 of the RFC.
var (
	literalLengthCode = code{
		maxAccuracy: 9,
		extraBits:   []uint8{16: 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
		predefined: distribution{6, []int16{
			4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, rare, rare, rare, rare,
		}},
	}
	matchLengthCode = code{
		maxAccuracy: 9,
		least:       3,
		extraBits:   []uint8{32: 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
		predefined: distribution{6, []int16{
			1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
			1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, rare, rare, rare, rare, rare, rare, rare,
		}},
	}
	offsetCode = code{
		maxAccuracy: 8,
		least:       1,
		extraBits:   []uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30},
		predefined: distribution{5, []int16{
			1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, rare, rare, rare, rare, rare,
		}},
	}
)

// A sequenceTable decodes one of the three numbers.
type sequenceTable struct {
	accuracy uint8
	states   []sequenceState // none before a frame's first table
}

// A sequenceState is an [fseState] with its symbol's range in place of the symbol.
type sequenceState struct {
	least     uint32
	extraBits uint8
	bits      uint8
	next      uint16
}

var errSequences = errors.New("a zstd block has bad sequences")

// readSequenceHeader reads a block's tables, and returns its number of sequences.
func (d *decoder) readSequenceHeader(in *input) (count int, err error) {
	count = int(in.number(1))
	switch {
	case count == 255:
		count = int(in.number(2)) + 0x7f00
	case count >= 128:
		count = (count-128)<<8 + int(in.number(1))
	}
	if count == 0 {
		return 0, in.err
	}
	modes := in.number(1)
	if err := d.literalLengths.read(in, &literalLengthCode, modes>>6); err != nil {
		return 0, err
	}
	if err := d.offsets.read(in, &offsetCode, modes>>4&3); err != nil {
		return 0, err
	}
	return count, d.matchLengths.read(in, &matchLengthCode, modes>>2&3)
}

func (t *sequenceTable) read(in *input, c *code, mode uint64) error {
	const predefined, oneSymbol, described = 0, 1, 2 // the fourth mode keeps the table
	switch mode {
	case predefined:
		t.set(c, c.predefined.accuracy, c.predefined.states())
	case oneSymbol:
		symbol := uint8(in.number(1))
		if int(symbol) >= len(c.extraBits) {
			return errSequences
		}
		t.set(c, 0, []fseState{{symbol: symbol}})
	case described:
		shares, err := readDistribution(in, c.maxAccuracy, len(c.extraBits))
		if err != nil {
			return err
		}
		t.set(c, shares.accuracy, shares.states())
	}
	if len(t.states) == 0 {
		return errSequences
	}
	return in.err
}

func (t *sequenceTable) set(c *code, accuracy uint8, states []fseState) {
	least := [64]uint32{c.least}
	for symbol, extraBits := range c.extraBits {
		least[symbol+1] = least[symbol] + 1<<extraBits
	}
	t.accuracy, t.states = accuracy, t.states[:0]
	for _, s := range states {
		t.states = append(t.states, sequenceState{least: least[s.symbol], extraBits: c.extraBits[s.symbol], bits: s.bits, next: s.next})
	}
}

// runSequences writes a block's sequences out, and returns the literals left over.
func (d *decoder) runSequences(data []byte, count int, literals []byte) ([]byte, error) {
	stream, err := newBitstream(data)
	if err != nil {
		return nil, err
	}
	w := stream.advance(window{})
	literalState := &d.literalLengths.states[w.read(d.literalLengths.accuracy)]
	offsetState := &d.offsets.states[w.read(d.offsets.accuracy)]
	matchState := &d.matchLengths.states[w.read(d.matchLengths.accuracy)]
	out, at := d.out[:cap(d.out)], len(d.out)
	for ; count > 0; count-- {
		w = stream.advance(w)
		offset := int(offsetState.least) + w.read(offsetState.extraBits)
		matchLength := int(matchState.least) + w.read(matchState.extraBits)
		w = stream.advance(w)
		literalLength := int(literalState.least) + w.read(literalState.extraBits)
		if count > 1 {
			literalState = &d.literalLengths.states[int(literalState.next)+w.read(literalState.bits)]
			matchState = &d.matchLengths.states[int(matchState.next)+w.read(matchState.bits)]
			offsetState = &d.offsets.states[int(offsetState.next)+w.read(offsetState.bits)]
		}
		distance := d.distance(offset, literalLength)
		matchAt := at + literalLength
		switch {
		case literalLength > len(literals) || distance < 1 || distance > matchAt:
			return nil, errSequences
		case matchAt+matchLength > len(out):
			return nil, errTooLong
		}
		copyAtLeast(out[at:], literals, literalLength)
		literals, at = literals[literalLength:], matchAt+matchLength
		if distance >= matchLength {
			copyAtLeast(out[matchAt:], out[matchAt-distance:], matchLength)
		} else {
			repeat(out[matchAt-distance:at], distance)
		}
	}
	d.out = out[:at]
	if stream.left != w.used {
		return nil, errBitstream
	}
	return literals, nil
}

// copyAtLeast may copy more than count bytes, to spare a short copy a call.
func copyAtLeast(dst, src []byte, count int) {
	const short = 16
	if count > short || len(dst) < short || len(src) < short {
		copy(dst, src[:count])
		return
	}
	chunk := [short]byte(src)
	*(*[short]byte)(dst) = chunk
}

// distance returns how far back a match starts. The three smallest offsets stand
// for recent ones.
func (d *decoder) distance(offset, literalLength int) int {
	recent := &d.recentOffsets
	distance := offset - len(recent)
	if distance <= 0 {
		age := offset - 1
		if literalLength == 0 {
			age++
		}
		switch age {
		case 0:
			return recent[0]
		case 1:
			recent[0], recent[1] = recent[1], recent[0]
			return recent[0]
		case 2:
			distance = recent[2]
		default:
			distance = recent[0] - 1
		}
	}
	recent[0], recent[1], recent[2] = distance, recent[0], recent[1]
	return distance
}
