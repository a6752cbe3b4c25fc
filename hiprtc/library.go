//go:build (linux || (freebsd && (cgo || hiprtc))) && (amd64 || arm64)

package hiprtc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// A library is libhiprtc with libamd_comgr, the compiler behind it.
type library struct {
	path     string
	identity string // changes when either file does

	createProgram     func(prog *uintptr, source, name string, headers int32, contents, names **byte) int32
	destroyProgram    func(prog *uintptr) int32
	addNameExpression func(prog uintptr, expression string) int32
	compileProgram    func(prog uintptr, count int32, options **byte) int32
	getLoweredName    func(prog uintptr, expression string, name **byte) int32
	getLogSize        func(prog uintptr, size *uintptr) int32
	getLog            func(prog uintptr, log *byte) int32
	getCodeSize       func(prog uintptr, size *uintptr) int32
	getCode           func(prog uintptr, code *byte) int32
	errorString       func(status int32) string

	comgrVersion    func(major, minor *uintptr)
	isaMetadata     func(isa string, node *uint64) int32
	destroyMetadata func(node uint64) int32
}

// mu guards every call into a library: LLVM's options are global.
var mu sync.Mutex

func openFirst(paths []string) (*library, error) {
	mu.Lock()
	defer mu.Unlock()
	var last error
	for _, path := range paths {
		handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
		switch {
		case err == nil:
			return bind(handle, path)
		case strings.Contains(path, "/"): // it was chosen, so do not use another in silence
			return nil, fmt.Errorf("open %s: %w", path, err)
		case last == nil || !strings.Contains(err.Error(), path):
			last = err // prefer a missing dependency to a missing name
		}
	}
	where := "$ROCM_PATH (not set)"
	if root := os.Getenv("ROCM_PATH"); root != "" {
		where = fmt.Sprintf("$ROCM_PATH (%s)", root)
	}
	return nil, fmt.Errorf("no libhiprtc under %s or /opt/rocm, or on the loader's path (%w); "+
		"install ROCm's HIP runtime and set ROCM_PATH to it", where, last)
}

func bind(handle uintptr, name string) (*library, error) {
	l := &library{}
	err := bindAll(handle, map[string]any{
		"hiprtcCreateProgram":     &l.createProgram,
		"hiprtcDestroyProgram":    &l.destroyProgram,
		"hiprtcAddNameExpression": &l.addNameExpression,
		"hiprtcCompileProgram":    &l.compileProgram,
		"hiprtcGetLoweredName":    &l.getLoweredName,
		"hiprtcGetProgramLogSize": &l.getLogSize,
		"hiprtcGetProgramLog":     &l.getLog,
		"hiprtcGetCodeSize":       &l.getCodeSize,
		"hiprtcGetCode":           &l.getCode,
		"hiprtcGetErrorString":    &l.errorString,
	})
	if err != nil {
		return nil, fmt.Errorf("%s is not hipRTC: %w", name, err)
	}
	var rtcID string
	if l.path, rtcID, err = identify(handle, "hiprtcCreateProgram"); err != nil {
		return nil, err
	}
	comgr, err := openComgr(handle, filepath.Dir(l.path))
	if err == nil {
		err = bindAll(comgr, map[string]any{
			"amd_comgr_get_version":      &l.comgrVersion,
			"amd_comgr_get_isa_metadata": &l.isaMetadata,
			"amd_comgr_destroy_metadata": &l.destroyMetadata,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("%s needs libamd_comgr, from ROCm's comgr package: %w", l.path, err)
	}
	_, comgrID, err := identify(comgr, "amd_comgr_get_version")
	if err != nil {
		return nil, err
	}
	l.identity = rtcID + "\n" + comgrID
	return l, nil
}

func bindAll(handle uintptr, functions map[string]any) error {
	for name, f := range functions {
		address, err := purego.Dlsym(handle, name)
		if err != nil {
			return err
		}
		purego.RegisterFunc(f, address)
	}
	return nil
}

// openComgr opens the compiler that hipRTC will use. hipRTC opens it only when
// first needed, and crashes if it is missing.
func openComgr(hiprtc uintptr, dir string) (handle uintptr, err error) {
	if _, err := purego.Dlsym(hiprtc, "amd_comgr_get_version"); err == nil {
		return hiprtc, nil // linked to it
	}
	const name = "libamd_comgr.so"
	for _, path := range append(filesNamed(dir, name), name, name+".3", name+".2") {
		if handle, err = purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL); err == nil {
			break
		}
	}
	return handle, err
}

// identify returns the file that defines a symbol, and a description of it
// that an upgrade changes.
func identify(handle uintptr, symbol string) (path, id string, err error) {
	type dlInfo struct {
		file *byte
		_    [3]uintptr
	}
	var dladdr func(address uintptr, info *dlInfo) int32
	if err := bindAll(purego.RTLD_DEFAULT, map[string]any{"dladdr": &dladdr}); err != nil {
		return "", "", err
	}
	address, err := purego.Dlsym(handle, symbol)
	if err != nil {
		return "", "", err
	}
	var found dlInfo
	if dladdr(address, &found) == 0 {
		return "", "", errors.New("the dynamic loader cannot say which file defines " + symbol)
	}
	if path, err = filepath.EvalSymlinks(unix.BytePtrToString(found.file)); err != nil {
		return "", "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", "", err
	}
	return path, fmt.Sprint(path, " ", info.Size(), " ", info.ModTime().UnixNano()), nil
}
