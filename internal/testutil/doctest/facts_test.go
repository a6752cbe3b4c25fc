package doctest

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/internal/testutil/rocmtest"
	"github.com/gokfd/gokfd/internal/testutil/simtest"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/sim/simpci"
)

// rows returns the cells of the page's tables, headings included.
func (p *page) rows() (rows [][]string) {
	for _, line := range p.prose {
		if strings.HasPrefix(line.s, "| ") {
			rows = append(rows, strings.Split(strings.Trim(line.s, "| "), " | "))
		}
	}
	return rows
}

// scanSource returns the strings of the product and the identifiers of its tests,
// one on a line. Reading the files also tells go test that its cached results
// depend on them.
func scanSource(t *testing.T) (literals, testNames string) {
	var product, tests strings.Builder
	root := os.DirFS(testenv.Root(t))
	must(t, fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" && d.IsDir() {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		source, err := fs.ReadFile(root, path)
		isTest := strings.HasSuffix(path, "_test.go")
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(path, -1, len(source)), source, nil, 0)
		for _, tok, literal := s.Scan(); tok != token.EOF; _, tok, literal = s.Scan() {
			if isTest && tok == token.IDENT {
				tests.WriteString("\n" + literal)
			} else if value, err := strconv.Unquote(literal); !isTest && tok == token.STRING && err == nil {
				product.WriteString("\n" + value)
			}
		}
		return err
	}))
	return product.String(), tests.String()
}

// TestNamedTestsExist matters because go test -run passes when nothing matches.
func TestNamedTestsExist(t *testing.T) {
	_, names := scanSource(t)
	testName := regexp.MustCompile(`\b(Test|Fuzz)[A-Z]\w*`)
	for _, p := range manual(t) {
		for _, piece := range p.code() {
			for _, name := range testName.FindAllString(piece.s, -1) {
				if !strings.HasPrefix(piece.s, "package ") && !strings.Contains(names, "\n"+name) {
					t.Errorf("%s: no test's name starts with %s", piece.at, name)
				}
			}
		}
	}
}

func TestTroubleshootingQuotesTheSource(t *testing.T) {
	source, _ := scanSource(t)
	rows := readPage(t, "docs/troubleshooting.md").rows()
	if len(rows) == 0 {
		t.Fatal("the page has no table")
	}
	for _, row := range rows {
		quotes := codeSpan.FindAllStringSubmatch(row[0], -1)
		if len(quotes) == 0 && row[0] != "Message" {
			t.Errorf("the row %q quotes no message", row[0])
		}
		for _, quote := range quotes {
			for part := range strings.SplitSeq(quote[1], "...") {
				if !strings.Contains(source, strings.TrimSpace(part)) {
					t.Errorf("no message says %q", part)
				}
			}
		}
	}
}

// TestSupportTable holds the README's claims to the profiles that the tests of
// the commands, the comparison with HIP and kfdvm go through.
func TestSupportTable(t *testing.T) {
	type claim struct{ Simulated, Checked, Virtual bool }
	got, want := make(map[string]claim), make(map[string]claim)
	for _, profile := range simtest.AllProfiles() {
		switch target, variant, _ := strings.Cut(profile, "-"); variant {
		case "freebsd":
			want["FreeBSD "+target] = claim{true, false, false}
		case "":
			want["Linux "+target] = claim{true, rocmtest.Knows(profile), slices.Contains(simpci.Profiles(), profile)}
		}
	}
	target := regexp.MustCompile(`\bgfx[0-9a-f]+\b`)
	for _, row := range readPage(t, "README.md").rows() {
		if slices.Contains([]string{"Linux", "FreeBSD"}, row[0]) {
			for _, name := range target.FindAllString(row[1], -1) {
				got[row[0]+" "+name] = claim{row[3] == "yes", row[4] == "yes", row[5] == "yes"}
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the README's support table (-want +got):\n%s", diff)
	}
}
