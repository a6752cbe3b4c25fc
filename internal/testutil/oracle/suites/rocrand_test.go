//go:build oracle

package suites

import (
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/suite"
)

func TestOracleRocRAND(t *testing.T) {
	t.Parallel()
	sample := []share{{"test_rocrand_kernel_scrambled_*", 0}, {"test_rocrand_kernel_*", 4}}
	whole := []share{{"test_rocrand_kernel_scrambled_*", 1}, {"test_rocrand_kernel_*", 100}, {"test_*", 2}}
	const largeOutput = "*_range" // 2²⁶ numbers a case
	// The host's LFSR113 generator seeds each of its many engines by stepping through
	// all those before it. It is parameter 5 of the tests that take a generator.
	const quadraticSeeding = "rocrand_lfsr113_prng_tests.*:rocrand_generate*/5:*initialize_generator_test/5"
	tests := collection{
		dir:    programs + "librocrand1-tests",
		shares: choose(t, sample, whole),
		filter: "-" + largeOutput + ":" + quadraticSeeding,
	}
	onEachGPU(t, func(t *testing.T, c suite.Command) {
		tests.run(t, c, 44)
	})
}
