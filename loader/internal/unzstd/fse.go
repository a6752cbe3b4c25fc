package unzstd

import (
	"errors"
	"math/bits"
)

// An fseState is one state of a finite-state entropy decoder. The next is found by
// adding so many bits of the stream to next.
type fseState struct {
	symbol uint8
	bits   uint8
	next   uint16
}

// A distribution gives each symbol its share of 1<<accuracy states.
type distribution struct {
	accuracy uint8
	shares   []int16
}

// rare is the share of a symbol that is too unlikely for one whole state.
const rare = -1

var errDistribution = errors.New("a zstd block has a bad table of probabilities")

// readDistribution follows section 4.1.1 of the RFC.
func readDistribution(in *input, maxAccuracy uint8, maxSymbols int) (distribution, error) {
	position := 0 // in bits
	peek := func(count int) int {
		word := firstWord(in.rest[min(position/8, len(in.rest)):])
		return int(word>>(position%8)) & (1<<count - 1)
	}
	d := distribution{accuracy: uint8(peek(4) + 5), shares: make([]int16, 0, maxSymbols)}
	position += 4
	if d.accuracy > maxAccuracy {
		return d, errDistribution
	}
	for remaining := 1 << d.accuracy; remaining > 0; {
		// A value is at most remaining+1, and the smallest take one bit less.
		width := bits.Len(uint(remaining + 1))
		shortValues := 1<<width - 1 - (remaining + 1)
		value := peek(width)
		switch {
		case peek(width-1) < shortValues:
			width--
			value = peek(width)
		case value >= 1<<(width-1):
			value -= shortValues
		}
		position += width
		share := value - 1
		d.shares = append(d.shares, int16(share))
		remaining -= max(share, -share)
		for moreZeros := share == 0; moreZeros && len(d.shares) <= maxSymbols; position += 2 {
			d.shares = append(d.shares, make([]int16, peek(2))...)
			moreZeros = peek(2) == 3
		}
		if len(d.shares) > maxSymbols {
			return d, errDistribution
		}
	}
	in.take((position + 7) / 8)
	return d, in.err
}

// states returns the decoder's table.
func (d distribution) states() []fseState {
	size := 1 << d.accuracy
	states := make([]fseState, size)
	var counters [256]uint16
	firstRare := size
	for symbol, share := range d.shares {
		counters[symbol] = uint16(max(share, 1))
		if share == rare {
			firstRare--
			states[firstRare].symbol = uint8(symbol)
		}
	}
	step, at := size/2+size/8+3, 0
	for symbol, share := range d.shares {
		for range share {
			states[at].symbol = uint8(symbol)
			at = (at + step) & (size - 1)
			for at >= firstRare {
				at = (at + step) & (size - 1)
			}
		}
	}
	for i := range states {
		s := &states[i]
		counter := counters[s.symbol]
		counters[s.symbol]++
		s.bits = d.accuracy + 1 - uint8(bits.Len16(counter))
		s.next = counter<<s.bits - uint16(size)
	}
	return states
}
