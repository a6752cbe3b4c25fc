package modeltest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/gokfd/gokfd/hsa"
)

// A hazard is a set of things that make a program's life harder.
type hazard uint

const (
	cancellation  hazard = 1 << iota // waits have contexts that end at once or soon
	shortStalls                      // the stall limit is shortStall
	littleMemory                     // VRAM and GTT run out
	failingDriver                    // driver calls fail at random
	slowDriver                       // or take their time
	gpuFault                         // one GPU faults in mid-program
	earlyClose                       // the runtime is closed in mid-program
	printing                         // kernels print, and modules have constructors and destructors
	guardPages                       // GOKFD_GUARD=1
	timeline                         // hsa.WithTimeline
	lateIndices                      // queues start just below index 2^32
	hostileTiming                    // the simulator has a seed
)

var hazardNames = []string{
	"cancellation", "short stalls", "little memory", "failing driver", "slow driver", "GPU fault", "early Close",
	"printing", "guard pages", "timeline", "late indices", "hostile timing",
}

func (h hazard) String() string {
	var names []string
	for i, name := range hazardNames {
		if h&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return "[" + strings.Join(names, ", ") + "]"
}

const shortStall = 30 * time.Millisecond

// A machine is the hardware and kernel.
type machine struct {
	real        bool // it is not simulated
	profiles    string
	kfdMinor    uint32
	sdmaOff     bool // by HSA_ENABLE_SDMA
	noSDMASlots bool
	noPeers     bool
	// cannot lists the hazards that the machine has no means for.
	cannot hazard
}

var machines = []machine{
	{profiles: "gfx1100"},
	{profiles: "gfx1100-smallbar,gfx1100-smallbar"},
	{profiles: "gfx90a,gfx90a"}, // whose link takes three engines
	{profiles: "gfx1103-freebsd", cannot: gpuFault | printing},
	{profiles: "gfx1103,gfx1201", kfdMinor: 23},
	{profiles: "gfx942,gfx900,gfx908"},
	{profiles: "gfx1100-smallbar,gfx1030-noatomics", cannot: printing},
	{profiles: "gfx1201,gfx1100", sdmaOff: true},
	{profiles: "gfx1151-freebsd", cannot: gpuFault | printing},
	{profiles: "gfx906,gfx1010,gfx1200", noPeers: true},
	{profiles: "gfx950,gfx950", kfdMinor: 23},
	{profiles: "gfx1151,gfx1100-smallbar", noSDMASlots: true},
	{profiles: "gfx90a,gfx1030", kfdMinor: 11, cannot: gpuFault},
}

func (m machine) gpus() int { return strings.Count(m.profiles, ",") + 1 }

// leadHazards holds the hazard that each seed is sure to have. Its length has no
// factor in common with that of machines, so that all pairs come up.
var leadHazards = []hazard{
	printing, shortStalls, gpuFault, cancellation, littleMemory, gpuFault | littleMemory, failingDriver, earlyClose,
	timeline | printing, gpuFault | guardPages, slowDriver, lateIndices,
}

// A scenario is all that a seed decides before the program starts.
type scenario struct {
	seed uint64
	machine
	hazards hazard
	workers int
	// services names the bundle whose kernels print.
	services string
	fault    hsa.FaultKind
	// island keeps the first GPU from ever waiting for another, or another for it.
	island bool
	// overrides has options set guard pages and SDMA, against the environment.
	overrides bool
	// hidesGPU gives the machine one more, which the runtime is told to leave out.
	hidesGPU bool
	// twoFaults has a second GPU fault too.
	twoFaults bool
}

func newScenario(seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	s := scenario{
		seed:     seed,
		machine:  machines[seed%uint64(len(machines))],
		hazards:  leadHazards[seed%uint64(len(leadHazards))],
		workers:  pick(random, []int{1, 1, 1, 1, 2, 2, 4, 8, 16, 64}),
		services: pick(random, []string{"model-hostcall.bundle", "model-buffered.bundle"}),
		fault:    pick(random, []hsa.FaultKind{hsa.MemoryFault, hsa.Trap, hsa.Reset}),
	}
	for i := range hazardNames {
		if random.IntN(8) == 0 {
			s.hazards |= 1 << i
		}
	}
	if random.IntN(2) == 0 {
		s.hazards |= hostileTiming
	}
	s.hazards &^= s.cannot
	s.island = s.has(gpuFault) && random.IntN(3) > 0
	s.overrides = random.IntN(2) == 0
	s.hidesGPU = s.gpus() > 1 && random.IntN(4) == 0
	s.twoFaults = s.has(gpuFault) && s.gpus() > 1 && random.IntN(3) == 0
	return s
}

func (s scenario) has(h hazard) bool { return s.hazards&h == h }

func (s scenario) hasAny(h hazard) bool { return s.hazards&h != 0 }

func (s scenario) String() string {
	text := fmt.Sprintf("seed %d: %d goroutines on %+v with %v", s.seed, s.workers, s.machine, s.hazards)
	if s.has(printing) {
		text += ", " + s.services
	}
	if s.has(gpuFault) {
		text += fmt.Sprintf(", %v, island %v, two faults %v", s.fault, s.island, s.twoFaults)
	}
	return text
}

func pick[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }
