package unzstd

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// program returns real machine code, with its tables and names.
func program(t testing.TB, size int) []byte {
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data[len(data)/4:][:size]
}

// sample mixes noise, skewed bytes, runs and copies, so that every kind of block,
// of literals and of table occurs.
func sample(r *rand.Rand, size int) []byte {
	alphabet, longest, kinds := 1+r.IntN(256), 1<<r.IntN(18), 1+r.IntN(4)
	data := []byte{0}
	for len(data) < size {
		distance, kind := 1+r.IntN(min(len(data), 1<<r.IntN(20))), r.IntN(kinds)
		for range 1 + r.IntN(longest) {
			switch kind {
			case 0:
				data = append(data, byte(r.IntN(1+r.IntN(alphabet))))
			case 1:
				data = append(data, data[len(data)-distance])
			case 2:
				data = append(data, byte(distance))
			default:
				data = append(data, byte(r.Uint32()))
			}
		}
	}
	return data[:size]
}

func encoder(t testing.TB, level zstd.EncoderLevel, options ...zstd.EOption) *zstd.Encoder {
	options = append(options, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	e, err := zstd.NewWriter(nil, options...)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func checkRoundTrip(t *testing.T, name string, plain, frame []byte) {
	t.Helper()
	got := make([]byte, len(plain))
	written, read, err := Frame(got, append(frame, "more"...))
	if err != nil || written != len(plain) || read != len(frame) || !bytes.Equal(got, plain) {
		t.Fatalf("%s: wrote %d of %d bytes and read %d of %d, equal %v: %v", name, written, len(plain), read, len(frame), bytes.Equal(got, plain), err)
	}
	if len(plain) == 0 {
		return
	}
	if _, _, err := Frame(got[1:], frame); err == nil {
		t.Fatalf("%s fits in too little room", name)
	}
}

func TestRoundTrips(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i, e := range []*zstd.Encoder{
		encoder(t, zstd.SpeedFastest, zstd.WithAllLitEntropyCompression(true)),
		encoder(t, zstd.SpeedDefault, zstd.WithEncoderCRC(false), zstd.WithSingleSegment(true)),
		encoder(t, zstd.SpeedBetterCompression),
	} {
		code := program(t, 500<<10)
		checkRoundTrip(t, "a program", code, e.EncodeAll(code, nil))
		for j := range 40 {
			plain := sample(r, r.IntN(1<<r.IntN(20)))
			checkRoundTrip(t, fmt.Sprint("encoder ", i, ", sample ", j), plain, e.EncodeAll(plain, nil))
		}
	}
}

func TestSkippableFrame(t *testing.T) {
	written, read, err := Frame(nil, []byte("\x53\x2a\x4d\x18\x02\x00\x00\x00abc"))
	if written != 0 || read != 10 || err != nil {
		t.Errorf("wrote %d and read %d bytes: %v", written, read, err)
	}
}

// checkAgainstLibrary demands that what the library decodes is decoded alike.
func checkAgainstLibrary(t *testing.T, library *zstd.Decoder, frame []byte) {
	got := make([]byte, 1<<16)
	written, read, err := Frame(got, frame)
	if err != nil {
		return
	}
	want, err := library.DecodeAll(frame[:read], nil)
	if err == nil && !bytes.Equal(got[:written], want) {
		t.Fatalf("%x gives %x, and the library %x", frame, got[:written], want)
	}
}

func newLibrary(t testing.TB) *zstd.Decoder {
	library, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(1<<20))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(library.Close)
	return library
}

func TestDamage(t *testing.T) {
	plain := program(t, 1000)
	frame := encoder(t, zstd.SpeedDefault, zstd.WithEncoderCRC(false)).EncodeAll(plain, nil)
	library := newLibrary(t)
	for i := range frame {
		if _, _, err := Frame(make([]byte, len(plain)), frame[:i]); err == nil {
			t.Fatalf("%d of the frame's %d bytes are enough", i, len(frame))
		}
		for bit := range 8 {
			frame[i] ^= 1 << bit
			checkAgainstLibrary(t, library, frame)
			frame[i] ^= 1 << bit
		}
	}
}

func FuzzFrame(f *testing.F) {
	r, e := rand.New(rand.NewPCG(3, 4)), encoder(f, zstd.SpeedDefault, zstd.WithEncoderCRC(false))
	f.Add(e.EncodeAll(program(f, 3000), nil))
	for range 20 {
		f.Add(e.EncodeAll(sample(r, r.IntN(2000)), nil))
	}
	library := newLibrary(f)
	f.Fuzz(func(t *testing.T, frame []byte) { checkAgainstLibrary(t, library, frame) })
}

func BenchmarkFrame(b *testing.B) {
	plain := program(b, 2<<20)
	frame := encoder(b, zstd.SpeedDefault).EncodeAll(plain, nil)
	library, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		b.Fatal(err)
	}
	defer library.Close()
	out := make([]byte, len(plain), len(plain)+16)
	for name, decode := range map[string]func() error{
		"ours":    func() error { _, _, err := Frame(out, frame); return err },
		"library": func() error { _, err := library.DecodeAll(frame, out[:0]); return err },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(plain)))
			for b.Loop() {
				if err := decode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
