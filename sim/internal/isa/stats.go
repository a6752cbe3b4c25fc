package isa

import (
	"maps"
	"sync"
)

// Stats counts what dispatches executed. The zero value is ready, and one
// may be shared by concurrent dispatches.
type Stats struct {
	mu           sync.Mutex // guards the fields below
	instructions uint64
	opcodes      map[string]bool
}

// Instructions returns the number of wave instructions executed.
func (s *Stats) Instructions() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.instructions
}

// Opcodes returns the set of mnemonics executed, spelled as llvm-mc does but
// without an encoding suffix such as _e32.
func (s *Stats) Opcodes() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.opcodes)
}
