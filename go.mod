module github.com/gokfd/gokfd

go 1.26.0

require (
	github.com/cilium/ebpf v0.22.0
	github.com/ebitengine/purego v0.11.3
	github.com/google/go-cmp v0.7.0
	github.com/ianlancetaylor/demangle v0.0.0-20260724033716-83e58baca724
	github.com/klauspost/compress v1.21.0
	github.com/rogpeppe/go-internal v1.16.0
	github.com/tinylib/msgp v1.6.5
	github.com/ulikunitz/xz v0.5.18
	github.com/x448/float16 v0.8.4
	golang.org/x/sys v0.51.0
	golang.org/x/tools v0.54.0
)

require github.com/philhofer/fwd v1.2.0 // indirect
