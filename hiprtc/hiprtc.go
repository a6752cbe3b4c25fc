// Package hiprtc compiles HIP source to a code object at run time, with AMD's
// libhiprtc, the counterpart of NVRTC. HIP is AMD's counterpart of CUDA C++. The
// package needs the compiler libraries of ROCm, AMD's software stack, but no GPU and
// no cgo.
//
// The library is opened with purego, so a Linux program that imports this
// package is dynamically linked. Nothing else in gokfd imports it. On FreeBSD
// it works with cgo, or else with
//
//	go build -tags hiprtc -gcflags=github.com/ebitengine/purego/internal/fakecgo=-std
//
// Results are cached on disk; see [Compiler.CacheDir].
package hiprtc

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/loader"
)

var (
	// ErrUnavailable means that no usable libhiprtc was found.
	ErrUnavailable = errors.New("hipRTC is not available")
	// ErrTarget means that this release of hipRTC cannot compile for a target.
	ErrTarget = errors.New("hipRTC cannot compile for this target")
)

// A Program is what to compile.
type Program struct {
	Source string // the HIP source text
	Target string // as --offload-arch takes it: "gfx1100", "gfx90a:xnack-"
	Name   string // the file name in diagnostics; "kernel.hip" if empty

	Options []string          // clang's options, one in each element: "-O0", "-DN=4"
	Headers map[string]string // the content of each header that Source includes, by name; HIP's own need no entry

	// NameExpressions are C++ names, such as "scale<float>". Each template
	// named is instantiated, and Result.Names has each one's linker name.
	NameExpressions []string
}

// A Result is a compiled program.
type Result struct {
	Code   []byte            // a code object, ready to load
	Log    string            // the compiler's warnings
	Names  map[string]string // the linker's name for each name expression
	Cached bool              // it came from the cache
}

// A CompileError reports that the compiler rejected a program.
type CompileError struct {
	Name, Target string // of the Program
	Status       string // hipRTC's name for the failure
	Log          string // the compiler's messages
}

// Error includes the start of the log. The %+v verb prints all of it.
func (e *CompileError) Error() string {
	const maxLines = 20
	lines := strings.Split(strings.TrimSpace(e.Log), "\n")
	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf("(%d more lines)", len(lines)-maxLines))
	}
	return e.message(strings.Join(lines, "\n"))
}

// Format implements [fmt.Formatter].
func (e *CompileError) Format(f fmt.State, verb rune) {
	if verb == 'v' && f.Flag('+') {
		fmt.Fprint(f, e.message(e.Log))
		return
	}
	fmt.Fprintf(f, fmt.FormatString(f, verb), e.Error())
}

func (e *CompileError) message(log string) string {
	return strings.TrimSpace(fmt.Sprintf("compile %s for %s: %s\n%s", e.Name, e.Target, e.Status, log))
}

// A Compiler is an open libhiprtc. It comes from [Open] or [OpenLibrary], and the
// zero value is not usable. It needs no closing: the library stays loaded until the
// process ends. It is safe for concurrent use, though compilations take turns.
// Change CacheDir only while no compilation is running.
type Compiler struct {
	// CacheDir is where results are kept, or "" for nowhere. It starts as
	// $GOKFD_CACHE ("off" for none), or else gokfd/hiprtc in the user's cache
	// directory. Processes may share it, and it may be deleted at any time.
	//
	// A result's key in the cache is the whole Program and the compiler's identity. A
	// program that may read any file from disk is never cached.
	CacheDir string

	lib *library
}

// Open finds hipRTC. It takes the first that it finds of these:
//
//   - under $ROCM_PATH, or else /opt/rocm;
//   - libhiprtc on the dynamic loader's path;
//   - under $HIP_PATH, $ROCM_HOME, $VIRTUAL_ENV or $CONDA_PREFIX;
//   - the newest of the releases in /opt/rocm/core-*, or else in /opt/rocm-*, or
//     else in /usr/lib64/rocm;
//   - under the prefix of the PATH's hipcc, hipconfig or python3;
//   - under ~/.local or /usr/local;
//   - the copy inside libamdhip64.so.5 on the dynamic loader's path.
//
// Under each prefix it also looks into PyTorch's and TheRock's Python packages.
// The error is an [ErrUnavailable].
func Open() (*Compiler, error) { return open(candidates("/")) }

// OpenLibrary is [Open] for the library at one path.
func OpenLibrary(path string) (*Compiler, error) {
	return open([]candidate{{path: path, chosen: true}})
}

func open(candidates []candidate) (*Compiler, error) {
	lib, err := openFirst(candidates)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return &Compiler{CacheDir: defaultCacheDir(), lib: lib}, nil
}

// Path returns the library's file, with links resolved. Its name tells the
// ROCm release, which hipRTC's own version number does not.
func (c *Compiler) Path() string { return c.lib.path }

// Compile is [Open] followed by [Compiler.Compile].
func Compile(p Program) (*Result, error) {
	c, err := Open()
	if err != nil {
		return nil, err
	}
	return c.Compile(p)
}

// Compile compiles a program, or finds it in the cache. If the source has a mistake,
// the error is a [*CompileError]. If the library does not know the target, which
// would crash the process, Compile returns an [ErrTarget] instead.
func (c *Compiler) Compile(p Program) (*Result, error) {
	if c.lib == nil {
		return nil, fmt.Errorf("%w: a Compiler must come from Open", ErrUnavailable)
	}
	if err := p.normalize(); err != nil {
		return nil, fmt.Errorf("compile %s: %w", p.Name, err)
	}
	r, err := c.compileWithSubstitutes(&p)
	if _, rejected := errors.AsType[*CompileError](err); rejected && p.mayUseSubstitute() {
		// The installed header may have more than ours.
		if r, err := c.lib.compile(p.unsealed(c.lib.path, nil)); err == nil {
			return r, nil
		}
	}
	return r, err
}

func (c *Compiler) compileWithSubstitutes(p *Program) (*Result, error) {
	cacheable := !c.lib.settings.changed() && c.CacheDir != ""
	if !p.readsFiles() {
		r, err := c.compileSealed(p.sealed(), cacheable)
		if !lacksHeader(err) {
			return r, err
		}
	}
	return c.lib.compile(p.unsealed(c.lib.path, substitutes))
}

func (c *Compiler) compileSealed(p *Program, cacheable bool) (*Result, error) {
	if !cacheable {
		return c.lib.compile(p)
	}
	entry := newCacheEntry(c.CacheDir, c.lib.identity, p)
	if r := entry.load(); r != nil {
		return r, nil
	}
	r, err := c.lib.compile(p)
	if err == nil && !c.lib.settings.changed() {
		_ = entry.store(r) // a full or read-only disk costs only time
	}
	return r, err
}

// normalize fills in defaults, and refuses what hipRTC would misread or crash
// on.
func (p *Program) normalize() error {
	if p.Name == "" {
		p.Name = "kernel.hip"
	}
	target, err := loader.ParseTarget(p.Target)
	if err != nil {
		return err
	}
	p.Target = target.String()
	p.NameExpressions = slices.Compact(slices.Sorted(slices.Values(p.NameExpressions)))

	if p.Source == "" {
		return errors.New("the source is empty")
	}
	// The compiler writes these into a directory of its own.
	if !fs.ValidPath(p.Name) || p.Name == "." || strings.Contains(p.Name, "/") {
		return errors.New("the name must be a file's, with no directory")
	}
	texts := slices.Concat([]string{p.Name, p.Source}, p.Options, p.NameExpressions)
	for name, content := range p.Headers {
		if !fs.ValidPath(name) || name == "." {
			return fmt.Errorf("header name %q must be a relative path, with no . or .. in it", name)
		}
		texts = append(texts, name, content)
	}
	if i := slices.IndexFunc(texts, func(s string) bool { return strings.Contains(s, "\x00") }); i >= 0 {
		return fmt.Errorf("the text that starts %.40q holds a NUL byte", texts[i])
	}
	for _, o := range p.Options {
		switch {
		case strings.Contains(o, "--offload-arch"), strings.HasPrefix(o, "--gpu-architecture"):
			return fmt.Errorf("option %s: name the GPU in Program.Target", o)
		case o == "-fgpu-rdc":
			return fmt.Errorf("option %s gives bitcode, which cannot be loaded", o)
		}
	}
	for _, e := range p.NameExpressions {
		if strings.Trim(e, "& ") == "" || strings.HasSuffix(e, ")") || strings.ContainsAny(e, "\n\"") {
			return fmt.Errorf("name expression %q must be a name such as ns::scale<float>, with no parameters", e)
		}
	}
	return nil
}
