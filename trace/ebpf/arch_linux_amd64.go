package ebpf

// Where struct pt_regs holds a system call, on entry and on exit.
const (
	regsSize   = 168
	regsNumber = 120 // orig_ax
)

var regsArgs = [6]int16{112, 104, 96, 56, 72, 64} // di, si, dx, r10, r8, r9
