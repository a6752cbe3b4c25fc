//go:build oracle

package unzstd

import (
	"bytes"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// The zstd command is built on the library that clang compresses with.
func TestOracleReferenceEncoder(t *testing.T) {
	zstd := testenv.Program(t, "zstd")
	r := rand.New(rand.NewPCG(5, 6))
	inputs := [][]byte{program(t, 1<<20)}
	for range 20 {
		inputs = append(inputs, sample(r, r.IntN(1<<r.IntN(20))))
	}
	for _, flags := range []string{"--fast=5", "-1 --no-check", "-3 --long=27", "-9", "-16"} {
		for _, plain := range inputs {
			cmd := exec.Command(zstd, strings.Fields(flags)...)
			cmd.Stdin = bytes.NewReader(plain)
			frame, err := cmd.Output()
			if err != nil {
				t.Fatal(err)
			}
			checkRoundTrip(t, flags, plain, frame)
		}
	}
}
