//go:build (linux || (freebsd && (cgo || hiprtc))) && (amd64 || arm64)

package hiprtc

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (l *library) compile(p *Program) (*Result, error) {
	mu.Lock()
	defer mu.Unlock()
	options := append([]string{"--offload-arch=" + p.Target}, p.Options...)
	if err := l.checkTarget(p.Target); err != nil {
		return nil, err
	}
	failure := func(status int32, log string) error {
		return &CompileError{Name: p.Name, Target: p.Target, Status: l.errorString(status), Log: log}
	}

	var pins runtime.Pinner
	defer pins.Unpin()
	names := slices.Sorted(maps.Keys(p.Headers))
	contents := make([]string, len(names))
	for i, name := range names {
		contents[i] = p.Headers[name] + "\n" // hipRTC refuses an empty header
	}
	var prog uintptr
	if status := l.createProgram(&prog, p.Source, p.Name, int32(len(names)), cStrings(&pins, contents), cStrings(&pins, names)); status != 0 {
		return nil, failure(status, "")
	}
	defer l.destroyProgram(&prog)
	for _, e := range p.NameExpressions {
		if status := l.addNameExpression(prog, e); status != 0 {
			return nil, failure(status, "in name expression "+e)
		}
	}

	status := l.compileProgram(prog, int32(len(options)), cStrings(&pins, options))
	log, _ := fetch(prog, l.getLogSize, l.getLog) // the status says more than a failure here
	r := &Result{Log: string(bytes.TrimRight(log, "\x00")), Names: map[string]string{}}
	if status == 0 {
		r.Code, status = fetch(prog, l.getCodeSize, l.getCode)
	}
	if status != 0 {
		return nil, failure(status, r.Log)
	}
	for _, e := range p.NameExpressions {
		var name *byte
		if status := l.getLoweredName(prog, e, &name); status != 0 {
			return nil, failure(status, "in name expression "+e)
		}
		r.Names[e] = unix.BytePtrToString(name)
	}
	return r, nil
}

// checkTarget asks the compiler whether it knows a target, as hipRTC does not.
func (l *library) checkTarget(target string) error {
	var major, minor uintptr
	l.comgrVersion(&major, &minor)
	// Generic targets need code object version 6, which came with comgr 3.
	if !strings.Contains(target, "-generic") || major >= 3 {
		var node uint64
		if l.isaMetadata("amdgcn-amd-amdhsa--"+target, &node) == 0 {
			l.destroyMetadata(node)
			return nil
		}
	}
	return fmt.Errorf("%w: %s does not know %s; check the name and its features, or use a newer ROCm or clang",
		ErrTarget, filepath.Base(l.path), target)
}

// fetch calls a pair of functions that return a size, and then the bytes.
func fetch(prog uintptr, getSize func(uintptr, *uintptr) int32, get func(uintptr, *byte) int32) ([]byte, int32) {
	var size uintptr
	if status := getSize(prog, &size); status != 0 || size == 0 {
		return nil, status
	}
	data := make([]byte, size+1) // a release may not count a final NUL
	return data[:size], get(prog, &data[0])
}

// cStrings returns an array of C strings that lasts until pins is released.
func cStrings(pins *runtime.Pinner, texts []string) **byte {
	array := make([]*byte, len(texts)+1)
	for i, s := range texts {
		array[i] = unsafe.SliceData(append([]byte(s), 0))
		pins.Pin(array[i])
	}
	return &array[0]
}
