package vm

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// tick is how often the silence of a guest is measured.
const tick = 250 * time.Millisecond

// A silence measures how long a guest has had the chance to speak, and has not.
// It counts ticks, so time does not pass while kfdvm is stopped or the host is
// asleep, and it takes off the time that QEMU has waited for a processor.
type silence struct {
	pid    int
	waited time.Duration // by the last tick
	length time.Duration
}

func (s *silence) tick() {
	waited := waitedForProcessor(s.pid)
	s.length += chance(waited - s.waited)
	s.waited = waited
}

// chance returns how much of a tick counts. Some always does, because the waits
// of several threads overlap.
func chance(waited time.Duration) time.Duration {
	return min(max(tick-waited, tick/20), tick)
}

// waitedForProcessor sums over a process's threads. Where Linux does not say, it is 0.
func waitedForProcessor(pid int) (total time.Duration) {
	names, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid)) // the pattern is well formed
	for _, name := range names {
		text, _ := os.ReadFile(name) // the thread may have ended
		var ran, waited time.Duration
		if _, err := fmt.Sscan(string(text), &ran, &waited); err == nil {
			total += waited
		}
	}
	return total
}
