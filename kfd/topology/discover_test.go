package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gokfd/gokfd/internal/testutil/topotest"
)

type (
	machine = topotest.Machine
	tree    = topotest.Tree
)

// discover returns the visible GPUs' node numbers beside Discover's results.
func discover(src Source, env ...string) (nodes []int, sys *System, err error) {
	sys, err = Discover(src, topotest.Env(env...))
	for _, g := range sys.GPUs {
		nodes = append(nodes, g.ID)
	}
	return nodes, sys, err
}

// wantDiagnosis checks that err is one line that holds each of words.
func wantDiagnosis(t *testing.T, err error, cause Cause, noHardware bool, words ...string) {
	t.Helper()
	var d *Diagnosis
	if !errors.As(err, &d) || !errors.Is(err, ErrNoGPU) || d.Cause != cause || errors.Is(err, ErrNoHardware) != noHardware {
		t.Fatalf("got %#v, want cause %s and ErrNoHardware %v", err, cause, noHardware)
	}
	for _, w := range words {
		if !strings.Contains(d.Message, w) || strings.Contains(d.Message, "\n") {
			t.Errorf("%q is not one line with %q", d.Message, w)
		}
	}
}

func TestFilters(t *testing.T) {
	m := machine{Tree: topotest.New(110000, 110000, 90010, 100304).Set(3, "unique_id", 0x5c00).Set(4, "unique_id", 0)}
	cases := topotest.FilterCases([4]string{"GPU-abcd0100000000ef", "GPU-abcd0200000000ef", "GPU-0000000000005c00", "GPU-XX"})
	// ROCr throws on an empty item.
	cases = append(cases, topotest.FilterCase{Env: []string{"ROCR_VISIBLE_DEVICES=0,,1"}, Want: []int{0}})
	for _, c := range cases {
		got, sys, err := discover(m, c.Env...)
		for i := range got {
			got[i]--
		}
		if !slices.Equal(got, c.Want) || (err != nil) != (len(got) == 0) || len(got)+len(sys.Hidden) != 4 || len(sys.CPUs) != 1 {
			t.Errorf("%q: got %v, %d hidden, error %v; want %v", c.Env, got, len(sys.Hidden), err, c.Want)
		}
	}
}

func TestUnknownTargetCountsForROCrButNotForHIP(t *testing.T) {
	m := machine{Tree: topotest.New(130000, 110000)}
	for env, want := range map[string][]int{"ROCR_VISIBLE_DEVICES=1": {2}, "ROCR_VISIBLE_DEVICES=0": nil, "HIP_VISIBLE_DEVICES=0": {2}, "HIP_VISIBLE_DEVICES=1": nil} {
		if got, _, _ := discover(m, env); !slices.Equal(got, want) {
			t.Errorf("%s: got nodes %v, want %v", env, got, want)
		}
	}
	_, _, err := discover(machine{Tree: topotest.New(130000)})
	wantDiagnosis(t, err, CauseUnsupported, false, "gfx1300", "gfx950, gfx1010 to gfx1013, gfx1030 to gfx1036, gfx1100 to gfx1103")
}

func TestOverride(t *testing.T) {
	const all, node2 = "HSA_OVERRIDE_GFX_VERSION=", "HSA_OVERRIDE_GFX_VERSION_2="
	for _, c := range []struct {
		tree tree
		env  []string
		want string
	}{
		{topotest.New(100304, 100302), []string{all + "10.3.0"}, "gfx1034>gfx1030 gfx1032>gfx1030"},
		{topotest.New(100304, 100302), []string{all + "10.3.0", node2 + "10.3.1"}, "gfx1034>gfx1030 gfx1032>gfx1031"},
		{topotest.New(100304, 100302, 100305).Deny(1), []string{node2 + "10.3.0"}, "gfx1032>gfx1032 gfx1035>gfx1030"},
		{topotest.New(100304, 100302), []string{node2 + "10.3.0", "ROCR_VISIBLE_DEVICES=1"}, "gfx1032>gfx1030"},
		{topotest.New(100306, 110002), []string{all + "11.0.0"}, "gfx1102>gfx1100"},
		{topotest.New(110509), []string{all + "11.5.1"}, "gfx1159>gfx1151"},
		{topotest.New(120500), []string{all + "12.0.1"}, "gfx1250>gfx1201!"},
		{topotest.New(120509), []string{all + "12.0.1"}, "gfx1259>gfx1201!"},
		{topotest.New(100100), []string{all + "10.3.0"}, "gfx1010>gfx1030"},
		{topotest.New(90012), []string{all + "9.0.10"}, "gfx90c>gfx90a"},
		{topotest.New(120500, 110504, 110700, 110701), nil, "gfx1250>gfx1250! gfx1154>gfx1154 gfx1170>gfx1170 gfx1171>gfx1171"},
		{topotest.New(120001), []string{all + "12.5.0"}, "gfx1201>gfx1250!"},
		{topotest.New(100304), []string{all + " 010.+3.0"}, "gfx1034>gfx1030"},
		{topotest.New(100304), []string{all}, "gfx1034>gfx1034"},
		{topotest.New(100304), []string{all + "0.0.0"}, "gfx1034>gfx1034"},
	} {
		_, sys, err := discover(machine{Tree: c.tree}, c.env...)
		var got []string
		for _, g := range sys.GPUs {
			got = append(got, fmt.Sprintf("%v>%v%s", g.Target, g.CodeTarget(), map[bool]string{false: "!"}[g.Supported()]))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q: got %v, %v; want %s", c.env, got, err, c.want)
		}
	}
	for _, value := range []string{"gfx1030", "10.3", "10.3.0.0", "10.3.0 ", "10.3.a", "64.0.0", "10.256.0", "10.-3.0", "10.9.9"} {
		_, _, err := discover(machine{Tree: topotest.New(100304)}, all+value)
		wantDiagnosis(t, err, CauseOverride, false, fmt.Sprintf("%s%q", all, value))
	}
}

func TestForgottenOverride(t *testing.T) {
	topotest.Both(t, topotest.New(90010, 90010), "mi210-xgmi", func(t *testing.T, tree tree) {
		_, _, err := discover(machine{Tree: tree}, "HSA_OVERRIDE_GFX_VERSION=10.3.0")
		wantDiagnosis(t, err, CauseOverride, false, `HSA_OVERRIDE_GFX_VERSION="10.3.0"`, "gfx90a", "gfx1030")
	})
}

func TestJobWithOneGPUOfEight(t *testing.T) {
	made := topotest.New(slices.Repeat([]int{90010}, 9)...).Set(1, "simd_count", 0).Set(1, "cpu_cores_count", 8).Set(5, "drm_render_minor", 131).Set(4, "drm_render_minor", 140)
	topotest.Both(t, made, "mi210-xgmi", func(t *testing.T, nodes tree) {
		check := func(m machine, reason string) {
			t.Helper()
			got, sys, err := discover(m, "ROCR_VISIBLE_DEVICES=0")
			if !slices.Equal(got, []int{5}) || len(sys.Hidden) != 7 || len(sys.CPUs) != 2 {
				t.Fatalf("got nodes %v and %d hidden, error %v", got, len(sys.Hidden), err)
			}
			for _, h := range sys.Hidden {
				if h.Cause != CauseNotGranted || !strings.Contains(h.Reason, reason) {
					t.Errorf("node %d: %s: %s", h.ID, h.Cause, h.Reason)
				}
			}
		}
		check(machine{Tree: nodes, Root: tree{"dev/kfd": "", "dev/dri/renderD131": ""}}, "--device /dev/dri/renderD")
		for _, n := range []int{2, 3, 4, 6, 7, 8, 9} {
			nodes.Deny(n)
		}
		check(machine{Tree: nodes}, "cgroup")
		_, _, err := discover(machine{Tree: nodes.Deny(5)})
		wantDiagnosis(t, err, CauseNotGranted, false, "cgroup", "scheduler")
	})
}

func TestNoGPU(t *testing.T) {
	const card = "sys/bus/pci/drivers/amdgpu/0000:04:00.0"
	for name, c := range map[string]struct {
		machine
		cause      Cause
		noHardware bool
		word       string
	}{
		"build machine":        {machine{Tree: tree{}, Root: tree{}}, CauseNoDriver, true, "modprobe amdgpu"},
		"WSL":                  {machine{Tree: tree{}, Root: tree{"dev/dxg": ""}}, CauseWSL, true, "native Linux"},
		"kernel without KFD":   {machine{Tree: tree{}, Root: tree{card: ""}}, CauseNoDriver, false, "CONFIG_HSA_AMD"},
		"chroot":               {machine{Tree: tree{}, Root: tree{"dev/kfd": ""}}, CauseNoDriver, true, "mount sysfs"},
		"module without card":  {machine{Tree: topotest.New(), Root: tree{"sys/bus/pci/drivers/amdgpu/bind": "", "sys/module/amdgpu/initstate": ""}}, CauseNoGPUNode, true, "no GPU node"},
		"card that is refused": {machine{Tree: topotest.New(), Root: tree{card: ""}}, CauseNoGPUNode, false, "0000:04:00.0"},
		"bare container":       {machine{Tree: topotest.New(110000), Root: tree{}}, CauseNoDevice, false, "--device /dev/kfd"},
		"no render node":       {machine{Tree: topotest.New(110000), Root: tree{"dev/kfd": ""}}, CauseNotGranted, false, "--device /dev/dri/renderD128"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := discover(c.machine)
			wantDiagnosis(t, err, c.cause, c.noHardware, c.word)
			if c.cause == CauseWSL && strings.Contains(err.Error(), "mod") {
				t.Errorf("%q speaks of a module", err)
			}
			_, _, again := discover(roundTrip(t, c.machine))
			wantDiagnosis(t, again, c.cause, c.noHardware, err.Error())
		})
	}
}

func TestTwoFiltersAndEmptyFilters(t *testing.T) {
	topotest.Both(t, topotest.New(110003, 120001), "assembled-apu-dgpu", func(t *testing.T, tree tree) {
		_, _, err := discover(machine{Tree: tree}, "ROCR_VISIBLE_DEVICES=1", "CUDA_VISIBLE_DEVICES=1")
		wantDiagnosis(t, err, CauseFiltered, false, `ROCR_VISIBLE_DEVICES="1"`, `CUDA_VISIBLE_DEVICES="1"`, "the second counts from 0 within")
		_, _, err = discover(machine{Tree: tree}, "HIP_VISIBLE_DEVICES=")
		wantDiagnosis(t, err, CauseFiltered, false, `HIP_VISIBLE_DEVICES=""`, "empty")
	})
}

func TestOldCardBesideGoodOnes(t *testing.T) {
	topotest.Both(t, topotest.New(90006, 110002, 100302), "three-radeons", func(t *testing.T, tree tree) {
		for _, version := range []int{80003, 90006} {
			got, sys, err := discover(machine{Tree: tree.Set(1, "gfx_target_version", version).Set(1, "capability", 1<<12)})
			if !slices.Equal(got, []int{2, 3}) || err != nil || sys.Hidden[0].Cause != CauseUnsupported {
				t.Errorf("got nodes %v, error %v", got, err)
			}
		}
	})
}

func TestAChipThatIsUnknownIsNamed(t *testing.T) {
	_, _, err := discover(machine{Tree: topotest.New(110509)})
	wantDiagnosis(t, err, CauseUnsupported, false, "gfx1159 is not a known target", "gfx1150 to gfx1154, gfx1170 to gfx1171", "HSA_OVERRIDE_GFX_VERSION=11.5.0")
	_, _, err = discover(machine{Tree: topotest.New(130100)})
	wantDiagnosis(t, err, CauseUnsupported, false, "gfx1310 is not a known target")
	if strings.Contains(err.Error(), "OVERRIDE") {
		t.Errorf("no override can help, yet: %v", err)
	}
}

func TestRavenBehindIOMMUv2(t *testing.T) {
	_, sys, err := discover(machine{Tree: topotest.New(90002, 90002).Set(1, "cpu_cores_count", 8)})
	if err != nil || len(sys.GPUs) != 2 || !sys.GPUs[1].Supported() || !strings.Contains(fmt.Sprint(sys.GPUs[0].Unsupported), "amdgpu.ignore_crat=1") {
		t.Errorf("got %v, %v", sys.GPUs, err)
	}
}

func TestAPUMemoryIsKFDs(t *testing.T) {
	made := topotest.New(110003)
	made["nodes/1/mem_banks/0/properties"] = "heap_type 1\nsize_in_bytes 31433977856\n"
	topotest.Both(t, made, "phoenix-780m", func(t *testing.T, nodes tree) {
		const drm = "sys/class/drm/renderD128/device/"
		root := tree{"dev/dri/renderD128": "", drm + "mem_info_vram_total": "4294967296\n", drm + "mem_info_gtt_total": "31433977856\n"}
		if _, sys, err := discover(machine{Tree: nodes, Root: root}); err != nil || sys.GPUs[0].VRAM != 31433977856 {
			t.Errorf("got %+v, %v", sys.GPUs, err)
		}
	})
}

func TestExplainOpen(t *testing.T) {
	m := machine{Tree: topotest.New(110000), Root: tree{"dev/dri/renderD128": ""}}
	for errno, want := range map[syscall.Errno]struct {
		cause Cause
		word  string
	}{
		syscall.EACCES: {CausePermission, "group"},
		syscall.EPERM:  {CauseNotGranted, "groups won't help"},
		syscall.ENOENT: {CauseNoDevice, "--device /dev/kfd"},
		syscall.ENOMEM: {CauseRefused, "accepted no GPU"},
		syscall.EINVAL: {CauseRefused, "reset or a suspend"},
		syscall.EIO:    {CauseRefused, "dmesg"},
	} {
		err := ExplainOpen(m, "/dev/kfd", &fs.PathError{Op: "open", Path: "/dev/kfd", Err: errno})
		wantDiagnosis(t, err, want.cause, false, "open /dev/kfd: "+errno.Error()+" (", want.word)
		if !errors.Is(err, errno) {
			t.Errorf("%v lost its errno", err)
		}
	}
	err := ExplainOpen(machine{Tree: tree{}, Root: tree{"dev/dxg": ""}}, "/dev/kfd", syscall.ENOENT)
	wantDiagnosis(t, err, CauseWSL, true, "native Linux")
	wantDiagnosis(t, ExplainOpen(&Snapshot{freeBSD: true}, "/dev/kfd", syscall.EACCES), CausePermission, false, "root", "pw groupmod video")
	wantDiagnosis(t, CheckAccess(m, mustRead(t, m.Topology())[1]), CauseNoDevice, false, "/dev/kfd")
}

func BenchmarkDiscover(b *testing.B) {
	for _, gpus := range []int{1, 64, 640} {
		s := &Snapshot{tree: topotest.New(slices.Repeat([]int{90402}, gpus)...).FS()}
		b.Run(fmt.Sprint(gpus), func(b *testing.B) {
			for b.Loop() {
				if _, err := Discover(s, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
