//go:build oracle

package suites

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/suite"
)

func TestOracleRocBLAS(t *testing.T) {
	t.Parallel()
	data := filepath.Join(suite.TempDir(t), "cases.data")
	simtest.Must(t, os.WriteFile(data, rocblasCases(t, choose(t, 1, 3)), 0o644))
	onGPUs(t, withOldGPUs(t, "gfx1010"), func(t *testing.T, c suite.Command) {
		c.Args = []string{programs + "librocblas0-tests/rocblas-test", "--data", data}
		c.Env = []string{"OMP_NUM_THREADS=1", "ROCBLAS_TEST_TIMEOUT=0", "ROCBLAS_TEST_NO_SIGACTION=1"}
		g := suite.GTest{Command: c}
		names := g.List(t, "-*known_bug*") // rocBLAS's own mark for a case that fails on hardware
		want := choose(t, 240, 2000)
		names = choose(t, suite.Spread(names, want), names)
		if os.Getenv("GOKFD_TEST_SANITIZE") == "1" {
			// The test of logging computes on vectors that it never fills, and is rightly reported.
			names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "/logging.") })
			want--
		}
		g.Run(t, names).Check(t, want)
	})
}

// A rocblasCase is one record of rocblas-test's data file: its struct Arguments.
type rocblasCase [480]byte

func (c *rocblasCase) text(offset int) string {
	text, _, _ := bytes.Cut(c[offset:], []byte{0})
	return string(text)
}

func (c *rocblasCase) number(offset int) int32 { return int32(binary.LittleEndian.Uint32(c[offset:])) }

func (c *rocblasCase) function() string { return c.text(0) }
func (c *rocblasCase) category() string { return c.text(128) }
func (c *rocblasCase) types() string    { return string(c[424:444]) }

// isSmall reports whether a case runs kernels, and on little data.
func (c *rocblasCase) isSmall() bool {
	m, n, k, batches := c.number(344), c.number(348), c.number(352), c.number(396)
	switch {
	case c.category() != "quick" && c.category() != "pre_checkin":
		return false
	case strings.Contains(c.function(), "bad_arg"):
		return false
	}
	return min(m, n, batches) >= 1 && max(m, n, k) <= 140 && batches <= 5
}

// rocblasCases returns a data file for rocblas-test with up to n small cases for
// each function and set of types. The package's own has 1.5 million cases.
func rocblasCases(t *testing.T, n int) []byte {
	file, err := os.Open(suite.Path(t, "/usr/share/rocblas/2.47.0/test/rocblas_gtest.data"))
	simtest.Must(t, err)
	defer file.Close()
	r := bufio.NewReaderSize(file, 1<<20)
	const headerSize = 496
	data := make([]byte, headerSize)
	_, err = io.ReadFull(r, data)
	simtest.Must(t, err)

	groups := make(map[string][]int64) // offsets in the file
	var c rocblasCase
	for offset := int64(headerSize); ; offset += int64(len(c)) {
		_, err := io.ReadFull(r, c[:])
		if errors.Is(err, io.EOF) {
			break
		}
		simtest.Must(t, err)
		if c.isSmall() {
			key := c.function() + c.types()
			groups[key] = append(groups[key], offset)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		for _, offset := range suite.Spread(groups[key], n) {
			_, err := file.ReadAt(c[:], offset)
			simtest.Must(t, err)
			data = append(data, c[:]...)
		}
	}
	return data
}
