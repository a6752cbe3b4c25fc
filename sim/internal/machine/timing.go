package machine

import (
	"math/rand/v2"
	"time"
)

// dice makes the choices that hardware is free to make. Without a seed, every
// choice is the tame one.
type dice struct{ r *rand.Rand }

func newDice(seed uint64) dice {
	if seed == 0 {
		return dice{}
	}
	return dice{rand.New(rand.NewPCG(seed, 0x6b6664))}
}

func (d dice) seeded() bool { return d.r != nil }

// oneIn is true once in n times.
func (d dice) oneIn(n int) bool { return d.r != nil && d.r.IntN(n) == 0 }

// below returns a number from 0 up to n.
func (d dice) below(n uint64) uint64 {
	if d.r == nil {
		return 0
	}
	return d.r.Uint64N(n)
}

// pause returns how long a queue rests before a packet: mostly not at all, and
// very rarely for as long as an eviction.
func (d dice) pause() time.Duration {
	switch {
	case !d.oneIn(32):
		return 0
	case d.oneIn(512):
		return 100 * time.Millisecond
	}
	return time.Duration(d.below(uint64(time.Millisecond))) + 1
}

// habits are the choices that last as long as a queue.
type habits struct {
	fetchEarly bool   // packets below the write pointer run without a doorbell
	freeEarly  bool   // a dispatch's slot is given back when it starts
	readStride uint64 // the read pointer moves in jumps of this many packets
}

func (d dice) habits() habits {
	h := habits{fetchEarly: d.oneIn(2), readStride: 1}
	switch d.below(3) {
	case 1:
		h.freeEarly = true
	case 2:
		h.readStride = 2 + d.below(15)
	}
	return h
}
