// Package kernels has kfdgen's bindings for the vector add that the benchmarks launch.
package kernels

//go:generate go run github.com/gokfd/gokfd/cmd/kfdgen Kernels vecadd.hip
