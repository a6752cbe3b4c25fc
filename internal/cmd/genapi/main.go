// Genapi prints the exported API of a module, for scripts/check-api.
//
// The output is a txtar archive with one file for each public package. A file
// holds only declarations, one to a line, and is valid Go once its functions
// are given bodies. So people can review it, and apidiff can compare two.
//
// Usage:
//
//	go run ./internal/cmd/genapi [-os GOOS]
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("genapi: ")
	goos := flag.String("os", "linux", "list the API as it is on this `system`")
	flag.Parse()
	if err := run(os.Stdout, *goos); err != nil {
		log.Fatal(err)
	}
}

func run(w io.Writer, goos string) error {
	names, err := list(goos, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	if err != nil {
		return err
	}
	public := slices.DeleteFunc(strings.Fields(names), isInternal)
	if len(public) == 0 {
		return errors.New("no public package here; run it in the module's root")
	}
	module, err := list(goos, "-m")
	if err != nil {
		return err
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := list(goos, "-export", "-f", "{{.Export}}", path)
		if err != nil {
			return nil, err
		}
		return os.Open(file)
	})

	var out bytes.Buffer
	out.WriteString("The exported API, written by scripts/check-api -record. See docs/reference/compatibility.md.\n")
	for _, path := range public {
		pkg, err := compiled.Import(path)
		if err != nil {
			return err
		}
		text, err := declare(pkg)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		fmt.Fprintf(&out, "\n-- %s/api.go --\n%s", strings.TrimPrefix(path, module+"/"), text)
	}
	_, err = out.WriteTo(w)
	return err
}

// list runs go list, for one architecture so that all machines agree.
func list(goos string, args ...string) (string, error) {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS="+goos, "GOARCH=amd64", "CGO_ENABLED=0"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }
