//go:build amd64 || arm64

package ptrace

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/gokfd/gokfd/internal/rawmem"
	"github.com/gokfd/gokfd/kfd/ioctl"
	"github.com/gokfd/gokfd/trace"
	"github.com/gokfd/gokfd/trace/ebpf"
)

// These tests trace copies of the test binary, which send KFD's requests to
// /dev/null. The oracles of kfdtrace trace ROCr and HIP.

const roleEnv = "PTRACE_TEST_ROLE"

// Go never ends the first thread, so no tracer may get it.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	role := os.Getenv(roleEnv)
	if role == "" {
		os.Exit(m.Run())
	}
	play(role)
	syscall.Exit(0)
}

var gpuIDs = [2]uint32{0xd3a1, 0xbeef}

func play(role string) {
	null, _ := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	send := func(req ioctl.Request, arg unsafe.Pointer) { _ = ioctl.System().Ioctl(null, req, arg) }
	setEvent := func(id uint32) { send(ioctl.AMDKFD_IOC_SET_EVENT, unsafe.Pointer(&ioctl.SetEventArgs{EventID: id})) }
	switch role {
	case "calls":
		send(0x4b33, nil) // a terminal's KDGKBTYPE
		send(ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU, unsafe.Pointer(&ioctl.MapMemoryToGPUArgs{
			Handle: 1, DeviceIDsArrayPtr: uint64(uintptr(unsafe.Pointer(&gpuIDs))), NDevices: 2,
		}))
		send(ioctl.AMDKFD_IOC_SET_EVENT, nil)
		dup, _ := unix.FcntlInt(uintptr(null), unix.F_DUPFD_CLOEXEC, 50)
		_, _ = unix.Mmap(dup, 0x3000, 0x1000, unix.PROT_READ, unix.MAP_SHARED)
		unix.Close(dup)
		_, _ = unix.Mmap(dup, 0, 0x1000, unix.PROT_READ, unix.MAP_SHARED) // no longer a device
		_, _ = unix.Open("/dev/dri/renderD999", unix.O_RDWR, 0)
		_ = child("one").Run()
	case "edge": // a path and an argument that end where memory does
		size := os.Getpagesize()
		pages, _ := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		_ = unix.Mprotect(pages[size:], unix.PROT_NONE)
		const path = "/dev/dri/renderD998\x00"
		copy(pages[size-len(path):], path)
		_, _, _ = unix.Syscall(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&pages[size-len(path)])), unix.O_RDWR)
		send(ioctl.AMDKFD_IOC_SET_EVENT, unsafe.Pointer(&pages[size-4]))
	case "one":
		setEvent(7)
	case "threads":
		var locked, done sync.WaitGroup
		locked.Add(threads)
		for id := range uint32(threads) {
			done.Go(func() {
				runtime.LockOSThread()
				locked.Done()
				locked.Wait()
				for range callsPerThread {
					setEvent(id)
				}
			})
		}
		done.Wait()
	case "exec": // from a thread that is not the first
		setEvent(1)
		go func() { _ = syscall.Exec(os.Args[0], os.Args[:1], []string{roleEnv + "=after"}) }()
		time.Sleep(time.Minute)
	case "after":
		unix.Close(null) // the same number, and no longer a device
		_ = child("one").Run()
		syscall.Exit(5)
	case "signals":
		caught := make(chan os.Signal, 4)
		signal.Notify(caught, unix.SIGUSR1, unix.SIGTRAP, unix.SIGCONT)
		fmt.Println("ready")
		for sig := range caught {
			fmt.Println(sig)
		}
	case "hang":
		hangInIoctls()
		setEvent(9)
	case "hidden":
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
		setEvent(1)
		setEvent(2)
	case "tracer of hidden":
		_ = syscall.Setuid(65534) // which fails if we are not root
		cmd := child("hidden")
		cmd.Path = "/proc/self/exe" // its directory may be closed to that user
		tracer, err := Start(cmd, func(*trace.Record) {})
		for err == nil {
			var r *trace.Record
			r, err = tracer.Next()
			if err == nil {
				fmt.Println(r.Call, r.PID == cmd.Process.Pid)
			}
		}
		fmt.Print(err)
	case "unprivileged":
		_ = syscall.Setuid(65534) // which fails if we are not root
		cmd := exec.Command("/bin/sh", "-c", "true </dev/dri/renderD997")
		tracer, err := Start(cmd, nil)
		if err == nil {
			r, _ := tracer.Next()
			fmt.Print(r)
			_, _ = tracer.Wait()
		}
	}
}

// hangInIoctls makes each ioctl of this thread wait for a supervisor that never answers.
func hangInIoctls() {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_IOCTL, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		syscall.Exit(77)
	}
	var all unix.Sigset_t
	for i := range rawmem.Bytes(all.Val[:]) {
		rawmem.Bytes(all.Val[:])[i] = 0xff
	}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil)
}

const threads, callsPerThread = 6, 40

func child(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleEnv+"="+role)
	return cmd
}

// begin skips the test where ptrace is forbidden. In CI, the oracles fail there instead.
func begin(t *testing.T, cmd *exec.Cmd, slow func(*trace.Record)) *Tracer {
	t.Helper()
	if slow == nil {
		slow = func(*trace.Record) {}
	}
	tracer, err := Start(cmd, slow)
	if errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		tracer.Signal(os.Kill)
		_, _ = tracer.Wait()
		tracer.Close()
	})
	return tracer
}

// outline leaves out what differs between runs.
func outline(records []*trace.Record, pid int) (lines []string) {
	for _, r := range records {
		args := slices.DeleteFunc(r.Args(), func(f trace.Field) bool { return f.Name == "fd" || strings.HasSuffix(f.Name, "_ptr") })
		lines = append(lines, fmt.Sprint(r.PID == pid, " ", r.Name(), args, r.Errno))
	}
	return lines
}

func TestCalls(t *testing.T) {
	for _, c := range []struct {
		role   string
		status int
		want   []string
	}{
		{"calls", 0, []string{
			"true MAP_MEMORY_TO_GPU[{handle 1} {n_devices 2} {n_success 0} {gpu_id[0] 0xd3a1} {gpu_id[1] 0xbeef}]ENOTTY",
			"true SET_EVENT[]ENOTTY",
			"true mmap[{addr 0} {size 0x1000} {offset 0x3000}]ENODEV",
			"true close[]",
			`true open[{path "/dev/dri/renderD999"}]ENOENT`,
			"false SET_EVENT[{event_id 7}]ENOTTY",
		}},
		{"edge", 0, []string{`true open[{path "/dev/dri/renderD998"}]ENOENT`, "true SET_EVENT[]ENOTTY"}},
		{"exec", 5, []string{"true SET_EVENT[{event_id 1}]ENOTTY", "false SET_EVENT[{event_id 7}]ENOTTY"}},
	} {
		t.Run(c.role, func(t *testing.T) {
			t.Parallel()
			cmd := child(c.role)
			records := finish(t, begin(t, cmd, nil), c.status)
			for _, r := range records {
				if r.Duration <= 0 || r.Time <= 0 || r.TID == 0 {
					t.Errorf("incomplete: %#v", r)
				}
			}
			if diff := cmp.Diff(c.want, outline(records, cmd.Process.Pid)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEBPFSeesTheSame(t *testing.T) {
	t.Parallel()
	first, second := child("calls"), child("calls")
	other, err := ebpf.Config{BufferSize: 1 << 20}.Start(first)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	want := outline(drain(t, other.Next), first.Process.Pid)
	if err := first.Wait(); err != nil || len(want) == 0 {
		t.Fatalf("eBPF saw %q; %v", want, err)
	}
	got := outline(finish(t, begin(t, second, nil), 0), second.Process.Pid)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachThreadsCallsAreItsOwn(t *testing.T) {
	t.Parallel()
	cmd := child("threads")
	counts := make(map[string]int)
	for _, r := range finish(t, begin(t, cmd, nil), 0) {
		counts[fmt.Sprint(r.TID, r.Args())]++
		if r.PID != cmd.Process.Pid {
			t.Fatalf("thread %d is of process %d, want %d", r.TID, r.PID, cmd.Process.Pid)
		}
	}
	for _, n := range counts {
		if n != callsPerThread {
			t.Errorf("calls by thread and argument: %v", counts)
		}
	}
	if len(counts) != threads {
		t.Errorf("%d threads made calls, want %d", len(counts), threads)
	}
}

func TestExitStatus(t *testing.T) {
	t.Parallel()
	for script, status := range map[string]int{
		"exit 3": 3, "kill -KILL $$": 128 + 9, "kill -TERM $$": 128 + 15, "(exit 4); (exit 6) & wait $!": 6,
	} {
		finish(t, begin(t, exec.Command("sh", "-c", script), nil), status)
	}
	if _, err := Start(exec.Command("/no/such/program"), nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing program: %v", err)
	}
}

// listen returns a reader of the lines that cmd will print.
func listen(t *testing.T, cmd *exec.Cmd) (line func(limit time.Duration) string) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	cmd.Stdout = w
	lines := bufio.NewReader(r)
	return func(limit time.Duration) string {
		_ = r.SetReadDeadline(time.Now().Add(limit))
		text, _ := lines.ReadString('\n')
		return strings.TrimSpace(text)
	}
}

func TestSignalsAndJobControl(t *testing.T) {
	t.Parallel()
	cmd := child("signals")
	line := listen(t, cmd)
	tracer := begin(t, cmd, nil)
	expect := func(want string, limit time.Duration) {
		t.Helper()
		if got := line(limit); got != want {
			t.Fatalf("the command said %q, want %q", got, want)
		}
	}
	expect("ready", time.Minute)
	for _, sig := range []syscall.Signal{unix.SIGTRAP, unix.SIGUSR1} {
		tracer.Signal(sig)
		expect(sig.String(), time.Minute)
	}
	tracer.Signal(unix.SIGSTOP)
	for !suspendedForAWhile(cmd.Process.Pid) {
		continue
	}
	tracer.Signal(unix.SIGUSR1)
	expect("", 100*time.Millisecond)
	tracer.Signal(unix.SIGCONT)
	got := []string{line(time.Minute), line(time.Minute)}
	slices.Sort(got)
	if !slices.Equal(got, []string{unix.SIGCONT.String(), unix.SIGUSR1.String()}) {
		t.Errorf("after SIGCONT the command said %q", got)
	}
	tracer.Signal(unix.SIGTERM)
	finish(t, tracer, 128+15)
}

// suspendedForAWhile waits a little, and reports whether the process has taken its SIGSTOP.
func suspendedForAWhile(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	time.Sleep(100 * time.Millisecond)
	return len(status) == 0 || strings.Contains(string(status), "ShdPnd:\t0000000000000000")
}

func TestProcessesThatOutliveTheCommandRunOn(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	cmd := exec.Command("sh", "-c", "(read word <&3; echo $word) & exit 2")
	cmd.ExtraFiles = []*os.File{r}
	line := listen(t, cmd)
	finish(t, begin(t, cmd, nil), 2)
	fmt.Fprintln(w, "alive")
	if got := line(time.Minute); got != "alive" {
		t.Errorf("the survivor said %q", got)
	}
}

func TestAHungCallIsAnnouncedAndStaysUnfinished(t *testing.T) {
	t.Parallel()
	var tracer *Tracer
	var announced []*trace.Record
	tracer = begin(t, child("hang"), func(r *trace.Record) {
		announced = append(announced, r)
		tracer.Signal(os.Kill)
	})
	records := drain(t, tracer.Next)
	if status, _ := tracer.Wait(); status == 77 {
		t.Skip("seccomp cannot hold a call here")
	}
	if len(records) != 1 || !strings.HasSuffix(records[0].String(), "event_id=9) = unfinished") || !cmp.Equal(records, announced) {
		t.Errorf("announced %v, and recorded %v", announced, records)
	}
}

func TestNoPrivilegesAreNeeded(t *testing.T) {
	t.Parallel()
	finish(t, begin(t, child("nothing"), nil), 0)
	out, err := child("unprivileged").Output()
	if want := `open(path="/dev/dri/renderD997") = ENOENT`; err != nil || string(out) != want {
		t.Errorf("got %s (%v), want %s", out, err, want)
	}
}

func TestAProcessThatHidesItsMemoryIsOneLoss(t *testing.T) {
	t.Parallel()
	finish(t, begin(t, child("nothing"), nil), 0)
	out, err := child("tracer of hidden").Output()
	if strings.Contains(string(out), "permission denied") {
		t.Skipf("another user may not run the test: %s", out)
	}
	if want := "lost true\nioctl true\nioctl true\nEOF"; err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
}
