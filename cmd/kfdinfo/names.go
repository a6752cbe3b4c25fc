package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// A tool is one of AMD's programs, for which kfdinfo stands in.
type tool struct {
	name string
	// flags are some of those that it takes and kfdinfo does not.
	flags []string
	// run is given the path under which the tool is installed.
	run func(p process, path string, args []string) int
}

var (
	llvmFlags   = []string{"only", "verbose", "hip-api-version"}
	rocmFlags   = []string{"a", "c", "f", "m", "n", "t"}
	scriptFlags = []string{"d", "n"}
)

// tools is in the order of preference for a call that could mean several. A name
// comes before any other that it ends in.
var tools = []tool{
	{"rocminfo", nil, process.rocminfo},
	{"rocm_agent_enumerator", []string{"t", "name"}, process.agentEnumerator},
	{"amdgpu-arch", llvmFlags, process.amdgpuArch},
	{"amdgpu-offload-arch", rocmFlags, process.amdgpuOffloadArch},
	{"offload-arch", slices.Concat(llvmFlags, rocmFlags), process.offloadArch},
	{"mygpu", scriptFlags, process.mygpu},
	{"mymcpu", scriptFlags, process.mymcpu},
	{"myarchgpu", scriptFlags, process.myarchgpu},
}

// toolNamed returns the tool that a file stands for, or nil. Packagers put a
// target triple before a name, and a version after it.
func toolNamed(path string) *tool {
	for i, t := range tools {
		_, suffix, found := strings.Cut("-"+filepath.Base(path), "-"+t.name)
		if found && (suffix == "" || !unicode.IsLetter(rune(suffix[0]))) {
			return &tools[i]
		}
	}
	return nil
}

// identify returns the tool that a command line means, and that tool's path.
// For kfdinfo itself it returns nil.
func (p process) identify(args []string) (t *tool, path string) {
	path = args[0]
	t = toolNamed(path)
	if t != nil {
		return t, path
	}
	if !strings.HasPrefix(filepath.Base(path), "kfdinfo") {
		target := resolve(path) // it may be a link of any name to a tool
		t = toolNamed(target)
		if t != nil {
			return t, target
		}
	}
	return p.identifyResolved(path, args[1:])
}

// identifyResolved serves a program that has resolved a tool's symbolic link and
// run the result, as AITER does. The name is then lost, and these signs are left:
// the command is to the letter what such a link resolves to, and it either has
// one of that tool's flags, or has no argument and its output is captured.
func (p process) identifyResolved(self string, args []string) (t *tool, path string) {
	if !filepath.IsAbs(self) || len(args) == 0 && !p.outputIsCaptured() {
		return nil, ""
	}
	var others []string
	for i, candidate := range tools {
		if len(args) > 0 && !candidate.takes(args[0]) {
			continue
		}
		link := p.linkTo(self, candidate.name)
		switch {
		case link == "":
		case t == nil:
			t, path = &tools[i], link
		default:
			others = append(others, candidate.name)
		}
	}
	if t != nil && len(args) == 0 {
		p.explainGuess(t, others)
	}
	return t, path
}

func (t tool) takes(arg string) bool {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return strings.HasPrefix(arg, "-") && slices.Contains(t.flags, name)
}

func (p process) explainGuess(t *tool, others []string) {
	note := "kfdinfo: acting as " + t.name + ", a symbolic link to this program; -format text gives the table"
	if len(others) > 0 {
		note += "; if you meant " + strings.Join(others, " or ") + ", make the links with kfdinfo -link DIR"
	}
	fmt.Fprintln(p.stderr, note)
}

// linkTo looks where callers look for a tool, and returns the path of a link of
// that name which resolves to self, or "".
func (p process) linkTo(self, name string) string {
	variable := func(name string) string {
		value, _ := p.env(name)
		return value
	}
	rocm := cmp.Or(variable("ROCM_HOME"), variable("ROCM_PATH"), "/opt/rocm")
	dirs := append(filepath.SplitList(variable("PATH")), rocm+"/bin", rocm+"/llvm/bin", rocm+"/lib/llvm/bin", filepath.Dir(self))
	for _, dir := range dirs {
		link, err := filepath.Abs(filepath.Join(dir, name))
		if err == nil && resolve(link) == self {
			return link
		}
	}
	return ""
}

// resolve returns the file that a command runs, or "".
func resolve(command string) string {
	path, err := exec.LookPath(command)
	if err != nil {
		return ""
	}
	target, _ := filepath.EvalSymlinks(path) // "" if it fails
	return target
}

// outputIsCaptured reports whether standard output is anything but a terminal.
func (p process) outputIsCaptured() bool {
	f, ok := p.stdout.(*os.File)
	if !ok {
		return true
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice == 0
}
