//go:build oracle && linux && (amd64 || arm64)

package differential

import "bytes"

// The jobs use the kernels of testdata/rocm/kernels.hip.

const (
	items = 1000
	size  = 4 * items
	// largeSize is more than a kernel copies between GPUs, and takes more workgroups
	// than a copy or a fill gets on most GPUs.
	largeSize = 3 << 19
	// mediumSize takes more workgroups than a copy between GPUs gets.
	mediumSize = 1 << 18
)

func line(kernel string, groups, block int, args ...any) launch {
	return launch{kernel: kernel, grid: [3]int{groups, 1, 1}, block: [3]int{block, 1, 1}, args: args}
}

func add(out, a, b buffer) launch { return line("vec_add", 4, 256, out, a, b, encode(int32(items))) }

// multiples returns the floats 0, k, 2k and so on.
func multiples(k int) []byte { return series(items, func(i int) float32 { return float32(k * i) }) }

// oneGPU is the job for a single device.
func oneGPU(code []byte) job {
	return func(r *run) {
		r.open(code)
		a, b, out := r.alloc("a", 0, size, false), r.alloc("b", 0, size, false), r.alloc("out", 0, size, false)
		pinned := r.alloc("pinned", 0, size, true)
		r.upload(0, b, multiples(2)) // and both runtimes make their SDMA queues
		r.check(0, b, multiples(2))

		r.scene("upload", func() { r.upload(0, a, multiples(1)) })
		r.heldScene("launches", func() {
			r.launch(0, add(out, a, b))
			r.launch(0, add(out, out, b))
		})
		r.scene("download", func() { r.check(0, out, multiples(5)) })
		r.heldScene("ordering", func() {
			r.launch(0, add(out, a, b))
			r.copy(0, pinned, out)
			r.launch(0, add(out, a, a))
			r.copy(0, b, pinned)
			r.launch(0, add(out, out, b))
		})
		r.check(0, out, multiples(5))
		r.heldScene("pinned argument", func() {
			r.launch(0, add(out, out, a))
			r.launch(0, add(out, out, pinned))
		})
		r.check(0, out, multiples(9))
		withinGPU(r, a, b)

		volume(r, out)
		scratch(r, out)
	}
}

func withinGPU(r *run, a, b buffer) {
	from, to := r.alloc("from", 0, largeSize, false), r.alloc("to", 0, largeSize, false)
	r.fill(0, b, 0) // and both runtimes load their own kernels
	r.settle()
	r.heldScene("device copy", func() { r.copy(0, b, a) })
	r.check(0, b, multiples(1))
	r.heldScene("fill and copy", func() {
		r.launch(0, add(a, a, a))
		r.fill(0, from, 7)
		r.copy(0, to, from)
	})
	r.check(0, to, bytes.Repeat([]byte{7}, largeSize))
}

func volume(r *run, out buffer) {
	const scale, width, height, depth = 3, 8, 6, 4
	shape := encode([]int32{scale, width, height})
	r.launch(0, launch{kernel: "volume", grid: [3]int{2, 3, 2}, block: [3]int{4, 2, 2}, lds: 64, args: []any{out, shape}})
	r.check(0, out, series(width*height*depth, func(i int) int32 {
		x, y, z := i%width, i/width%height, i/width/height
		opposite, neighbour := ((z^1)*height+(y^1))*width+(x^3), i^1
		return int32(opposite*scale + [3][4]int{{1, 3, 5, 7}, {2, 4, 6, 8}}[neighbour%3][neighbour%4])
	}))
}

func scratch(r *run, data buffer) {
	for _, c := range []struct {
		kernel string
		want   func(i int) int32
	}{
		{"small_scratch", func(i int) int32 { return int32(i + i%20*(i%20)) }},
		{"large_scratch", func(i int) int32 { return int32(i + i%200*(i%200)) }},
		{"recurse", func(i int) int32 { return []int32{0, 1, 1, 2, 3, 5, 8}[i%7] }},
	} {
		r.upload(0, data, series(items, func(i int) int32 { return int32(i) }))
		r.settle()
		r.launch(0, line(c.kernel, 2, 64, data))
		r.check(0, data, series(2*64, c.want))
	}
}

// twoGPUs is the job for a pair, which may be peers. Each scene ends with a
// launch, since what a final wait sends for a copy would depend on timing.
func twoGPUs(code []byte, peers bool) job {
	return func(r *run) {
		r.open(code)
		a, b, pinned := r.alloc("a", 0, size, false), r.alloc("b", 1, size, false), r.alloc("pinned", 0, size, true)
		for device, own := range []buffer{a, b} {
			r.upload(device, own, multiples(1))
			r.check(device, own, multiples(1))
		}
		r.heldScene("second GPU", func() {
			r.launch(1, add(b, b, b))
			r.copy(1, pinned, b)
			r.launch(1, add(b, b, pinned))
		})
		r.check(1, b, multiples(4))
		if !peers {
			pull := func() {
				r.copy(0, a, b)
				r.launch(0, add(a, a, a))
			}
			if _, blocks := r.rt.(*hip); blocks {
				r.scene("staged copy", pull)
			} else {
				r.heldScene("staged copy", pull)
			}
			r.check(0, a, multiples(8))
			return
		}

		r.rt.peer(0, 1)
		r.heldScene("peer access", func() { r.launch(0, add(a, a, b)) })
		r.check(0, a, multiples(5))
		peerCopies(r, "small peer", mediumSize, a, b)
		peerCopies(r, "peer", largeSize, a, b)
	}
}

// peerCopies has each GPU copy so many bytes to GPU 0. a and b are on the two.
func peerCopies(r *run, name string, size int, a, b buffer) {
	to, from := r.alloc("to", 0, size, false), r.alloc("from", 1, size, false)
	for device, own := range []buffer{a, b} {
		r.fill(1, from, 0)
		r.settle()
		r.copy(device, to, from) // which makes the queues, and loads the kernels
		value := byte(1 + device)
		r.settle()
		r.fill(1, from, value)
		r.heldScene(name+[]string{" pull", " push"}[device], func() {
			r.launch(device, add(own, own, own))
			r.copy(device, to, from)
			r.launch(device, add(own, own, own))
		})
		r.check(0, to, bytes.Repeat([]byte{value}, size))
	}
}
