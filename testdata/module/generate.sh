#!/bin/sh
# Rebuilds the code objects in this directory. "go generate ./loader" runs it.
set -eu
cd "$(dirname "$0")"
temp=$(mktemp -d)
trap 'rm -r "$temp"' EXIT
go build -o "$temp/gencode" ../../internal/cmd/gencode
gen() { "$temp/gencode" -compress "$@"; }

init=-fgpu-allow-device-init
gen -o basics.bundle basics.hip $init
gen -o basics-v4.bundle basics.hip $init -mcode-object-version=4
gen -o basics-O0.bundle basics.hip $init -O0
gen -o basics-generic.bundle -compiler clang -targets generic basics.hip $init
gen -o basics-wave64.bundle -compiler clang -targets gfx1030,gfx1100,gfx1151,gfx1201 basics.hip $init -mwavefrontsize64
gen -o basics-preload.bundle -targets gfx90a,gfx942,gfx950 basics.hip $init -mllvm -amdgpu-kernarg-preload-count=16
# One GPU of each family, and generic code for the others.
every=families,generic
gen -o traps.bundle -targets $every traps.hip
gen -o print.bundle -targets $every -devicelibs print.hip -DPRINT
gen -o print-buffered.bundle -devicelibs print.hip -DPRINT -mprintf-kind=buffered
gen -o malloc.bundle -devicelibs print.hip
gen -o opencl.bundle -targets gfx1100 opencl.cl -cl-kernel-arg-info
gen -o ndrange.bundle -devicelibs ndrange.cl -w
gen -o print-opencl.bundle -devicelibs print.cl -Xclang -mlink-builtin-bitcode-postopt
gen -o occupancy.bundle -compiler clang -targets gfx906,gfx908,gfx90a,gfx942,gfx950,gfx1010,gfx1030,gfx1100,gfx1102,gfx1201 occupancy.hip -mcode-object-version=5
gen -o occupancy-cu64.bundle -compiler clang -targets gfx1030,gfx1100,gfx1201 occupancy.hip -mcode-object-version=5 -mcumode -mwavefrontsize64
gen -o features.bundle -compiler clang \
	-targets gfx90a:sramecc+:xnack+,gfx90a:sramecc+:xnack-,gfx90a:sramecc-:xnack- ../../internal/vecadd/vecadd.hip

# A host library of two translation units, as hipcc would link it.
for unit in host1 host2; do
	clang-22 -x hip --target=x86_64-linux-gnu -nogpuinc -nogpulib -O2 -fPIC -cuid=$unit --offload-compress \
		--offload-arch=gfx90a,gfx942,gfx950,gfx1030,gfx1100,gfx1151,gfx1201 -c $unit.hip -o "$temp/$unit.o"
done
ld.lld-22 -shared -s -o host.elf "$temp/host1.o" "$temp/host2.o"
chmod 644 host.elf

# Four translation units, with static kernels of the same names.
for unit in 1 2 3 4; do
	clang-22 -x hip --offload-device-only --offload-compress -nogpuinc -nogpulib -O2 -fuse-cuid=none -DUNIT=$unit \
		--offload-arch=gfx90a,gfx1030,gfx1100,gfx1201 -include ../../cmd/kfdgen/internal/compile/prelude.h units.hip -o "$temp/unit$unit"
done
cat "$temp"/unit? >units.bundle
