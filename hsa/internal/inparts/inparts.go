// Package inparts lets an upload start an SDMA copy whose source is still being
// written, without making that public API. As in package lifetime, the package that
// owns each type sets the function, and so the type cannot be named here.
package inparts

// Append is the Append of an sdma.Engine for an sdma.Copy, with a new command after
// each part of so many bytes. It also returns where in the commands each part but the
// first begins.
var Append func(engine any, b []uint32, c any, part uint64) (commands []uint32, starts []int)

// TrySubmit is that of a *queue.SDMA for a queue.Copy of a few parts. The queue copies
// so many bytes at once, and as many more after each [Continue]. It takes no other
// copy until then.
var TrySubmit func(queue, c any, part uint64) (started bool, err error)

// Continue starts the next part on a *queue.SDMA, and reports whether another
// remains. With none to start, or once the queue has failed, it does nothing.
var Continue func(queue any) (more bool)
