package isa

import "context"

// Run executes a dispatch and returns when all its waves have ended. Its
// error is the context's, or a [*MemoryFault], [*HaltError],
// [*UnimplementedError] or [*Violation]; the other waves are then stopped.
func Run(ctx context.Context, d *Dispatch) error {
	return &UnimplementedError{Target: d.Target, Detail: "no instruction runs yet"}
}
