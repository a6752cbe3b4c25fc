// Package vecadd holds one kernel, as source and compiled for every GPU that
// gokfd supports and its compilers know:
//
//	vec_add(float* out, const float* a, const float* b, int n)
package vecadd

import (
	"bytes"
	_ "embed"

	"github.com/gokfd/gokfd/loader"
)

//go:generate go run ../cmd/gencode -targets hip,generic -o vecadd.bundle vecadd.hip

// Kernel is the kernel's name.
const Kernel = "vec_add"

// Source is the kernel's HIP source.
//
//go:embed vecadd.hip
var Source string

// Bundle is an offload bundle with the kernel for each processor. It is not
// compressed, so that loading it touches little besides one processor's code.
// Do not change it.
//
//go:embed vecadd.bundle
var Bundle []byte

// Code returns a copy of the code object for a processor such as "gfx1100", or
// else of that for its generic processor, or nil if there is neither.
func Code(processor string) []byte {
	entries, _ := loader.Entries(Bundle) // the tests show that it parses
	generic := loader.Target{Processor: processor}.Generic()
	for _, wanted := range []string{processor, generic} {
		for _, e := range entries {
			if e.Target.Processor == wanted {
				return bytes.Clone(e.Data)
			}
		}
	}
	return nil
}
