// Package mmio holds the stores and fences by which the CPU hands work to a
// GPU. They are assembly because sync/atomic orders goroutines, not devices:
// on amd64 its store is a locked read and write, which a doorbell must not
// see, and on arm64 its barriers stop short of the outer shareable domain.
package mmio
