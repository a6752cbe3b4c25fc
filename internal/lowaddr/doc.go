// Package lowaddr reserves addresses that a GPU can share with the CPU.
//
// A GPU's address space ends at 2^47. Linux on arm64 hands out addresses just
// below 2^48, so there a reservation needs a hint, as in libhsakmt.
package lowaddr
