//go:build oracle

package isa

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gokfd/gokfd/internal/gfx"
	"github.com/gokfd/gokfd/internal/testutil/testenv"
	"github.com/gokfd/gokfd/loader"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// An irType is a scalar or vector type of LLVM's.
type irType struct {
	element     string
	count, bits int // of elements; in each
	float       fp.Format
}

func parseIRType(s string) irType {
	t := irType{element: s, count: 1}
	if n, element, ok := strings.Cut(s, "x"); ok {
		t.count, _ = strconv.Atoi(n)
		t.element = element
	}
	t.float = map[string]fp.Format{"half": fp.Half, "bfloat": fp.BFloat16, "float": fp.Single, "double": fp.Double}[t.element]
	if t.bits = int(1 + t.float.Exp + t.float.Frac); t.float.Exp == 0 {
		t.bits, _ = strconv.Atoi(t.element[1:])
	}
	return t
}

func (t irType) String() string {
	if t.count == 1 {
		return t.element
	}
	return fmt.Sprintf("<%d x %s>", t.count, t.element)
}

// random returns a value whose elements are often at some edge.
func (t irType) random(rng *rand.Rand) (x uint64) {
	for i := range t.count {
		ones := uint64(1)<<t.bits - 1
		e := [...]uint64{0, 1, ones, ones >> 1, ones>>1 + 1, 100, rng.Uint64N(40), rng.Uint64() >> rng.UintN(64), rng.Uint64(), rng.Uint64()}[rng.IntN(10)]
		if f := t.float; f.Exp != 0 {
			near := func(scale float64) uint64 { return f.Round(rng.Float64()*scale, fp.NearestEven) }
			half := f.Round(float64(rng.IntN(9))/2, fp.NearestEven)
			e = [...]uint64{0, f.Inf(), f.Inf() | 1<<(f.Frac-1), f.Inf() - 1, rng.Uint64N(1 << f.Frac), rng.Uint64N(f.Inf()),
				rng.Uint64N(f.Inf()), half, half, near(1), near(4), near(4), near(300), near(6e9)}[rng.IntN(14)] | rng.Uint64N(2)*f.Sign()
		}
		x |= e & ones << (i * t.bits)
	}
	return x
}

// same reports whether two results agree. Any NaN is as good as another.
func (t irType) same(got, want, ulp uint64) bool {
	for i := range t.count {
		g, w := got>>(i*t.bits)&(1<<t.bits-1), want>>(i*t.bits)&(1<<t.bits-1)
		element := dataType{float: t.float}
		if max(g, w)-min(g, w) > ulp && (!element.isNaN(g) || !element.isNaN(w)) && (ulp == 0 || (g|w)&^t.float.Sign() != 0) {
			return false
		}
	}
	return true
}

// An expression is one expansion of a line of testdata/isa/folded.txt.
type expression struct {
	result     irType
	args       []irType
	statements []string
	ulp        uint64
	options    []string

	inputs [samples][3]uint64
	want   [samples]*uint64 // nil where the result is undefined
}

const samples = 48

var (
	expressionLine = regexp.MustCompile(`^(.*)T=(\S+) (\w+)\((.*?)\): (.*)$`)
	choices        = regexp.MustCompile(`\{[^}]*\}`)
	typeVariable   = regexp.MustCompile(`\bT\b`)
	splat          = regexp.MustCompile(`splat\(([^)]*)\)`)
	numbered       = regexp.MustCompile(`%(\d)`)
)

func readExpressions(t *testing.T) (all []*expression) {
	rng := rand.New(rand.NewPCG(5, 6))
	for line := range strings.Lines(string(testenv.Testdata(t, "isa/folded.txt"))) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		m := expressionLine.FindStringSubmatch(line)
		if m == nil {
			t.Fatalf("malformed line %q", line)
		}
		for name := range strings.SplitSeq(m[2], ",") {
			typ := parseIRType(name)
			for choice := range strings.Count(choices.FindString(m[5]), "|") + 1 {
				e := &expression{options: strings.Fields(m[1]), result: parseIRType(typeVariable.ReplaceAllString(m[3], name))}
				e.ulp, _ = strconv.ParseUint(strings.Trim(m[1], "ulp= "), 10, 64)
				body := choices.ReplaceAllStringFunc(m[5], func(s string) string { return strings.Split(s[1:len(s)-1], "|")[choice] })
				if typ.count == 1 {
					body = splat.ReplaceAllString(body, "$1")
				}
				body = splat.ReplaceAllString(body, "splat ("+typ.element+" $1)")
				e.statements = strings.Split(typeVariable.ReplaceAllString(body, typ.String()), "; ")
				for i, arg := range strings.Split(typeVariable.ReplaceAllString(m[4], name), ",") {
					e.args = append(e.args, parseIRType(arg))
					for s := range e.inputs {
						if e.inputs[s][i] = e.args[i].random(rng); i > 0 && s%8 == 0 && e.args[i] == e.args[0] {
							e.inputs[s][i] = e.inputs[s][0]
						}
					}
				}
				all = append(all, e)
			}
		}
	}
	return all
}

// body returns statements that compute the i64 %result from %a64, %b64 and %c64.
func (e *expression) body(pointer string) string {
	var b strings.Builder
	for i, t := range e.args {
		cast := map[bool]string{true: "bitcast", false: "trunc"}[t.count*t.bits == 64]
		fmt.Fprintf(&b, "%%%[1]cbits = %[2]s i64 %%%[1]c64 to i%[3]d\n%%%[1]c = bitcast i%[3]d %%%[1]cbits to %[4]v\n", 'a'+i, cast, t.count*t.bits, t)
	}
	for i, s := range e.statements {
		if !strings.HasPrefix(s, "store") {
			fmt.Fprintf(&b, "%%v%d = ", i+1)
		}
		b.WriteString(numbered.ReplaceAllString(s, "%v$1") + "\n")
	}
	bits := e.result.count * e.result.bits
	fmt.Fprintf(&b, "%%bits = bitcast %v %%v%d to i%d\n", e.result, len(e.statements), bits)
	fmt.Fprintf(&b, "%%result = %s i%d %%bits to i64\n", map[bool]string{true: "bitcast", false: "zext"}[bits == 64], bits)
	// The metadata lets the compiler choose the hardware's own atomics.
	const atomic = `syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !{}, !amdgpu.ignore.denormal.mode !{}`
	return strings.NewReplacer("PTR", pointer, "ATOMIC", atomic).Replace(b.String())
}

func tool(t *testing.T, input string, program string, args ...string) []byte {
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%.400s", program, err, &stderr)
	}
	return out
}

var returned = regexp.MustCompile(`(?m)^  ret i64 (.*)$`)

// fold has opt work out every expression on its inputs.
func fold(t *testing.T, all []*expression) {
	var ir strings.Builder
	ir.WriteString("target triple = \"amdgcn-amd-amdhsa\"\n")
	for n, e := range all {
		body := strings.ReplaceAll(e.body("ptr addrspace(5)"), " volatile", "")
		if e.has("mem") {
			body = "%p = alloca [16 x i8], align 16, addrspace(5)\n" + body
		}
		for s, in := range e.inputs {
			constants := strings.NewReplacer("%a64", fmt.Sprint(in[0]), "%b64", fmt.Sprint(in[1]), "%c64", fmt.Sprint(in[2]))
			fmt.Fprintf(&ir, "define i64 @f%d_%d() {\n%sret i64 %%result\n}\n", n, s, constants.Replace(body))
		}
	}
	out := tool(t, ir.String(), "opt-22", "-S", "-mcpu=gfx1100", "-passes=lower-atomic,sroa,instcombine<no-verify-fixpoint>")
	results := returned.FindAllSubmatch(out, -1)
	if len(results) != len(all)*samples {
		t.Fatalf("opt returned %d functions of %d", len(results), len(all)*samples)
	}
	for n, e := range all {
		known := 0
		for s := range e.want {
			if x, err := strconv.ParseInt(string(results[n*samples+s][1]), 10, 64); err == nil {
				e.want[s] = new(uint64(x))
				known++
			}
		}
		if known < samples/5 {
			t.Errorf("opt folds %q for only %d inputs of %d", e.statements, known, samples)
		}
	}
}

// A flavour is one way to put an expression in a kernel.
type flavour struct {
	name, pointer, setup string
}

var (
	uniformFlavour = flavour{name: "uniform"}
	memoryFlavours = []flavour{
		{"global", "ptr addrspace(1)", "%p = getelementptr [16 x i8], ptr addrspace(1) %work, i32 %i"},
		{"lds", "ptr addrspace(3)", "%p = getelementptr [16 x i8], ptr addrspace(3) @lds, i32 %i"},
		{"flat", "ptr", "%p = getelementptr [16 x i8], ptr %flat, i32 %i"},
		{"private", "ptr addrspace(5)", "%two = alloca [32 x i8], align 16, addrspace(5)\n%odd = and i32 %i, 1\n%p = getelementptr [16 x i8], ptr addrspace(5) %two, i32 %odd"},
		{"buffer", "ptr addrspace(7)", "%buffer = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %work, i16 0, i64 1024, i32 822243244)\n" +
			"%p = getelementptr [16 x i8], ptr addrspace(7) %buffer, i32 %i"},
	}
)

func (e *expression) has(option string) bool { return slices.Contains(e.options, option) }

func (e *expression) flavours(target string) []flavour {
	switch {
	case e.has("gfx12") && !strings.HasPrefix(target, "gfx12"):
		return nil
	case e.has("mem") && strings.Contains(e.statements[1], "_wrap"): // which LLVM cannot do on a buffer
		return memoryFlavours[:len(memoryFlavours)-1]
	case e.has("mem"):
		return memoryFlavours
	case e.has("uniform"):
		return []flavour{uniformFlavour}
	}
	return []flavour{{name: "vector"}, uniformFlavour}
}

func (e *expression) kernel(name string, f flavour) string {
	index := "workitem"
	if f == uniformFlavour {
		index = "workgroup"
	}
	var loads strings.Builder
	for i := range e.args {
		fmt.Fprintf(&loads, "%%%[1]cat = getelementptr [3 x i64], ptr addrspace(4) %%in, i32 %%i, i32 %[2]d\n%%%[1]c64 = load i64, ptr addrspace(4) %%%[1]cat\n", 'a'+i, i)
	}
	return fmt.Sprintf(`define amdgpu_kernel void @%s(ptr addrspace(1) %%out, ptr addrspace(4) %%in, ptr addrspace(1) %%work, i64 %%number) {
%%i = call i32 @llvm.amdgcn.%s.id.x()
%%moved = xor i64 %%number, 1
%%flat = inttoptr i64 %%moved to ptr
%s
%s%s%%at = getelementptr i64, ptr addrspace(1) %%out, i32 %%i
store i64 %%result, ptr addrspace(1) %%at
ret void
}
`, name, index, f.setup, &loads, e.body(f.pointer))
}

// Without ECC the compiler uses loads of half a register. On gfx12 it names
// halves only if asked to, and the corpus covers the other way.
var builds = flag.String("builds", "gfx90a -mattr=-sramecc,gfx950,gfx1030,gfx1100,gfx1170,gfx1201 -mattr=+real-true16",
	"`list` of targets for TestOracleFoldedExpressions, each with any options for llc")

// TestOracleFoldedExpressions holds the interpreter to LLVM from both sides:
// its code generator says which instructions an expression means, and its
// optimizer says what the value is.
func TestOracleFoldedExpressions(t *testing.T) {
	all := readExpressions(t)
	fold(t, all)
	t.Logf("%d expressions", len(all))
	for build := range strings.SplitSeq(*builds, ",") {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			target, options, _ := strings.Cut(build, " ")
			var ir strings.Builder
			ir.WriteString("@lds = internal addrspace(3) global [1024 x i8] poison, align 16\n")
			for n, e := range all {
				for _, f := range e.flavours(target) {
					ir.WriteString(e.kernel(fmt.Sprint(f.name, n), f))
				}
			}
			object := compileIR(t, ir.String(), target, strings.Fields(options)...)
			for n, e := range all {
				for _, f := range e.flavours(target) {
					e.check(t, loadObject(t, object, target, fmt.Sprint(f.name, n)), f)
				}
			}
		})
	}
}

// codeGenerator returns the command that turns IR into an object. LLVM 23 comes with no
// llc, so its clang stands in, with the optimizer off.
func codeGenerator(target string, options []string) []string {
	if !gfx.ByName(target).NeedsLLVM23 {
		return append([]string{"llc-22", "-mtriple=amdgcn-amd-amdhsa", "-mcpu=" + target, "-filetype=obj"}, options...)
	}
	command := []string{
		testenv.LLVM("clang", target), "-cc1", "-triple", "amdgcn-amd-amdhsa", "-target-cpu", target,
		"-emit-obj", "-O2", "-disable-llvm-passes", "-x", "ir",
	}
	for _, option := range options {
		if feature, ok := strings.CutPrefix(option, "-mattr="); ok {
			command = append(command, "-target-feature", feature)
		} else {
			command = append(command, "-mllvm", option)
		}
	}
	return command
}

func compileIR(t *testing.T, ir, target string, options ...string) *loader.CodeObject {
	object, linked := filepath.Join(t.TempDir(), "k.o"), filepath.Join(t.TempDir(), "k.hsaco")
	command := codeGenerator(target, options)
	tool(t, ir, command[0], append(command[1:], "-o", object)...)
	tool(t, "", "ld.lld-22", "-shared", "-o", linked, object)
	code, err := os.ReadFile(linked)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := loader.Parse(code)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func (e *expression) check(t *testing.T, r *rig, f flavour) {
	var got [samples]uint64
	group, work := uint16(samples), share(r.mem, make([]byte, 1024))
	if f == uniformFlavour {
		group = 1
	}
	r.Workers = 1
	// The kernel undoes the change to the flat address, which hides from the compiler that it is global.
	if err := r.line(samples, group, share(r.mem, got[:]), share(r.mem, e.inputs[:]), work, work^1).run(t); err != nil {
		t.Errorf("%s %q: %v", r.kernel.Name, e.statements, err)
		return
	}
	for s, want := range e.want {
		if want != nil && !e.result.same(got[s], *want, e.ulp) {
			t.Errorf("%s %q of %#x = %#x, want %#x", r.kernel.Name, e.statements, e.inputs[s][:len(e.args)], got[s], *want)
			return
		}
	}
}

// The compiler can turn an atomic on one address into a scan across the wave,
// which uses each family's DPP patterns and row permutes.
func TestOracleWaveScan(t *testing.T) {
	const ir = `define amdgpu_kernel void @scan(ptr addrspace(1) %values, ptr addrspace(1) %sum) {
%i = call i32 @llvm.amdgcn.workitem.id.x()
%at = getelementptr i32, ptr addrspace(1) %values, i32 %i
%value = load i32, ptr addrspace(1) %at
%take = icmp ne i32 %value, 0
br i1 %take, label %add, label %done
add:
%before = atomicrmw add ptr addrspace(1) %sum, i32 %value syncscope("agent") monotonic
store i32 %before, ptr addrspace(1) %at
br label %done
done:
ret void
}`
	eachTarget(t, func(t *testing.T, target string) {
		for _, lanes := range []uint16{32, 64} {
			if lanes == 32 && strings.HasPrefix(target, "gfx9") {
				continue
			}
			object := compileIR(t, ir, target, "-amdgpu-atomic-optimizer-strategy=DPP", fmt.Sprint("-mattr=+wavefrontsize", lanes))
			values, want, sum := make([]uint32, lanes), make([]uint32, lanes), []uint32{0, 0}
			for i := range values {
				if values[i] = uint32(i * i % 7 * 1000003); values[i] != 0 {
					want[i], sum[1] = sum[1], sum[1]+values[i]
				}
			}
			r := loadObject(t, object, target, "scan")
			r.Stats = new(Stats)
			r.line(uint32(lanes), lanes, share(r.mem, values), share(r.mem, sum)).mustRun(t)
			if fmt.Sprint(values) != fmt.Sprint(want) || sum[0] != sum[1] || !r.Stats.Opcodes()["v_readlane_b32"] {
				t.Errorf("wave of %d: got %v and %d, want %v and %d, by a scan", lanes, values, sum[0], want, sum[1])
			}
		}
	})
}
