// Package lifetime lets the upper layers follow and delay the end of the lower
// layers' objects, without making that public API. The package that owns each
// object sets the function, and so its type cannot be named here.
package lifetime

// OnDestroy has f called once a *kfd.Queue is off the GPU, before any of its memory
// is unmapped. Package kfd's lock is then held.
var OnDestroy func(queue any, f func())

// HoldPool keeps the Stop of a *signal.Pool, and so the Close of a runtime, waiting
// until release is called. A goroutine that the pool's owner does not know can thus
// touch memory of the process for a moment, in which it must not wait. A stopped
// pool gives no hold.
var HoldPool func(pool any) (release func(), ok bool)

// SignalFreed reports whether a *signal.Signal has been given up: by Close or Free,
// or with its pool or its process.
var SignalFreed func(signal any) bool

// RecycleSignal frees a *signal.Signal without allocating. Its pool hands out that
// very handle again, so a later use of it would go unnoticed.
var RecycleSignal func(signal any)
