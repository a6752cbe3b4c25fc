package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
)

// loadModules gives each module its parameters from the kernel's command line,
// as modprobe does, and frees its file.
func loadModules(files []string) error {
	commandLine, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".ko")
		err := loadModule(file, parameters(string(commandLine), name))
		switch {
		case errors.Is(err, unix.EKEYREJECTED), errors.Is(err, unix.EPERM):
			return fmt.Errorf("load the module %s: %w (if this kernel takes only signed modules, give -exact)", name, err)
		case err != nil:
			return fmt.Errorf("load the module %s: %w", name, err)
		}
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	return nil
}

func loadModule(name, parameters string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.FinitModule(int(file.Fd()), parameters, 0)
}

// parameters picks the words "module.name=value", and drops their first part.
func parameters(commandLine, module string) string {
	var list []string
	for word := range strings.FieldsSeq(commandLine) {
		owner, parameter, ok := strings.Cut(word, ".")
		if ok && strings.ReplaceAll(owner, "-", "_") == module {
			list = append(list, parameter)
		}
	}
	return strings.Join(list, " ")
}

// loadDriver fails if a GPU is missing afterwards, since a module loads even
// when it refuses every device.
func loadDriver(job *wire.Job) error {
	if err := loadModules(job.Driver); err != nil {
		return err
	}
	names, _ := filepath.Glob("/sys/class/kfd/kfd/topology/nodes/*/gpu_id") // the pattern is well formed
	found := 0
	for _, name := range names {
		id, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if strings.TrimSpace(string(id)) != "0" {
			found++
		}
	}
	if found < job.GPUs {
		return fmt.Errorf("amdgpu gave KFD %d of the %d GPUs; the kernel needs CONFIG_HSA_AMD, and its log may say more", found, job.GPUs)
	}
	return nil
}
