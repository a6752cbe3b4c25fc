//go:build oracle

package suites

import (
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/suite"
)

func TestOracleRocPRIM(t *testing.T) {
	t.Parallel()
	sample := []share{
		{"test_warp_*", 5}, {"test_intrinsics", 5}, {"test_thread*", 5}, {"test_texture_cache_iterator", 5},
		{"test_block_exchange", 5}, {"test_block_histogram", 5}, {"test_block_load_store", 5}, {"test_block_radix_sort", 5},
		{"test_block_reduce", 5}, {"test_block_scan", 5}, {"test_block_shuffle", 5}, {"test_device_reduce", 2},
	}
	// Each case of a sort, or of an algorithm for the whole device, runs on up to a million items.
	whole := []share{{"test_device_*", 2}, {"test_block_sort_*", 2}, {"test_*", 40}}
	const billionsOfItems = "*Large*:*Over4G*"
	// With segments of 2 to 10 items, a million items are some 170,000 workgroups.
	const tinySegments = "*SegmentedReduce/5.*:*SegmentedReduce/7.*:*SegmentedReduce/9.*:*SegmentedReduce/11.*"
	tests := collection{
		dir:    programs + "librocprim-tests",
		shares: choose(t, sample, whole),
		filter: "-" + billionsOfItems + ":" + tinySegments,
	}
	onGPUs(t, withOldGPUs(t, "gfx900"), func(t *testing.T, c suite.Command) {
		tests.run(t, c, 79)
	})
}
