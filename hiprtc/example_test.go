package hiprtc_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/gokfd/gokfd/hiprtc"
)

// The result's Code goes to Device.Load in package hsa.
func Example() {
	r, err := hiprtc.Compile(hiprtc.Program{
		Target: "gfx1100",
		Source: `template <typename T> __global__ void scale(T* p) { p[threadIdx.x] *= FACTOR; }`,

		Options:         []string{"-DFACTOR=2"},
		NameExpressions: []string{"scale<float>"},
	})
	if errors.Is(err, hiprtc.ErrUnavailable) {
		fmt.Println("ROCm is not installed")
		return
	} else if err != nil {
		log.Fatalf("%+v", err) // with the compiler's whole log
	}
	fmt.Println(len(r.Code), "bytes, with the kernel", r.Names["scale<float>"])
}

// A program that ships compiled code too can tell when to fall back on it.
func ExampleOpenLibrary() {
	_, err := hiprtc.OpenLibrary("testdata/no-rocm/libhiprtc.so")
	fmt.Println("unavailable:", errors.Is(err, hiprtc.ErrUnavailable))
	// Output: unavailable: true
}
