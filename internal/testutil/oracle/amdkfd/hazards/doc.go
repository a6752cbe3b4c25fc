// Package hazards puts package hsa through what a real kernel does to a process:
// faults, evictions, suspend, shortage and resets. It has only tests. They run
// only in a guest of kfdvm, and each needs a process of its own.
package hazards
