package modeltest

// An operation is one kind of step of a program.
type operation struct {
	name   string
	weight int // how often it is picked, relative to the others
	run    func(*worker)
	// It is picked only with all the hazards that it needs, and none that it avoids.
	needs, avoids hazard
}

var operations = []operation{
	{name: "allocate", weight: 20, run: (*worker).allocate},
	{name: "free", weight: 14, run: (*worker).free},
	{name: "share", weight: 8, run: (*worker).share},
	{name: "read host memory", weight: 8, run: (*worker).readHost},
	{name: "write host memory", weight: 6, run: (*worker).writeHost},
	{name: "trim", weight: 3, run: (*worker).trim},
	{name: "ask for free memory", weight: 2, run: (*worker).askMemory},
	{name: "churn memory", weight: 12, run: (*worker).churn, needs: littleMemory},

	{name: "wrap memory", weight: 2, run: (*worker).wrap},
	{name: "pin pages", weight: 2, run: (*worker).pin},
	{name: "export and import", weight: 3, run: (*worker).passOn},
	{name: "upload through a view", weight: 3, run: (*worker).uploadAsBytes},
	{name: "submit a packet", weight: 4, run: (*worker).submit, avoids: timeline},
	{name: "use a queue of its own", weight: 8, run: (*worker).useOwnQueue, avoids: ownQueueAvoids},
	// Nothing tells a queue that waits for a bare signal that it never will come.
	{name: "bridge two streams with a signal", weight: 4, run: (*worker).bridge, avoids: gpuFault | earlyClose},

	{name: "upload", weight: 14, run: (*worker).upload},
	{name: "download", weight: 14, run: (*worker).download},
	{name: "copy", weight: 20, run: (*worker).copy},
	{name: "copy and free the source", weight: 8, run: (*worker).move},
	{name: "copy much", weight: 3, run: (*worker).copyMuch},
	{name: "copy beside copies that wait", weight: 3, run: (*worker).copyBesideWaiting},
	{name: "fill", weight: 10, run: (*worker).fill},
	{name: "upload a block", weight: 4, run: (*worker).uploadPitched},
	{name: "download a block", weight: 4, run: (*worker).downloadPitched},
	{name: "copy a block", weight: 8, run: (*worker).copyPitched},
	{name: "fill a block", weight: 4, run: (*worker).fillPitched},

	{name: "launch", weight: 36, run: (*worker).launch},
	{name: "launch and free an operand", weight: 6, run: (*worker).launchAndFree},
	{name: "launch an OpenCL kernel", weight: 3, run: (*worker).launchOpenCL},
	{name: "ask for occupancy", weight: 1, run: (*worker).askOccupancy},
	{name: "print", weight: 10, run: (*worker).print, needs: printing},
	{name: "load a module", weight: 4, run: (*worker).load},
	{name: "list a module's kernels", weight: 1, run: (*worker).listKernels},
	{name: "free a module", weight: 3, run: (*worker).unload},
	{name: "run a destructor", weight: 6, run: (*worker).destruct, needs: printing},

	{name: "extend a sequence", weight: 8, run: (*worker).extend},
	{name: "change a step", weight: 8, run: (*worker).changeStep},
	{name: "replay", weight: 12, run: (*worker).replay},
	{name: "free a sequence", weight: 2, run: (*worker).freeSequence},

	{name: "open a stream", weight: 5, run: (*worker).openStream},
	{name: "close a stream", weight: 4, run: (*worker).closeStream},
	{name: "record an event", weight: 6, run: (*worker).recordEvent},
	{name: "make a stream wait", weight: 6, run: (*worker).waitForEvent},
	{name: "sync a stream", weight: 5, run: (*worker).syncStream},
	{name: "sync a device", weight: 6, run: (*worker).syncDevice},
	{name: "sync an event", weight: 4, run: (*worker).syncEvent},
	{name: "query an event", weight: 4, run: (*worker).queryEvent},
	{name: "wait for work that is held up", weight: 8, run: (*worker).awaitHeldWork},
	{name: "query a stream", weight: 3, run: (*worker).queryStream},
	{name: "call the host", weight: 5, run: (*worker).callHost, avoids: earlyClose},
	{name: "wait for the host", weight: 5, run: (*worker).waitForHost, avoids: earlyClose},
	{name: "time two events", weight: 3, run: (*worker).timeEvents},
	{name: "describe a device", weight: 1, run: (*worker).describe},

	{name: "pass a wrong argument", weight: 5, run: (*worker).misuse},
	{name: "use what has ended", weight: 5, run: (*worker).useEnded},
	{name: "end what is in use", weight: 4, run: (*worker).endInUse},

	{name: "block a stream", weight: 12, run: (*worker).block},
	{name: "pause the engines", weight: 5, run: (*worker).pause},
	{name: "overfill a blocked stream", weight: 5, run: (*worker).overfill, needs: shortStalls},
	{name: "wait beside a stuck ioctl", weight: 6, run: (*worker).waitBesideIoctl, needs: slowDriver},
	{name: "wait beside a stuck writer", weight: 5, run: (*worker).waitBesideWriter, needs: printing},
}
