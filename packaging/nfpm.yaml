# scripts/release runs nfpm in a directory that holds bin and share.
name: gokfd
arch: ${GOKFD_ARCH}
version: ${GOKFD_VERSION}
version_schema: none
section: devel
priority: optional
maintainer: ${GOKFD_MAINTAINER}
homepage: https://github.com/gokfd/gokfd
license: MIT
description: |
  AMD GPU compute tools that need no ROCm
  These programs talk to the kernel's KFD driver directly. They list GPUs
  (kfdinfo), test the driver (kfdcheck, vecadd), run a kernel (kfdrun), write
  Go bindings for kernels (kfdgen), trace any program's calls to the driver
  (kfdtrace), and give a program a simulated GPU (kfdsim) or the real driver
  on a virtual one (kfdvm).
depends:
  - libc6 # vecadd can load hipRTC
suggests:
  - qemu-system-x86 # for kfdvm; the rest are for kfdgen
  - clang
  - lld
  - libamdhip64-dev
  - rocm-device-libs
contents:
  - { src: bin/*, dst: /usr/bin/ }
  - { src: share/man/man1/*, dst: /usr/share/man/man1/ }
  - { src: share/doc/gokfd, dst: /usr/share/doc/gokfd, type: tree }
