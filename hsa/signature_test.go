package hsa

import (
	"testing"

	"github.com/gokfd/gokfd/internal/cxxname"
)

func TestTheNumbersOfDeclaredTypes(t *testing.T) {
	// template <class T> void ns::k(const T*, unsigned, unsigned long long, unsigned char, float**,
	// HIP_vector_type<float, 4>*, pair<int, float>, void (*)(int, int), _Float16*, __half*,
	// float __attribute__((vector_size(16)))*, long double, void*), with T = double
	const name = "_ZN2ns1kIdEEvPKT_jyhPPfP15HIP_vector_typeIfLj4EE4pairIifEPFviiEPDF16_P6__halfPDv4_fePv"
	type declared struct {
		number
		pointers int
	}
	want := []declared{
		{number{8, true}, 1}, {number{4, false}, 0}, {number{8, false}, 0}, {number{1, false}, 0}, {number{4, true}, 2},
		{number{4, true}, 1}, {}, {pointers: 1}, {number{2, false}, 1}, {number{2, false}, 1},
		{number{4, true}, 1}, {}, {pointers: 1},
	}
	types := cxxname.Parameters(name)
	if len(types) != len(want) {
		t.Fatalf("%s has the types %q", cxxname.Demangle(name), types)
	}
	for i, text := range types {
		element, pointers := elementOf(text)
		if n := cxxNumber(element); (declared{n, pointers}) != want[i] {
			t.Errorf("%s is %v behind %d pointers, want %v", text, n, pointers, want[i])
		}
	}
	for _, name := range []string{"plain", "_Z4nonev", "_Z8variable"} {
		if types := cxxname.Parameters(name); types != nil {
			t.Errorf("%s has the types %q", name, types)
		}
	}
}

func TestTheUsersTypesAreNoNumbers(t *testing.T) {
	for _, class := range []string{"float16", "float8", "int4", "uint"} {
		if n := cxxNumber(class); n != (number{}) {
			t.Errorf("the class %s is taken for %v", class, n)
		}
	}
	for name, want := range map[string]number{
		"int64": {}, "uint64": {}, "float64": {}, "uint128": {}, // typedefs
		"float16": {4, true}, "uchar3": {1, false}, "ulong": {8, false}, "half8": {2, false},
	} {
		if n := openCLNumber(name); n != want {
			t.Errorf("OpenCL's %s is taken for %v, want %v", name, n, want)
		}
	}
}
