// Package supervisor runs an unmodified Linux program on a simulated machine.
// It answers the program's calls on /dev/kfd, the render nodes and the KFD
// parts of sysfs, and lets all others through.
//
// An open device is a new open file of the memfd that holds the process's
// buffers, so mmap needs no help, and doorbells are plain shared memory.
package supervisor
