package hsa

import "github.com/gokfd/gokfd/hsa/aql"

// ClassOf is classOf.
var ClassOf = classOf

// SmallClasses and MaxSmall bound the pool's classes.
const SmallClasses, MaxSmall = smallClasses, maxSmall

// PushPacket queues a packet that no launch would make.
func (s *Stream) PushPacket(p aql.Packet) {
	s.queue.mu.Lock()
	defer s.queue.unlock()
	s.queue.aql.Push(p)
	s.dirty, s.queue.dirty = true, true
}

// WriteIndex returns the index of the next packet on the stream's queue.
func (s *Stream) WriteIndex() uint64 {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	return s.queue.aql.Next()
}
