// Package topology finds AMD GPUs by reading the tree of small text files in
// which KFD describes a machine. That opens no device, so it neither wakes a GPU
// nor needs permission to use one.
//
// [Discover] answers the usual question: which GPUs may this process use, in
// which order, and if none, why not? It gives ROCR_VISIBLE_DEVICES,
// HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES and HSA_OVERRIDE_GFX_VERSION the
// meaning that they have to ROCr and HIP. [Read] parses a tree with no such
// policy. A [Snapshot] stands in for a machine that is somewhere else.
// [Node.Usage] says how much of a GPU's memory is in use, and how busy and hot it is.
//
// Discover and Read read only what it takes to choose a GPU. Links, caches and names, which
// can run to thousands of files, are read by the methods that return them.
package topology
