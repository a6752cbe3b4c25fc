package initramfs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Modules is a kernel's lib/modules/RELEASE. It reads what a module needs from
// the module itself, so a package that was only unpacked will do.
type Modules struct {
	// Release, if set, is that of the kernel, which each module must match.
	Release string
	// Exact keeps each module as it is. Otherwise see [module.quicken].
	Exact bool

	dir     string
	files   map[string]string // by the module's name
	present map[string]bool   // built in, or already added
}

// OpenModules lists the modules under dir.
func OpenModules(dir string) (*Modules, error) {
	builtin, err := os.ReadFile(filepath.Join(dir, "modules.builtin"))
	if err != nil {
		return nil, fmt.Errorf("%s is not a kernel's lib/modules/RELEASE: %w", dir, err)
	}
	m := &Modules{dir: dir, files: make(map[string]string), present: make(map[string]bool)}
	err = fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		// As for depmod, a module under updates overrides the kernel's own.
		if name := moduleName(file); name != "" && (m.files[name] == "" || strings.HasPrefix(file, "updates/")) {
			m.files[name] = filepath.Join(dir, file)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the modules in %s: %w", dir, err)
	}
	for file := range strings.FieldsSeq(string(builtin)) {
		m.present[moduleName(file)] = true
	}
	return m, nil
}

// moduleName returns the name of the module in a file, or "" if it holds none.
func moduleName(file string) string {
	name, compression, found := strings.Cut(path.Base(file), ".ko")
	if !found || decompressors[compression] == nil {
		return ""
	}
	return strings.ReplaceAll(name, "-", "_")
}

// Add adds the named modules, and those that they need, unless the guest will
// have them already. It returns their files there, in the order of loading.
func (m *Modules) Add(a *Archive, names ...string) (files []string, err error) {
	for _, name := range names {
		name = strings.ReplaceAll(name, "-", "_")
		if m.present[name] {
			continue
		}
		m.present[name] = true
		mod, err := m.read(name)
		if err != nil {
			return nil, err
		}
		needed, err := m.Add(a, mod.needs()...)
		if err != nil {
			return nil, err
		}
		file := "/modules/" + name + ".ko"
		a.Add(file, mod.image)
		files = append(append(files, needed...), file)
	}
	return files, nil
}

func (m *Modules) read(name string) (*module, error) {
	file := m.files[name]
	if file == "" {
		return nil, fmt.Errorf("the guest needs the module %s, which is neither in %s nor built into its kernel", name, m.dir)
	}
	mod, err := readModule(file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	if m.Release != "" && mod.release() != m.Release {
		return nil, fmt.Errorf("the kernel is Linux %s, but %s is for %s", m.Release, file, mod.release())
	}
	if !m.Exact {
		mod.quicken()
	}
	return mod, nil
}
