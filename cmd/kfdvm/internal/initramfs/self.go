package initramfs

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"strings"
)

// LibraryDir is where [Archive.AddSelf] puts shared libraries.
const LibraryDir = "/libraries"

// AddSelf adds the running program as /init. Go links it dynamically unless
// cgo is off, and then its loader and libraries go too.
func (a *Archive) AddSelf() error {
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	a.Add("/init", program)
	loader, err := interpreter(program)
	if err != nil || loader == "" {
		return err
	}
	data, err := os.ReadFile(loader)
	if err != nil {
		return err
	}
	a.Add(loader, data)
	return a.addLoadedLibraries()
}

// interpreter returns the dynamic loader that a program names, if any.
func interpreter(program []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", fmt.Errorf("read this program: %w", err)
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}

func (a *Archive) addLoadedLibraries() error {
	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(mappings)) {
		start := strings.IndexByte(line, '/')
		if start < 0 || !strings.Contains(line[:start], " r-xp ") || !strings.Contains(line[start:], ".so") {
			continue
		}
		if err := a.addLibrary(strings.TrimSpace(line[start:])); err != nil {
			return fmt.Errorf("copy a library into the guest (with CGO_ENABLED=0, kfdvm needs none): %w", err)
		}
	}
	return nil
}

// addLibrary adds a library under the name by which programs ask for it.
func (a *Archive) addLibrary(name string) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return err
	}
	names, err := file.DynString(elf.DT_SONAME)
	for _, soname := range names {
		a.Add(LibraryDir+"/"+soname, data)
	}
	return err
}
