package asm

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/gokfd/gokfd/sim/internal/isa/asm/llvmmc"
	"github.com/gokfd/gokfd/sim/internal/isa/fp"
)

// A view is what the decoder and LLVM's text are compared by. It leaves out
// cache policies, and the symbolic immediates of s_waitcnt and the like.
type view struct {
	Name      string
	Operands  []string
	Modifiers map[string]int // none is 0
	Second    *view
}

func (v *view) add(modifier string, bits int) {
	if bits != 0 {
		v.Modifiers[modifier] |= bits
	}
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

// disagreement compares the decoder with a line of LLVM's.
func disagreement(set *Set, wave64 bool, words []uint32, want llvmmc.Line) string {
	code, _ := binary.Append(nil, binary.LittleEndian, words)
	in, err := set.Decode(code, wave64)
	if err == nil && strings.HasPrefix(want.Text, "v_mfma_scale_") {
		in, err = joinScaled(set, in, code[in.Size:])
	}
	problem := ""
	if err != nil {
		problem = err.Error()
	} else if in.Size != len(want.Code) {
		problem = fmt.Sprintf("%d bytes, not %d", in.Size, len(want.Code))
	} else if isVectorLoad(in) && in.SystemScope != systemScope.MatchString(want.Text) {
		problem = fmt.Sprint("SystemScope ", in.SystemScope)
	} else {
		problem = cmp.Diff(parseText(in, want.Text), viewOf(set, in))
	}
	if problem == "" {
		return ""
	}
	return fmt.Sprintf("%s %08x is %q; the decoder (+) has %s", set.Name, words, want.Text, problem)
}

// gfx90a has other names for the same two bits.
var systemScope = regexp.MustCompile(`scope:SCOPE_SYS|sc0( nt)? sc1|glc( slc)? scc`)

func isVectorLoad(in *Inst) bool {
	return (in.Encoding == Flat || in.Encoding == Global || in.Encoding == Buffer) && strings.Contains(in.Name, "_load_")
}

// joinScaled makes one instruction, as LLVM does, of v_mfma_ld_scale_b32 and the
// product that follows it. The scales take two roles that a product lacks.
func joinScaled(set *Set, scales *Inst, rest []byte) (*Inst, error) {
	in, err := set.Decode(rest, true)
	if err != nil {
		return nil, err
	}
	in.Args[Data], in.Args[Data1] = scales.Args[Src0], scales.Args[Src1]
	in.order = append(slices.Clip(in.order), slot{role: Data}, slot{role: Data1})
	in.OpSel, in.OpSelHi = scales.OpSel, scales.OpSelHi
	in.ABID &^= 1 // the name says it
	in.Size += scales.Size
	return in, nil
}

var specialNames = map[uint16]string{
	VCC: "vcc_lo", VCC + 1: "vcc_hi", M0: "m0", Null: "null", Exec: "exec_lo", Exec + 1: "exec_hi",
	SharedBase: "src_shared_base", SharedLimit: "src_shared_limit", PrivateBase: "src_private_base", PrivateLimit: "src_private_limit",
	VCCZ: "src_vccz", ExecZ: "src_execz", SCC: "src_scc",
}

func operandText(set *Set, in *Inst, a Operand) string {
	prefix, first := map[File]string{Scalar: "s", Vector: "v", Accum: "a"}[a.File], int(a.Reg)
	if a.File == Scalar {
		name := specialNames[a.Reg]
		if set.Family == GFX9 && a.Reg >= FlatScratch && a.Reg < VCC {
			name = [...]string{"flat_scratch_lo", "flat_scratch_hi", "xnack_mask_lo", "xnack_mask_hi"}[a.Reg-FlatScratch]
		}
		switch n, isInt := a.Int(); {
		case name != "" && a.Width > 1:
			return strings.TrimSuffix(name, "_lo")
		case name != "":
			return name
		case isInt:
			return strconv.Itoa(int(uint32(n)))
		case a.Reg == Literal:
			return strconv.Itoa(int(in.Literal))
		case a.Reg >= FloatFirst && a.Reg <= FloatLast:
			return fmt.Sprintf("%.6f", InlineFloats[a.Reg-FloatFirst])
		case a.Reg >= TTMP0:
			prefix, first = "ttmp", first-TTMP0
		}
	}
	if a.Width > 1 {
		return fmt.Sprintf("%s[%d:%d]", prefix, first, first+int(a.Width)-1)
	}
	return prefix + strconv.Itoa(first)
}

// roles returns the roles of an instruction's operands as LLVM orders them.
func roles(in *Inst) (all []Role) {
	if in.Encoding == SMEM && in.Args[Offset].Reg == Null {
		return slices.DeleteFunc([]Role{Data, Base}, func(r Role) bool { return in.Args[r].File == None })
	}
	for _, s := range in.order {
		all = append(all, s.role)
	}
	if in.Encoding == Scratch { // the table has the form without a vector offset
		all = []Role{Dst, Addr, Data, Base}
	}
	return slices.DeleteFunc(all, func(r Role) bool { return in.Args[r].File == None || r == Data && in.ToLDS })
}

var symbolicImmediate = regexp.MustCompile(`^s_(wait|delay|sendmsg|[gs]etreg|set_gpr|version|endpgm)|^ds_swizzle`)

func viewOf(set *Set, in *Inst) *view {
	v := &view{Name: in.Name, Modifiers: map[string]int{}}
	if in.Second != nil {
		v.Second = viewOf(set, in.Second)
	}
	for _, r := range roles(in) {
		if r != Dst || !in.ToLDS {
			v.Operands = append(v.Operands, operandText(set, in, in.Args[r]))
		}
	}
	switch {
	case symbolicImmediate.MatchString(in.Name):
	case in.Encoding == SOPP || in.Encoding == SOPK:
		v.add("offset", int(uint16(in.Imm)))
	default:
		v.add("offset", int(in.Imm))
	}
	for name, bits := range map[string]uint8{"neg": in.Neg, "abs": in.Abs, "neg_hi": in.NegHi, "op_sel": in.OpSel, "omod": in.Omod} {
		v.add(name, int(bits))
	}
	for name, value := range map[string]uint8{"cbsz": in.CBSZ, "abid": in.ABID, "blgp": in.BLGP} {
		v.add(name, int(value))
	}
	if in.Encoding == VOP3P { // LLVM shows a bit for each source, if any is unusual
		used := 1<<(len(v.Operands)-flag(in.Args[Dst].File != None)) - 1
		v.add("op_sel_hi", (int(in.OpSelHi)^defaultOpSelHi(in))&used)
	}
	for name, set := range map[string]bool{"clamp": in.Clamp, "offen": in.Offen, "idxen": in.Idxen, "lds": in.ToLDS, "gds": in.GDS} {
		v.add(name, flag(set))
	}
	if s := in.SDWA; s != nil {
		v.add("sext", int(s.Sext))
		v.add("src0_sel", int(s.Src[0]^6))
		v.add("src1_sel", int(s.Src[1]^6)*flag(in.Args[Src1].File != None))
		v.add("dst_sel", int(s.Dst^6))
		v.add("dst_unused", int(s.Unused))
	}
	if d := in.DPP; d != nil {
		v.add(map[bool]string{true: "dpp8", false: "dpp"}[d.Eight], int(d.Control))
		v.add("fi", flag(d.FetchInactive))
		if !d.Eight {
			v.add("row_mask", int(d.RowMask))
			v.add("bank_mask", int(d.BankMask))
			v.add("bound_ctrl", flag(d.BoundCtrl))
		}
	}
	return v
}

func defaultOpSelHi(in *Inst) int {
	return 7 * flag(!strings.Contains(in.Name, "_mix") && !isMFMA(in.order))
}

var (
	token       = regexp.MustCompile(`(?:[^ ,\[(]|\[[^\]]*\]|\([^)]*\))+`)
	cachePolicy = regexp.MustCompile(`^(glc|slc|dlc|scc|sc[01]|nt|nv|off|th:.*|scope:.*)$`)
	isRegister  = regexp.MustCompile(`^([vsa]|ttmp)[\d\[]|^(vcc|exec|flat_scratch|xnack_mask)(_lo|_hi)?$|^(m0|null)$|^src_`)

	namedValues = map[string]int{
		"BYTE_0": 0, "BYTE_1": 1, "BYTE_2": 2, "BYTE_3": 3, "WORD_0": 4, "WORD_1": 5, "DWORD": 6,
		"UNUSED_PAD": 0, "UNUSED_SEXT": 1, "UNUSED_PRESERVE": 2,
	}
	dppPatterns = map[string]int{
		"quad_perm": 0, "row_shl": 0x100, "row_shr": 0x110, "row_ror": 0x120, "wave_shl": 0x12f, "wave_rol": 0x133,
		"wave_shr": 0x137, "wave_ror": 0x13b, "row_mirror": 0x13f, "row_half_mirror": 0x140,
		"row_share": 0x150, "row_newbcast": 0x150, "row_xmask": 0x160,
	}
)

// signedDots has LLVM 23's names for dot products whose inputs are both marked as signed.
var signedDots = map[string]string{"v_dot4_i32_i8": "v_dot4_i32_iu8", "v_dot8_i32_i4": "v_dot8_i32_iu4"}

// parseText reads LLVM's text. The decoded instruction only tells it which
// operand has which role, and how to read a number that could be either of two things.
func parseText(in *Inst, text string) *view {
	first, second, dual := strings.Cut(text, " :: ")
	tokens := token.FindAllString(first, -1)
	v := &view{Name: llvmmc.Mnemonic(tokens[0]), Modifiers: map[string]int{}}
	if name, ok := signedDots[v.Name]; ok && in.Name != v.Name {
		v.Name = name
		v.add("neg", 3)
	}
	if dual && in.Second != nil {
		v.Second = parseText(in.Second, second)
	}
	order := roles(in)
	for _, t := range tokens[1:] {
		n, notNumber := strconv.ParseInt(t, 0, 64)
		switch {
		case strings.HasPrefix(t, "format:"): // the interpreter's tests compare formats by name
		case cachePolicy.MatchString(t), t == "null" && in.Encoding == SMEM && len(v.Operands) == len(order):
		case len(v.Operands) < len(order) && (isRegister.MatchString(t) || !symbolicImmediate.MatchString(in.Name) || t[0] <= '9'):
			v.parseOperand(in, order[len(v.Operands)], t)
		case symbolicImmediate.MatchString(in.Name):
		case notNumber == nil && in.Encoding == SMEM:
			v.add("offset", int(n))
		case notNumber == nil:
			v.add("offset", int(uint16(n)))
		default:
			v.parseModifier(in, t)
		}
	}
	return v
}

func (v *view) parseOperand(in *Inst, role Role, t string) {
	bit := map[Role]int{Src0: 1, Src1: 2, Src2: 4, Dst: 8}[role]
	unwrap := func(modifier, before, after string) {
		if len(t) > len(before) && strings.HasPrefix(t, before) && strings.HasSuffix(t, after) {
			t = t[len(before) : len(t)-len(after)]
			v.add(modifier, bit)
		}
	}
	if _, err := strconv.ParseFloat(t, 64); err != nil {
		unwrap("neg", "-", "")
	}
	unwrap("neg", "neg(", ")")
	unwrap("sext", "sext(", ")")
	if strings.Contains(in.Name, "_mix") {
		unwrap("neg_hi", "|", "|")
	}
	unwrap("abs", "|", "|")
	unwrap("op_sel", "", ".h")
	t = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(t, "lit("), ")"), ".l")

	a := in.Args[role]
	if n, err := strconv.ParseInt(t, 0, 64); err == nil {
		t = strconv.Itoa(int(uint32(n)))
		if a.File == Scalar && a.Reg == Literal && n == int64(uint16(in.Literal)) && strings.Contains(in.Name, "16") {
			t = strconv.Itoa(int(in.Literal)) // LLVM shows the half that is used
		}
		if a.File == Scalar && a.Reg >= FloatFirst && a.Reg <= FloatLast { // or an inline constant's bits
			if x := InlineFloats[a.Reg-FloatFirst]; uint64(n) == fp.Half.Round(x, fp.NearestEven) {
				t = fmt.Sprintf("%.6f", x)
			}
		}
	} else if x, err := strconv.ParseFloat(t, 64); err == nil {
		t = fmt.Sprintf("%.6f", x)
		for _, f := range []fp.Format{fp.Half, fp.BFloat16, fp.Single} { // or a literal's value
			if a.Reg == Literal && f.Round(x, fp.NearestEven) == uint64(in.Literal) {
				t = strconv.Itoa(int(in.Literal))
			}
		}
	}
	v.Operands = append(v.Operands, t)
}

func (v *view) parseModifier(in *Inst, t string) {
	name, text, hasValue := strings.Cut(t, ":")
	n, length := 1, 0
	if x, err := strconv.ParseInt(text, 0, 64); err == nil {
		n = int(x)
	} else if x, ok := namedValues[text]; ok {
		n = x
	} else if hasValue {
		width := max(map[string]int{"quad_perm": 2, "dpp8": 3}[name], 1)
		n = 0
		for item := range strings.SplitSeq(strings.Trim(text, "[]"), ",") {
			x, _ := strconv.Atoi(item)
			n |= x << (width * length)
			length++
		}
	}
	switch base, isDPP := dppPatterns[name]; {
	case isDPP:
		v.add("dpp", base+n)
	case name == "row_bcast":
		v.add("dpp", 0x142+n/16)
	case name == "offset0", name == "offset1":
		v.add("offset", n<<(8*flag(name == "offset1")))
	case name == "mul", name == "div":
		v.add("omod", n/2+2*flag(name == "div"))
	case name == "neg": // of an MFMA on doubles
		v.add("blgp", n)
	case name == "index_key":
		v.add("op_sel", n)
	case name == "neg_lo":
		v.add("neg", n)
	case name == "op_sel_hi":
		v.add(name, (n^defaultOpSelHi(in))&(1<<length-1))
	case name == "op_sel" && in.Encoding == VOP3 && length > len(v.Operands)-flag(in.Args[Dst].File != None) && !strings.Contains(in.Name, "permlane"):
		last := 1 << (length - 1) // the destination's
		v.add(name, n&^last|n&last/last<<3)
	case name == "fi" && in.DPP == nil, name == "bound_ctrl" && in.DPP == nil:
		v.add("op_sel", n<<flag(name != "fi"))
	case name == "byte_sel" && strings.Contains(in.Name, "_sr_"):
		v.add("op_sel", n<<2)
	case name == "byte_sel":
		v.add("op_sel", n>>1|n&1<<1)
	case name == "bitop3":
		v.add("neg", n&7)
		v.add("abs", n>>3&7)
		v.add("omod", n>>6)
	case strings.HasSuffix(name, "_sel") && name != "op_sel":
		v.add(name, n^6)
	default:
		v.add(name, n)
	}
}

// notCompute matches what the decoder takes apart only as far as its name,
// and LLVM's remarks on operands that an instruction cannot have.
var notCompute = regexp.MustCompile(`^$|/\*|^(image|exp|lds_|ds_(param|direct|gws|ordered|bvh))|interp|scalef32|s_atc|prefetch| tfe|scale_offset|src_pops|lds_direct`)
