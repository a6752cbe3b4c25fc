// Package kerneltest holds only tests, which set the simulator beside Linux:
// beside the answers of real kernels to a table of ioctls, and beside the
// kernel's own kfd_queue.c, which also judges the queues of package kfd.
package kerneltest
