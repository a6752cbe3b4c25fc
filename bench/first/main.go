// Command first is the smallest program that launches a kernel. The benchmarks
// measure its size, its start and its memory.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/gokfd/gokfd/hsa"
)

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// The last argument is the code object.
func main() {
	const n = 1000
	rt := must(hsa.Open())
	dev := must(rt.DefaultDevice())
	add := must(must(dev.Load(must(os.ReadFile(os.Args[len(os.Args)-1])))).Kernel("vec_add"))
	x := must(hsa.Alloc[float32](dev, n))
	s := must(dev.NewStream())
	check(s.Launch(add, hsa.Cover(n, 256), x, x, x, int32(n)))
	check(s.Sync(context.Background()))

	fmt.Println("done")
	_, _ = os.Stdin.Read(make([]byte, 1)) // ends when the process has been examined
	check(rt.Close())
}
