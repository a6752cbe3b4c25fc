// Package vfiouser serves a PCI device to a virtual machine over a Unix socket,
// in the vfio-user protocol of QEMU 10.1 and later. It works only on Linux.
//
// The client is not trusted. A bad request gets an error, and a message that
// cannot be framed ends the connection.
package vfiouser
