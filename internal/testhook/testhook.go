// Package testhook holds what only tests may set.
package testhook

import "sync/atomic"

// StartIndex is the index at which new queues start. Real hardware starts at 0,
// so only a simulator that was told to allow it accepts another.
var StartIndex atomic.Uint64
