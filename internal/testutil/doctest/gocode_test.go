package doctest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// An api is what the manual's Go may use: gokfd's public packages, and some of
// the standard library.
type api struct {
	files    *token.FileSet
	importer types.Importer
	packages map[string]*types.Package // by name
}

func loadAPI(t *testing.T) *api {
	paths := []string{"context", "embed", "errors", "fmt", "log", "os", "slices", "testing", "time"}
	for path := range strings.FieldsSeq(goCommand(t, "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")) {
		if !strings.Contains(path, "/internal/") {
			paths = append(paths, path)
		}
	}
	exports := make(map[string]string)
	for line := range strings.Lines(goCommand(t, append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	a := &api{files: token.NewFileSet(), packages: make(map[string]*types.Package)}
	a.importer = importer.ForCompiler(a.files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range paths {
		pkg, err := a.importer.Import(path)
		must(t, err)
		a.packages[pkg.Name()] = pkg
	}
	return a
}

func TestGo(t *testing.T) {
	a := loadAPI(t)
	for _, p := range manual(t) {
		for _, err := range a.compile(p) {
			t.Error(err)
		}
		// These two pages name much of hsa with no qualifier, and nothing else so.
		bare := p.name == "docs/porting.md" || p.name == "docs/reference/library.md"
		for _, span := range p.spans() {
			if a.lacks(span.s, bare) {
				t.Errorf("%s: there is no %s", span.at, span.s)
			}
		}
	}

	t.Run("can fail", func(t *testing.T) {
		for _, name := range []string{"hsa.Malloc[T]", "*hsa.Context", "hsa.Stream.Flush", "Stream.Flush", "Flush()"} {
			if !a.lacks(name, true) {
				t.Errorf("%s was found", name)
			}
		}
		for _, code := range []string{"rt := hsa.Open()", "dev.Trim()", "package main\nimport \"os\""} {
			if a.compile(&page{blocks: []block{{text: text{"page:1", code}, language: "go"}}}) == nil {
				t.Errorf("%q compiles", code)
			}
		}
	})
}

// compile checks a page's whole files as one package, and each fragment as the
// body of a function, in which names may go unused.
func (a *api) compile(p *page) (errs []error) {
	check := func(fragment bool, sources ...string) {
		var files []*ast.File
		for _, source := range sources {
			f, err := parser.ParseFile(a.files, p.name, source, 0)
			if err != nil {
				errs = append(errs, err)
				return
			}
			files = append(files, f)
		}
		config := types.Config{Importer: a.importer, Error: func(err error) {
			if isGenerated(err) {
				return
			}
			if s := err.Error(); !fragment || !strings.Contains(s, "and not used") && !strings.HasSuffix(s, "missing return") {
				errs = append(errs, err)
			}
		}}
		_, _ = config.Check("main", a.files, files, nil) // Error has them all
	}
	var whole []string
	for _, b := range p.blocks {
		source := "//line " + b.at + "\n\n" + b.s
		switch {
		case b.language != "go":
		case strings.HasPrefix(b.s, "package "):
			whole = append(whole, source)
		default:
			head, given := "package main\n", ""
			for pkg := range maps.Values(a.packages) {
				head += fmt.Sprintf("import %q\n", pkg.Path())
			}
			if b.mark == "given" {
				given = b.value
			}
			check(true, head+"func _("+given+") error {\n"+source+"\n}")
		}
	}
	check(false, whole...)
	return errs
}

// isGenerated reports whether an error is for want of kfdgen's output. TestOracleCommands makes that.
func isGenerated(err error) bool { return strings.HasSuffix(err.Error(), "undefined: LoadKernels") }

// goName matches hsa.Open, *hsa.Buffer[T], Stream.Sync and Data().
var goName = regexp.MustCompile(`^\*?((?:[a-z]+\.)?[A-Z]\w*[a-z]\w*(?:\.[A-Z]\w*)?)(?:$|[(\[{])`)

// lacks reports whether code starts with a Go name that does not exist. One that
// has no package or type before it counts only if bare is set.
func (a *api) lacks(code string, bare bool) bool {
	m := goName.FindStringSubmatch(code)
	if m == nil {
		return false
	}
	names := strings.Split(m[1], ".")
	if pkg := a.packages[names[0]]; pkg != nil {
		return !declares(pkg, names[1:]...)
	}
	if !token.IsExported(names[0]) { // a variable, as in s.Launch
		names = names[1:]
	}
	if len(names) == 2 {
		return !slices.ContainsFunc(slices.Collect(maps.Values(a.packages)), func(pkg *types.Package) bool { return declares(pkg, names...) })
	}
	hsa := a.packages["hsa"]
	return bare && !declares(hsa, names...) &&
		!slices.ContainsFunc(hsa.Scope().Names(), func(owner string) bool { return declares(hsa, owner, names[0]) })
}

// declares looks for a name, or for a type and its method or field.
func declares(pkg *types.Package, names ...string) bool {
	obj := pkg.Scope().Lookup(names[0])
	if obj != nil && len(names) > 1 {
		obj, _, _ = types.LookupFieldOrMethod(obj.Type(), true, pkg, names[1])
	}
	return obj != nil
}
