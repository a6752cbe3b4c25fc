package md5sum

import (
	"crypto/md5"
	"math/rand/v2"
	"testing"
)

func TestAgreesWithTheStandardLibrary(t *testing.T) {
	data := make([]byte, 5*blockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for size := range len(data) + 1 {
		if got, want := Sum(data[:size]), md5.Sum(data[:size]); got != want {
			t.Fatalf("%d bytes give %x, want %x", size, got, want)
		}
	}
}

func BenchmarkSum(b *testing.B) {
	data := make([]byte, 1<<20)
	for name, sum := range map[string]func([]byte) [16]byte{"ours": Sum, "library": md5.Sum} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				sum(data)
			}
		})
	}
}
