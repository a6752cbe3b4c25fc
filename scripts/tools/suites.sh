# shellcheck shell=bash
# Puts ROCm and other projects' test suites into the Debian 13 system.

suite_packages=(
	xz-utils                                                                            # source packages
	rocminfo libamdhip64-5 rocm-opencl-icd clinfo libclang-common-17-dev                # ROCm's runtimes
	hipcc                                                                               # with HIP's headers, for kfdgen
	rocm-smi promtool cmake make                                                        # they judge kfdinfo
	g++ libgtest-dev libhsakmt-dev llvm-17-dev libdrm-dev libnuma-dev                   # to build kfdtest
	libblas3 libgfortran5                                                               # rocBLAS's reference
	libboost-program-options1.83.0 libfftw3-double3 libfftw3-single3 libsqlite3-0       # rocFFT's
	python3-{sasmodels,pyopencl,pytest,h5py,matplotlib,numexpr,lxml}                    # sasmodels, and what pyFAI imports
)

# hipBLAS links rocSOLVER, which takes 1.5 GB, and which ggml never calls.
stub_rocsolver() {
	debian13_once librocsolver-stub 'lib=/usr/lib/x86_64-linux-gnu
		nm -D --undefined-only $lib/libhipblas.so.0 | sed -n "s/.* \(rocsolver_.*\)/void \1(void) { __builtin_trap(); }/p" >stub.c
		gcc -shared -fPIC -o $lib/librocsolver.so.0 stub.c'
}

build_ggml_test() {
	debian13_once test-backend-ops 'ggml=/usr/src/ggml
		g++ -O0 -std=c++17 -I$ggml/include -I$ggml/src -o /usr/local/bin/test-backend-ops $ggml/tests/test-backend-ops.cpp \
			-l:libggml.so.0 -l:libggml-base.so.0'
}

# kfdtest's tests of suspend and of RAS would suspend this machine, and inject
# errors into a real GPU, so they are not compiled. The program refuses to start
# outside kfdsim, and runs nothing without a filter.
build_kfdtest() {
	debian13_once kfdtest 'thunk=/usr/src/roct-thunk-interface
		printf "%s\n" "#include <stdlib.h>" "#include <err.h>" "__attribute__((constructor(101))) static void guard() {" \
			"if (!getenv(\"KFDSIM\")) errx(2, \"run this under kfdsim\");" "setenv(\"GTEST_FILTER\", \"-*\", 1); }" >guard.cpp
		ls guard.cpp $thunk/tests/kfdtest/src/*.cpp | grep -Ev "/(KFDPMTest|KFDRASTest|RDMA.*)\.cpp" |
			xargs -P "$(nproc)" -n 4 g++ -c -w -O0 -std=gnu++17 -include iomanip \
				-I$thunk/include -I$thunk/tests/kfdtest/include -I/usr/include/libdrm -I/usr/lib/llvm-17/include
		g++ -o /usr/local/bin/kfdtest ./*.o -L/usr/lib/llvm-17/lib -lgtest -lLLVM-17 -lhsakmt -ldrm -ldrm_amdgpu -lnuma'
}

install_ggml() {
	debian13_unpack libhipblas0 &&
		stub_rocsolver &&
		debian13_unpack libggml0/trixie-backports &&
		debian13_unpack libggml0-backend-hip/trixie-backports &&
		debian13_source ggml libggml0/trixie-backports &&
		build_ggml_test
}

install_suites() {
	local name
	debian13_install "${suite_packages[@]}"
	debian13_source roct-thunk-interface libhsakmt-dev
	build_kfdtest
	for name in librocblas0{,-tests,-tests-data} librocrand1{,-tests} libhiprand1 librocfft0{,-tests} python3-{pyfai,silx,fabio}; do
		debian13_unpack "$name"
	done
	debian13_unpack librocprim-tests
	# Backports come and go. Without ggml its tests fail, and the others can still run.
	install_ggml || say "ggml could not be installed from Debian 13's backports"
}
