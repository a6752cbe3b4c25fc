//go:build oracle && linux

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/gokfd/gokfd/internal/devicecode"
	"github.com/gokfd/gokfd/internal/devicecode/vecadd"
	"github.com/gokfd/gokfd/internal/testenv"
	"github.com/gokfd/gokfd/loader"
)

func generated(t *testing.T, file string, args ...string) []byte {
	t.Helper()
	testenv.Program(t, "clang-22")
	testenv.Tool(t, "rocm")
	if status := run(args); status != 0 {
		t.Fatalf("gencode %v: exit status %d", args, status)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The output does not depend on the directory, and the committed code is what
// the pinned hipRTC makes of the source.
func TestOracleReproducible(t *testing.T) {
	var bundles [2][]byte
	for i := range bundles {
		source, out := filepath.Join(t.TempDir(), "vecadd.hip"), filepath.Join(t.TempDir(), "out")
		if err := os.WriteFile(source, []byte(vecadd.Source), 0o600); err != nil {
			t.Fatal(err)
		}
		bundles[i] = generated(t, out, "-targets", "gfx1100,gfx950", "-compress", "-o", out, source)
	}
	entries, err := loader.Entries(bundles[0])
	if err != nil || len(entries) != 2 || !bytes.Equal(bundles[0], bundles[1]) {
		t.Fatalf("two runs differ, or lack code: %v", err)
	}
	for _, e := range entries {
		if e.Target.Processor == "gfx1100" && !bytes.Equal(e.Data, vecadd.Code("gfx1100")) {
			t.Error("the committed vec_add is stale: run go generate")
		}
	}
}

// Processors share a handler only where the assembler gives them the same.
func TestOracleTrapHandlers(t *testing.T) {
	source, dir := filepath.Join(testenv.Root(t), "internal", "devicecode", "trap.asm"), t.TempDir()
	generated(t, filepath.Join(dir, "gfx90a"), "-targets", "all", "-text", "-o", filepath.Join(dir, "%s"), source)
	files, _ := os.ReadDir(dir)
	for _, f := range files {
		if code, err := os.ReadFile(filepath.Join(dir, f.Name())); err != nil || !bytes.Equal(code, devicecode.TrapHandler(f.Name())) {
			t.Errorf("the handler for %s is not what trap.asm gives: %v", f.Name(), err)
		}
	}
}
