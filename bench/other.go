//go:build !linux

package main

import "log"

func main() { log.Fatal("bench compares gokfd with ROCm, which runs only on Linux") }
