package loader

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

func TestDecompressionIsBoundedOverAFile(t *testing.T) {
	data := testenv.Testdata(t, "module/opencl.bundle")
	z := decompressor{total: MaxDecompressedSize - le.Uint64(data[16:])}
	if _, _, err := z.bundle(data); err != nil {
		t.Errorf("up to the limit: %v", err)
	}
	if _, _, err := z.bundle(data); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestSymbolsCannotAllShareOneLongName(t *testing.T) {
	if _, err := decodeSymbols(make([]byte, 1000*elfSymbolSize), strings.Repeat("x", 10000)+"\x00"); !errors.Is(err, ErrFormat) {
		t.Errorf("got %v", err)
	}
}

func TestBundlesComeOneAtATime(t *testing.T) {
	one := testenv.Testdata(t, "module/opencl.bundle")
	data := slices.Concat(one, one, one[:len(one)/2])
	var seen []string
	for entries, err := range Bundles(data) {
		seen = append(seen, fmt.Sprint(len(entries), errors.Is(err, ErrFormat)))
	}
	if want := []string{"1 false", "1 false", "0 true"}; !slices.Equal(seen, want) {
		t.Errorf("got %q, want %q", seen, want)
	}
	for range Bundles(data) {
		break // the damage is then never reached
	}
}
