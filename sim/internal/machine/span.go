package machine

// A span is the addresses or offsets from start up to end.
type span struct{ start, end uint64 }

func (s span) size() uint64          { return s.end - s.start }
func (s span) has(addr uint64) bool  { return s.start <= addr && addr < s.end }
func (s span) overlaps(t span) bool  { return s.start < t.end && t.start < s.end }
func (s span) intersect(t span) span { return span{max(s.start, t.start), min(s.end, t.end)} }
func spanOf(start, size uint64) span { return span{start, start + size} }
func blockOf(addr, size uint64) span { return spanOf(addr-addr%size, size) }
