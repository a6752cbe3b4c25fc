// Package modeltest runs random programs over the whole public API of package
// hsa on the simulator, and compares them with a model on the CPU. It has only
// tests. With GOKFD_TEST_DEVICE=real, the programs use this machine's GPUs.
//
// A seed picks a scenario: the GPUs, the runtime's options and what goes wrong.
// Workers then run on goroutines of their own. They share the runtime, its
// devices, some streams and some modules, but each has its own buffers and
// knows every byte that they should hold.
//
// A worker orders two uses of a buffer only if the API's promises have not
// ordered them already, and then by a random one of the ways that the API has.
// So its program has no race, and the model can apply each call as it is made.
// A wait that covers too little, or memory that is reused too early, shows as a
// wrong byte.
//
// To add a call, write a method of worker that makes it through worker.attempt
// or worker.queue and updates the model, and list that in operations.
package modeltest

//go:generate go run ../../../internal/cmd/gencode -targets generic -compiler clang -compress -o ../../../testdata/runtime/model.bundle ../../../testdata/runtime/model.hip
//go:generate go run ../../../internal/cmd/gencode -targets generic -compiler clang -compress -devicelibs -o ../../../testdata/runtime/model-hostcall.bundle ../../../testdata/runtime/model.hip -DSERVICES -fgpu-allow-device-init
//go:generate go run ../../../internal/cmd/gencode -targets generic -compiler clang -compress -devicelibs -o ../../../testdata/runtime/model-buffered.bundle ../../../testdata/runtime/model.hip -DSERVICES -fgpu-allow-device-init -mprintf-kind=buffered
//go:generate go run ../../../internal/cmd/gencode -targets generic -compiler clang -compress -devicelibs -o ../../../testdata/runtime/model-opencl.bundle ../../../testdata/runtime/model.cl
