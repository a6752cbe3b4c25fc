package ebpf

// Where struct pt_regs holds a system call, on entry and on exit.
const (
	regsSize   = 288
	regsNumber = 280 // syscallno
)

var regsArgs = [6]int16{272, 8, 16, 24, 32, 40} // orig_x0, then x1 to x5
