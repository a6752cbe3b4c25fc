package layers

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/testenv"
)

const module = "github.com/gokfd/gokfd/"

// stack lists the layers from the bottom. Each may import only earlier ones.
var stack = []string{"kfd/ioctl", "kfd/topology", "kfd", "loader", "hsa/aql", "hsa/sdma", "hsa/pm4", "hsa/signal", "hsa/queue", "hsa/trap", "hsa/hostcall", "hsa"}

// outside lists what the stack may take from other modules.
var outside = []string{
	"golang.org/x/sys/", "github.com/klauspost/compress/huff0", "github.com/klauspost/compress/fse", "github.com/klauspost/compress/internal/",
	"github.com/ianlancetaylor/demangle",
}

// listImports maps each package of the module to what it imports, but for the
// standard library. The field of go list is Imports or, for all below too, Deps.
func listImports(t *testing.T, goos, field string) map[string][]string {
	cmd := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...")
	cmd.Dir, cmd.Env, cmd.Stderr = testenv.Root(t), append(os.Environ(), "GOOS="+goos, "CGO_ENABLED=0"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	deps := make(map[string][]string)
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		deps[strings.TrimPrefix(fields[0], module)] = slices.DeleteFunc(fields[1:], func(dep string) bool {
			host, _, _ := strings.Cut(dep, "/")
			return !strings.Contains(host, ".")
		})
	}
	return deps
}

// belowWork lists the parts of package hsa that hsa/internal/work builds on.
var belowWork = []string{"hsa/internal/mem", "hsa/internal/kernarg", "hsa/internal/output", "hsa/internal/timeline", "hsa/internal/hostcall", "hsa/internal/devicecode"}

// isProduct reports whether users build or import a package, or one that it serves.
func isProduct(pkg string) bool {
	forContributors := []string{"internal/testutil/", "internal/cmd/", "bench", "hsa/internal/modeltest", "examples/internal/exampletest", "sim/internal/isa/asm/gen"}
	return !slices.ContainsFunc(forContributors, func(prefix string) bool { return strings.HasPrefix(pkg, prefix) })
}

func TestImports(t *testing.T) {
	for _, goos := range []string{"linux", "freebsd"} {
		deps := listImports(t, goos, "Deps")
		if !slices.Contains(deps["hsa"], module+"kfd") {
			t.Fatalf("go list gave hsa the dependencies %v", deps["hsa"])
		}
		for pkg, list := range deps {
			for _, dep := range list {
				if reason := objection(pkg, dep); reason != "" {
					t.Errorf("on %s, %s depends on %s: %s", goos, pkg, dep, reason)
				}
			}
		}
	}
}

func objection(pkg, dep string) string {
	own, isOwn := strings.CutPrefix(dep, module)
	layer := slices.Index(stack, pkg)
	switch {
	case layer >= 0 && !isOwn && !slices.ContainsFunc(outside, func(prefix string) bool { return strings.HasPrefix(dep, prefix) }):
		return "the stack keeps its dependencies few"
	case layer >= 0 && isOwn && !strings.Contains(own, "internal/") && !slices.Contains(stack[:layer], own):
		return "a layer imports only those below it"
	case slices.Contains([]string{"loader", "hsa/aql", "hsa/sdma"}, pkg) && slices.Contains(stack, own):
		return "it knows no device"
	case pkg == "hsa/pm4" && own != "loader" && slices.Contains(stack, own):
		return "it knows kernels, and no device"
	case slices.Contains(belowWork, pkg) && own == "hsa/internal/work":
		return "queued work stands on memory and its helpers, not the other way round"
	case pkg == "hsa/internal/mem" && strings.HasPrefix(own, "hsa/"):
		return "memory knows nothing of queues"
	case isProduct(pkg) && strings.HasPrefix(own, "internal/testutil/"):
		return "no test support is linked into the product"
	case pkg == "sim" && slices.Contains(stack[1:], own):
		return "the simulator shares only the ABI with the stack"
	case strings.HasPrefix(pkg, "cmd/") && pkg != "cmd/vecadd" && strings.Contains(dep, "purego"):
		return "purego makes a binary dynamic"
	case pkg == "examples/raw" && own == "hsa":
		return "it shows that the low-level packages are enough"
	}
	return ""
}

func TestInternalHoldsOnlyWhatIsShared(t *testing.T) {
	users := make(map[string][]string) // a command or a top-level package counts once
	for _, goos := range []string{"linux", "freebsd"} {
		for pkg, imports := range listImports(t, goos, "Imports") {
			if !isProduct(pkg) {
				continue
			}
			if strings.HasPrefix(pkg, "internal/") && users[pkg] == nil {
				users[pkg] = []string{}
			}
			user, _, _ := strings.Cut(pkg, "/internal/")
			for _, dep := range imports {
				own := strings.TrimPrefix(dep, module)
				if strings.HasPrefix(own, "internal/") && !slices.Contains(users[own], user) {
					users[own] = append(users[own], user)
				}
			}
		}
	}
	if len(users["internal/rawmem"]) == 0 {
		t.Fatalf("go list gave the users %v", users)
	}
	for pkg, list := range users {
		if len(list) < 2 {
			t.Errorf("%s has the users %v: a package with one user lives under that user", pkg, list)
		}
	}
}
