// Package cxxname reads the names of C++ functions and variables in untrusted files.
package cxxname

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Demangle returns the C++ declaration that a linker's name stands for, or the
// name itself if it is not mangled, or is too long or intricate to read quickly.
func Demangle(name string) (result string) {
	// Demangling is quadratic in the name, and its result can be exponential.
	const maxInput, log2MaxOutput = 4096, 14
	if !strings.HasPrefix(name, "_Z") || len(name) > maxInput || backtracks(name) {
		return name
	}
	defer func() {
		if recover() != nil { // the name comes from a file
			result = name
		}
	}()
	// Unlike Filter, these two link no demangler for Rust.
	options := []demangle.Option{demangle.NoClones, demangle.MaxLength(log2MaxOutput)}
	tree, err := demangle.ToAST(name, options...)
	if err != nil {
		return name
	}
	return demangle.ASTToString(tree, options...)
}

// backtracks reports whether a name could take exponential time to demangle.
// Within a conversion operator ("cv"), each template parameter or substitution
// that has arguments ("T_I", "S0_I") is tried in two ways.
func backtracks(name string) bool {
	_, rest, _ := strings.Cut(name, "cv")
	return strings.Count(rest, "_I") > 6
}

// Parameters returns the types that a function takes, or nil if its name does not say.
func Parameters(name string) (types []string) {
	declaration := Demangle(name)
	if !strings.HasSuffix(declaration, ")") {
		return nil
	}
	depth, end := 0, len(declaration)-1
	for i := end - 1; i >= 0; i-- {
		c := declaration[i]
		switch {
		case depth == 0 && c == '(' && i+1 == end:
			return nil
		case depth == 0 && (c == ',' || c == '('):
			types = append([]string{strings.TrimSpace(declaration[i+1 : end])}, types...)
			if c == '(' {
				return types
			}
			end = i
		case c == ')' || c == '>':
			depth++
		case c == '(' || c == '<':
			depth--
		}
	}
	return nil
}
