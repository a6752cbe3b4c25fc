package isa

import (
	"errors"
	"testing"
)

func TestRunawayWaveCannotFillMemory(t *testing.T) {
	const length = maxInUse + 8*maxBlock
	code := append(make([]byte, 4*length), assemble(t, "gfx90a", "s_endpgm")...)
	stats := new(Stats)
	b := newBench(t, "gfx90a", code, 1, func(d *Dispatch) { d.Stats = stats })
	err := errEndless
	for errors.Is(err, errEndless) {
		err = b.finish()
	}
	if err != nil {
		t.Fatal(err)
	}
	if kept := maxBlock * max(len(b.core.blocks), len(b.core.used)); kept > maxInUse {
		t.Errorf("%d compiled instructions are kept", kept)
	}
	b.core.report()
	if got := stats.Instructions(); got != length+1 {
		t.Errorf("%d instructions were counted, want %d", got, length+1)
	}
}
