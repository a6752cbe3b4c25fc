package hsa

import (
	"reflect"
	"slices"
	"strings"

	"github.com/gokfd/gokfd/internal/cxxname"
)

// A number is what must agree between an element in Go and one in a kernel. Its
// sign need not, since the bits mean the same wherever both can hold the value.
type number struct {
	size    uintptr // 0 for what is no number, such as a struct
	isFloat bool
}

// checkSignature refuses, under a simulator that sanitizes, a type that
// contradicts the kernel's declaration of an argument.
func (k *Kernel) checkSignature(i int, t reflect.Type) error {
	if k.dev.rt.notes() == nil {
		return nil
	}
	info := k.work.Info
	declared, numberNamed := info.Args[i].TypeName, openCLNumber
	if types := cxxname.Parameters(info.Name); declared == "" && len(types) == len(info.Args) {
		declared, numberNamed = types[i], cxxNumber
	}
	name, pointers := elementOf(declared)
	want := numberNamed(name)
	if pointers == 0 && goNumber(t).contradicts(want) {
		return invalid("the kernel takes %s, not %v; convert the value", declared, t)
	}
	if pointers != 1 || !isBuffer(t) {
		return nil
	}
	element := t.Elem().Field(1).Type.Elem().Elem()
	if got := goNumber(element); got.size > 1 && want.size > 1 && got.contradicts(want) { // bytes may stand for anything
		return invalid("the kernel takes %s, not a buffer of %v; if the bits are meant, pass an hsa.View of it", declared, element)
	}
	return nil
}

func (n number) contradicts(other number) bool {
	switch {
	case n.size == 0 || other.size == 0:
		return false
	case n.size == 2: // Go keeps a half in an integer
		return other.size != 2
	}
	return n != other
}

// goNumber returns the numbers that a type is made of.
func goNumber(t reflect.Type) number {
	switch t.Kind() {
	case reflect.Array:
		return goNumber(t.Elem())
	case reflect.Struct:
		return number{}
	case reflect.Complex64, reflect.Complex128:
		return number{t.Size() / 2, true}
	}
	return number{t.Size(), t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64}
}

// elementOf returns the first word, after any sign, of the name of what a type of C++
// or OpenCL is made of, and how many pointers lead to that. The name is empty if it
// would mislead.
func elementOf(declared string) (name string, pointers int) {
	pointers = strings.Count(declared, "*") + strings.Count(declared, "&")
	declared = strings.TrimPrefix(declared, "HIP_vector_type<")
	words := strings.FieldsFunc(declared, func(r rune) bool { return strings.ContainsRune(" ,*&", r) })
	switch {
	case len(words) == 0 || words[0] == "long" && slices.Contains(words, "double"):
		return "", pointers
	case strings.ContainsAny(strings.Replace(declared, "__vector(", "", 1), "<("): // a template, or a function
		return "", pointers
	case words[0] == "unsigned" || words[0] == "signed":
		words = append(words[1:], "int")
	}
	return words[0], pointers
}

// cxxNumber knows the types of the language and of HIP. A name such as float16 can
// only be the user's class or enum.
func cxxNumber(name string) number {
	switch name {
	case "char", "bool":
		return number{1, false}
	case "short", "half", "__half", "__half2", "_Float16", "__bf16":
		return number{2, false}
	case "int":
		return number{4, false}
	case "long":
		return number{8, false}
	case "float":
		return number{4, true}
	case "double":
		return number{8, true}
	}
	return number{}
}

// openCLNumber also knows uint and float4. A name such as int64 is a typedef.
func openCLNumber(name string) number {
	element := strings.TrimRight(name, "0123456789")
	switch name[len(element):] {
	case "", "2", "3", "4", "8", "16":
		return cxxNumber(strings.TrimPrefix(element, "u"))
	}
	return number{}
}
