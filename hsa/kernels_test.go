package hsa_test

import (
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/simtest"
)

func TestMain(m *testing.M) {
	// These spend their time in the interpreter, or asleep.
	simtest.OnEachKernel(m, "TestModuleKernels", "TestModuleUnderHostileTiming", "TestCopies", "Test.*Stall.*",
		"TestCloseEndsWaitsAndSurvivesAHungKernel", "TestStreamQueryWaitsForNoRoom", "TestCallMayOutliveTheRuntime", "TestBlockedTimelineWriter",
		"TestCopiesTakeHIPsRoutes", "TestLargeTransfersOnAnyNumberOfCores")
}
