//go:build oracle && linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

// Package ioctl's own test has a compiler confirm what the package has. This one shows
// that it lacks nothing.
func TestOracleThePackageHasTheWholeABI(t *testing.T) {
	const series = "7.3"
	testenv.Program(t, "gcc")
	newTree := testenv.Tool(t, testenv.Linux7)
	installed, err := os.ReadFile(filepath.Join(newTree, "series"))
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.TrimSpace(string(installed)); got != series {
		t.Skipf("the package was made from Linux %s, and the headers are those of %s", series, got)
	}
	a, err := readBoth(testenv.Tool(t, testenv.Linux612), newTree)
	if err != nil {
		t.Fatal(err)
	}
	sources, err := a.sources()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range sources {
		got, err := os.ReadFile(filepath.Join(testenv.Root(t), "kfd", "ioctl", name))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(want), string(got)); diff != "" {
			t.Errorf("%s is stale; run go generate ./kfd/ioctl (-want +got):\n%s", name, diff)
		}
	}
}
