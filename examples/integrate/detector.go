package main

import (
	"fmt"
	"math"
	"slices"
)

// The detector, in pixels.
const (
	width, height = 160, 128
	beamX, beamY  = 71.3, 60.8
	rings         = 56     // each one pixel wide
	dead          = 0xffff // what a broken pixel reads
)

func radius(pixel int) float64 {
	return math.Hypot(float64(pixel%width)-beamX, float64(pixel/width)-beamY)
}

// split shares every pixel between the two rings nearest to its centre.
func split(each func(ring, pixel int, share float64)) {
	for pixel := range width * height {
		whole, fraction := math.Modf(radius(pixel))
		for i, share := range []float64{1 - fraction, fraction} {
			if ring := int(whole) + i; ring < rings {
				each(ring, pixel, share)
			}
		}
	}
}

// A geometry is the sparse matrix that the kernel takes, in compressed rows: one for each ring.
type geometry struct {
	starts, pixel []uint32
	share         []float32
}

func newGeometry() geometry {
	var pixels [rings][]uint32
	var shares [rings][]float32
	split(func(ring, pixel int, share float64) {
		pixels[ring] = append(pixels[ring], uint32(pixel))
		shares[ring] = append(shares[ring], float32(share))
	})
	g := geometry{starts: []uint32{0}, pixel: slices.Concat(pixels[:]...), share: slices.Concat(shares[:]...)}
	for ring, row := range pixels {
		g.starts = append(g.starts, g.starts[ring]+uint32(len(row)))
	}
	return g
}

// expose stands in for the detector: a noisy diffraction ring that grows from frame to frame.
func expose(image []uint16, frame int) {
	for pixel := range image {
		off := radius(pixel) - float64(12+5*frame)
		image[pixel] = uint16(100 + 9000*math.Exp(-off*off/8) + float64(pixel*(frame+37)%61))
		if pixel%211 == 0 {
			image[pixel] = dead
		}
	}
}

func brightest(profile []float32) int { return slices.Index(profile, slices.Max(profile)) }

// check integrates an image on the CPU, and compares.
func check(profile []float32, image []uint16) error {
	var sum, area [rings]float64
	split(func(ring, pixel int, share float64) {
		if image[pixel] != dead {
			sum[ring] += share * float64(image[pixel])
			area[ring] += share
		}
	})
	// A term passes through fewer than 20 roundings of 2^-24 on its way into either float32 sum.
	const tolerance = 40 * 0x1p-24
	for ring, got := range profile {
		if want := sum[ring] / area[ring]; !(math.Abs(float64(got)-want) <= tolerance*want) {
			return fmt.Errorf("ring %d has a mean of %v; the CPU makes it %v", ring, got, want)
		}
	}
	return nil
}
