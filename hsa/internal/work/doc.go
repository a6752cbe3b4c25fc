// Package work owns all that a runtime has queued on its GPUs: hardware queues,
// fences, copy engines, the order of streams, deferred work and waiting. It alone
// takes a queue's lock.
//
// Three rules keep one GPU's trouble from another. Nothing calls the driver or a
// user's writer under a lock that a wait needs. Every wait has a [Limit]. And
// work only ever waits for work that was queued before it, or at a [gate].
//
// # The order of locks
//
// A goroutine takes locks only in the order of these two lists.
//
// A slow lock may be held across a call of the driver, or a wait:
//
//  1. System.closing, then System.opening.
//  2. hsa.Module.mu, or Sequence.mu.
//  3. The turns to make what is made on first use: the heap, then the copy kernels,
//     a route, an SDMA queue or a stream.
//  4. hwQueue.setup.
//  5. queue.AQL's scratch.growing, then mem.pool.growing, mem.System.releasing or
//     signal.Pool.mapping.
//  6. The lock of kfd.Process, which guards the driver's objects other than events.
//  7. kfd.Process.eventMu. No allocation holds it, so waits may take it.
//
// A quick lock is never held across either, nor while a user's writer runs. The one
// exception is a store to a doorbell that a reset has taken away, which then asks
// the kernel for the cause.
//
//  8. hwQueue.mu.
//  9. copier.mu, or chores.mu.
//  10. signal.Pool's waits.mu, under which the waits' conditions run.
//  11. mem.pool.mu, or peers.mu.
//  12. Any other. Nothing is locked under those.
//
// A call that has a Limit never blocks on a slow lock of packages mem, queue or kfd.
// When it needs the driver, it leaves that call to another goroutine and waits for the
// result. If it gives up, that goroutine puts back what it got.
package work
