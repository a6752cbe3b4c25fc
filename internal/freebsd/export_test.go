package freebsd

// Requests and Layouts give the repeated parts of the ABI to the tests, which
// may import package ioctl.
var (
	Requests = map[string]uint32{
		"CREATE_QUEUE": cmdCreateQueue, "DESTROY_QUEUE": cmdDestroyQueue, "CREATE_EVENT": cmdCreateEvent,
		"DESTROY_EVENT": cmdDestroyEvent, "WAIT_EVENTS": cmdWaitEvents, "ALLOC_MEMORY_OF_GPU": cmdAlloc,
		"FREE_MEMORY_OF_GPU": cmdFree, "MAP_MEMORY_TO_GPU": cmdMap, "UNMAP_MEMORY_FROM_GPU": cmdUnmap,
		"IMPORT_DMABUF": cmdImportDmabuf, "RUNTIME_ENABLE": cmdRuntimeEnable,
	}
	Layouts = map[string]any{
		"CREATE_QUEUE": createQueueArgs{}, "DESTROY_QUEUE": idArgs{}, "CREATE_EVENT": createEventArgs{},
		"DESTROY_EVENT": idArgs{}, "WAIT_EVENTS": waitArgs{}, "ALLOC_MEMORY_OF_GPU": allocArgs{},
		"FREE_MEMORY_OF_GPU": freeArgs{}, "MAP_MEMORY_TO_GPU": mapArgs{}, "UNMAP_MEMORY_FROM_GPU": mapArgs{},
		"IMPORT_DMABUF": importArgs{}, "RUNTIME_ENABLE": struct{}{},
	}
)
