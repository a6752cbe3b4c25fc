package corpus

import (
	"math"
	"slices"
)

// One function for each file of testdata/corpus. Launches are small, since the
// interpreter runs each of them many times, but nearly all have several
// workgroups and several waves.

func integerCases(r source) []Case {
	return []Case{
		launch("murmur3", 2, 48, out[u32](96), in(random[u8](r, 96*23)), in(below[u32](r, 96, 24)), val[u32](23)),
		launch("hash64", 2, 64, out[u64](128), in(awkward[u64](r, 128)), val(r.Uint64()), val[i32](7)),
		launch("sha_rounds", 1, 33, out[u32](33*8), in(random[u32](r, 33*16)), in(random[u32](r, 64))),
		launch("crc32_rows", 2, 96, out[u32](192), in(random[u8](r, 192*11)), val[u32](11)),
		launch("philox", 3, 40, out[u32](120*4), val(r.Uint32()), val(r.Uint32())),
		launch("divide64", 3, 64, out[u64](192*6), in(awkward[u64](r, 192)), in(awkward[u64](r, 192)), val[u64](0xfedcba9876543210)),
		launch("divide32", 3, 64, out[u32](192*6), out[u16](192*6), in(awkward[u32](r, 192)), in(awkward[u32](r, 192)), val[u32](0x89abcdef)),
		launch("bignum_multiply", 1, 64, out[u64](64*8), in(awkward[u64](r, 64*4)), in(awkward[u64](r, 64*4))),
		launch("bit_tricks", 16, 8, out[u32](128*16), in(awkward[u64](r, 128))),
		launch("blend_pixels", 2, 128, out[u8](1024), in(random[u8](r, 1024)), in(random[u8](r, 1024))),
		launch("mix_audio", 2, 64, out[i16](256*6), in(awkward[i16](r, 256)), in(awkward[i16](r, 256))),
		launch("edit_distance", 2, 32, out[u8](64), in(below[u8](r, 64*12, 3)), in(below[u8](r, 64*12, 3))),
	}
}

func cooperativeCases(r source) []Case {
	return []Case{
		launch("reduce_tree", 3, 256, out[f32](3), in(between[f32](r, 2500, -1, 2)), val[u32](2500)),
		launch("reduce_waves", 2, 1024, out[f64](2), in(between[f64](r, 2048, -1, 1))),
		launch("argmax_rows", 2, 128, out[i32](8), in(between[f32](r, 8*150, -9, 9)), val[i32](150)),
		launch("scan_shuffle", 2, 192, out[i64](384), in(random[i32](r, 384))),
		launch("scan_blelloch", 2, 128, out[u32](512), in(random[u16](r, 512))).withLDS(256 * 4),
		launch("bitonic_sort", 2, 128, inout(awkward[i64](r, 256))).withLDS(128 * 8),
		launch("radix_sort", 2, 128, inout(random[u8](r, 256)), out[u16](256)),
		launch("compact", 3, 100, out[f32](300), out[u32](3), in(between[f32](r, 300, 0, 1)), val[f32](0.6)),
		launch("votes", 3, 128, out[u64](384*3), in(random[u32](r, 384))),
		launch3("transpose", Dim{3, 2, 1}, Dim{16, 16, 1}, out[i16](37*21), in(random[i16](r, 37*21)), val[u32](37), val[u32](21)),
		launch("lds_widths", 2, 64, out[i32](128*6), in(random[i32](r, 128*4))),
	}
}

func atomicCases(r source) []Case {
	return []Case{
		launch("histogram", 4, 128, zeroed[u32](256), in(awkward[u8](r, 3000)), val[u32](3000)),
		launch("atomics_contended", 3, 96, inout(random[u32](r, 4*9)), inout(random[u64](r, 4*9)), in(random[u64](r, 288))),
		launch("atomics_returning32", 2, 40, out[u32](80*4), inout(awkward[u32](r, 80*9)), in(awkward[u32](r, 80))),
		launch("atomics_returning64", 2, 40, out[u64](80*3), inout(awkward[u64](r, 80*9)), in(awkward[u64](r, 80))),
		launch("scatter_add", 3, 128, zeroed[f32](16), zeroed[f64](16), zeroed[f32](16), in(below[u32](r, 384, 16)), in(random[i8](r, 384))),
		launch("hash_set", 4, 96, zeroed[u32](1), workspace[u32](331), in(below[u32](r, 384, 300)), val[u32](331)),
		launch("last_block_sum", 9, 64, out[u64](1), out[u64](9), zeroed[u32](1), in(random[u32](r, 576))),
	}
}

func numericCases(r source) []Case {
	rings, pixels := sparseRows(r, 8, 120)
	rows, entries := sparseRows(r, 90, 9)
	twiddles := series(128, func(i int) f32 {
		sin, cos := math.Sincos(-math.Pi * f64(i/2) / 64)
		return f32([]f64{cos, sin}[i%2])
	})
	return []Case{
		launch3("sgemm_tiled", Dim{2, 2, 1}, Dim{16, 16, 1}, inout(between[f32](r, 19*23, -1, 1)),
			in(between[f32](r, 19*27, -1, 1)), in(between[f32](r, 27*23, -1, 1)), val[i32](19), val[i32](23), val[i32](27), val[f32](0.7)),
		launch3("dgemm_tiled", Dim{2, 3, 1}, Dim{8, 8, 1}, inout(between[f64](r, 17*13, -1, 1)),
			in(between[f64](r, 17*20, -1, 1)), in(between[f64](r, 20*13, -1, 1)), val[i32](17), val[i32](13), val[i32](20), val(-1.3)),
		launch3("sgemm_blocked", Dim{1, 1, 1}, Dim{8, 6, 1}, out[f32](24*32), in(between[f32](r, 9*24, -1, 1)), in(between[f32](r, 9*32, -1, 1)), val[i32](9)),
		launch3("heat3d", Dim{2, 2, 3}, Dim{5, 4, 2}, out[f64](9*7*5), in(between[f64](r, 9*7*5, 250, 400)), val[i32](9), val[i32](7), val[i32](5), val(0.11)),
		launch3("coordinates", Dim{2, 3, 4}, Dim{3, 5, 6}, out[u32](24*90)),
		launch3("blur", Dim{2, 2, 1}, Dim{16, 8, 1}, out[u8](29*13), in(random[u8](r, 29*13)), val[i32](29), val[i32](13)),
		launch("median_filter", 2, 64, out[f32](256), out[i32](256), in(between[f32](r, 130, -2, 2)), in(awkward[i32](r, 130))),
		launch("integrate_csr", 2, 128, out[f32](8), in(random[u16](r, 400)), in(rings), in(below[u32](r, pixels, 400)), in(between[f32](r, pixels, 0, 1)), val[u16](60000)),
		launch("spmv_csr", 2, 64, out[f64](90), in(between[f64](r, 70, -5, 5)), in(rows), in(below[u32](r, entries, 70)), in(between[f64](r, entries, -1, 1)), val[u32](90)),
		launch("nbody", 2, 20, out[f32](40*4), in(between[f32](r, 40*4, 0.1, 3)), val[u32](40), val[f32](0.01)),
		launch3("mandelbrot", Dim{2, 2, 1}, Dim{12, 8, 1}, out[u16](24*16), val(-2.05), val(0.9), val(0.11), val[i32](40)),
		launch("fft128", 2, 64, inout(between[f32](r, 512, -1, 1)), in(twiddles)),
		launch("ieee_f32", 24, 24, out[f32](576*12), in(special[f32](r, 24)), val[u32](24)),
		launch("ieee_f64", 24, 24, out[f64](576*12), in(special[f64](r, 24)), val[u32](24)),
		launch("conversions", 2, 64, out[f32](128*6), out[f64](128*4), out[i64](128*6), in(awkward[i64](r, 128)),
			in(series(128, func(i int) f64 { return math.Ldexp(r.Float64()-0.5, i%32) }))),
	}
}

func inferenceCases(r source) []Case {
	bfloats := func(n int) []u16 {
		values := between[f32](r, n, -50, 50)
		return series(n, func(i int) u16 { return u16(math.Float32bits(values[i]) >> 16) })
	}
	return []Case{
		launch("layer_norm", 2, 64, out[f32](4*100), in(between[f32](r, 4*100, -3, 5)), in(between[f32](r, 100, 0.5, 2)), in(between[f32](r, 100, -1, 1)), val[i32](100), val[f32](1e-5)),
		launch("quantize_q8", 2, 128, out[i8](256), out[f16](8), in(between[f32](r, 256, -4, 4))),
		launch("matvec_q4_q8", 3, 64, out[f32](6), in(random[u32](r, 192*4)), in(between[f16](r, 192, 0, 0.1)), in(random[u32](r, 32*8)), in(between[f16](r, 32, 0, 0.1))),
		launch("dot_bytes", 2, 40, out[i32](80*3), in(random[i8](r, 80*20)), in(random[i8](r, 80*20)), val[u32](5)),
		launch("half_packed", 2, 64, out[f16](256*5), in(between[f16](r, 256, -300, 300)), in(between[f16](r, 256, -250, 250)), val(toFloat[f16](0.37))),
		launch("half_scalar", 2, 64, out[f16](128*8), out[i16](128*2), in(between[f16](r, 128, -70, 70)), in(between[f16](r, 128, -9, 9))),
		launch("matvec_f16", 2, 96, out[f32](6), in(between[f16](r, 6*130, -1, 1)), in(between[f32](r, 130, -1, 1)), val[i32](130)),
		launch("bfloat_axpy", 2, 96, inout(bfloats(192)), in(bfloats(192)), val[f32](-0.41)),
		launch("embed_tokens", 5, 32, out[f32](5*80), in(special[f16](r, 3*80)), in([]i32{2, 0, 1, 1, 2}), val[i64](40)),
	}
}

func controlCases(r source) []Case {
	type polynomial struct {
		Degree, _   u8
		Shift       i16
		Scale       f32
		Coefficient [6]f64
	}
	p := polynomial{Degree: 5, Shift: -40, Scale: 0.03, Coefficient: [6]f64(between[f64](r, 6, -2, 2))}
	return []Case{
		launch("recursion", 2, 40, out[u32](80), in(random[u32](r, 80*21)), val[u32](21)),
		launch("indirect_calls", 4, 48, out[f32](192), in(between[f32](r, 192, -9, 9)), in(random[u8](r, 192))),
		launch("virtual_calls", 2, 64, out[f32](128), in(between[f32](r, 128, -9, 9))),
		launch("private_sort", 2, 33, inout(awkward[i32](r, 66*14)), val[u32](14)),
		launch("private_widths", 2, 33, out[i64](66), in(random[u8](r, 132))),
		launch("register_array", 3, 40, out[f32](120), in(between[f32](r, 120*16, -2, 2)), in(random[u8](r, 120)), val[u32](15)),
		launch("bytecode", 2, 64, out[u32](128), in(random[u8](r, 128*20)), val[u32](20)),
		launch("binary_search", 2, 96, out[i32](192), in(slices.Sorted(slices.Values(below[u32](r, 200, 400)))), in(below[u32](r, 192, 420)), val[i32](200)),
		launch("flat_pointers", 2, 64, inout(random[u32](r, 128*8)), in(random[u32](r, 128))),
		launch("struct_arguments", 2, 48, val[i8](-7), out[f64](96), val[u16](40000), Arg{Data: encode(p)}, val[u8](201), val[i64](279790)),
		launch("register_pressure", 2, 96, out[u32](192), in(random[u32](r, 192+140))),
		launch("accumulation_registers", 2, 64, out[u32](128), in(random[u32](r, 128+270))),
	}
}

func laneCases(r source) []Case {
	return []Case{
		launch("dpp_moves", 1, 128, out[u32](128*8), in(random[u32](r, 128))),
		launch("dpp_scan", 2, 64, out[u32](128), in(random[u32](r, 128))),
		launch("lane_reads", 2, 64, out[u32](128*6), in(random[u32](r, 128))),
		launch("byte_intrinsics", 2, 64, out[u32](128*5), in(random[u32](r, 128*3))),
		launch("dot_halves", 2, 64, out[f32](128), in(random[i8](r, 128*4))),
	}
}

func idiomCases(r source) []Case {
	const groups, group = 24, 4 // many workgroups, since each has one set of uniform values
	const n = groups * group
	return []Case{
		launch("compare_floats", groups, group, out[u32](3*32*n),
			in(alike(r, special[f16](r, 3*n))), in(alike(r, special[f32](r, 3*n))), in(alike(r, special[f64](r, 3*n)))),
		launch("compare_integers", groups, group, out[u32](6*32*n),
			in(alike(r, awkward[i16](r, 3*n))), in(alike(r, awkward[i32](r, 3*n))), in(alike(r, awkward[i64](r, 3*n)))),
		launch("three_way_integers", 2, 48, out[u16](10*n), out[u32](10*n), in(awkward[u16](r, 3*n)), in(awkward[u32](r, 3*n))),
		launch("idioms_f16", groups, group, out[f16](24*n), in(between[f16](r, 3*n, -12, 12))),
		launch("idioms_f32", groups, group, out[f32](24*n), in(between[f32](r, 3*n, -12, 12))),
		launch("idioms_f64", groups, group, out[f64](24*n), in(between[f64](r, 3*n, -12, 12))),
		launch("idioms_bits", groups, group, out[u64](48*n), in(awkward[u64](r, 3*n))),
		launch("half_registers", 2, 48, out[i16](48*n), inout(random[i8](r, 16*n)), in(random[i16](r, 2*n))),
		launch("lds_strided", 2, 64, out[u32](128), in(random[u32](r, 128))),
		launch("atomics_wrapping", 2, 48, out[u32](2*n), inout(below[u32](r, 5*n, 6)), out[u64](2*n), inout(below[u64](r, 5*n, 6)), in(below[u8](r, n, 6))),
		launch("atomics_float", 2, 48, out[f32](2*n), inout(between[f32](r, 5*n, -9, 9)), out[f64](2*n), inout(between[f64](r, 5*n, -9, 9)), in(between[f64](r, n, -9, 9))),
		launch("narrow_floats", 2, 48, out[f32](2*n), out[f16](4*n), in(special[f32](r, n))),
		launch("packing_intrinsics", 2, 48, out[u32](10*n), in(awkward[u32](r, 3*n)), in(between[f32](r, n, -500, 500))),
		launch("functions_f16", groups, group, out[f16](20*n).within(Tolerance{ULPs: 1}), in(between[f16](r, 3*n, 0.1, 12))),
	}
}

// libmCases has the inexact comparisons, but for functions_f16. These are the reasons for the bounds:
//
//   - elementary, trigonometry may be off by 3 ulp: 2 for the device's library, 1 for
//     the host's.
//   - fast_math: __expf, rsqrtf may be off by 3 ulp: 1 for the instruction, 1 for
//     scaling its operand, 1 for the host.
//   - fast_math: __sinf, __cosf, __logf may be off by 2⁻²⁰: near a zero, only the
//     absolute error is small.
//   - functions_f16 may be off by 1 ulp: these instructions are not correctly rounded.
//   - softmax may be off by 6 ulp: the error of expf in both the term and the sum.
//   - activations may be off by 4 ulp or 2⁻²¹: 1 + tanh cancels; 2 ulp of a term up to
//     4.
//   - rope may be off by 2⁻¹⁹: a few ulp of an angle up to 4.
//   - scatter_spheres, scatter_cylinders may be off by 2⁻⁵²: the amplitudes cancel; 1
//     ulp of 1, the intensity at zero angle.
//   - black_scholes may be off by 2⁻⁴³: the difference of two terms up to 127, each
//     within 4 ulp.
func libmCases(r source) []Case {
	library := Tolerance{ULPs: 3}
	return []Case{
		launch("elementary_f32", 2, 64, out[f32](128*18).within(library), in(between[f32](r, 128, -1, 1))),
		launch("elementary_f64", 2, 64, out[f64](128*18).within(library), in(between[f64](r, 128, -1, 1))),
		launch("trigonometry_f32", 2, 96, out[f32](192*3).within(library), in(between[f32](r, 192, -1, 1)), in(random[u8](r, 192))),
		launch("trigonometry_f64", 2, 96, out[f64](192*3).within(library), in(between[f64](r, 192, -1, 1)), in(random[u8](r, 192))),
		launch("exact_libm", 2, 64, out[f32](128*5), out[f64](128*5), in(between[f64](r, 128, -1e9, 1e9)), in(between[f64](r, 128, -9, 9))),
		launch("fast_math", 2, 64, out[f32](128*2).within(library), out[f32](128*3).within(Tolerance{Absolute: 0x1p-20}), in(between[f32](r, 128, -1, 1))),
		launch("softmax", 2, 64, out[f32](4*90).within(Tolerance{ULPs: 6}), in(between[f32](r, 4*90, -8, 8)), val[i32](90)),
		launch("activations", 2, 96, out[f32](192*2).within(Tolerance{ULPs: 4, Absolute: 0x1p-21}), in(between[f32](r, 192, -4, 4))),
		launch("rope", 5, 32, inout(between[f32](r, 5*64, -1, 1)).within(Tolerance{Absolute: 0x1p-19}), val[f32](10000)),
		launch("scatter_spheres", 1, 64, out[f64](64).within(Tolerance{Absolute: 0x1p-52}), in(between[f64](r, 64, 0.03, 0.3)), val(60.0), val(0.15)),
		launch("scatter_cylinders", 1, 64, out[f64](64).within(Tolerance{Absolute: 0x1p-52}), in(between[f64](r, 64, 0.005, 0.6)), val(20.0), val(90.0)),
		launch("black_scholes", 2, 48, out[f64](96).within(Tolerance{Absolute: 0x1p-43}), in(between[f64](r, 96, 60, 127)), in(between[f64](r, 96, 0.1, 3)), val(100.0), val(0.03), val(0.25)),
	}
}
