package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gokfd/gokfd/kfd/ioctl"
)

// This file sets aside what differs between two good runs of one program.

// timing reports whether the presence of a call is a matter of timing.
func timing(r *Record) bool {
	switch r.Errno {
	case "EINTR", "ERESTARTSYS", "EAGAIN":
		return true
	case "":
		return !r.Unfinished && slices.Contains([]ioctl.Request{
			ioctl.AMDKFD_IOC_SET_EVENT, ioctl.AMDKFD_IOC_RESET_EVENT, ioctl.AMDKFD_IOC_GET_CLOCK_COUNTERS,
		}, r.request())
	}
	return false
}

// objects returns what a step made or refers to.
func (s *step) objects() (list []*object) {
	for _, t := range slices.Concat(s.args, s.results, []term{{object: s.made}}) {
		if t.object != nil && !slices.Contains(list, t.object) {
			list = append(list, t.object)
		}
	}
	return list
}

// dropRepeatedStaging keeps only the first of host buffers that lead the same
// uneventful life. A runtime's pools of them grow while the GPU is behind.
func dropRepeatedStaging(steps []*step) []*step {
	lives, eventful := make(map[*object]string), make(map[*object]bool)
	for _, s := range steps {
		routine := s.outcome == "ok" && (s.name == string(Mmap) || slices.Contains([]ioctl.Request{
			ioctl.AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, ioctl.AMDKFD_IOC_MAP_MEMORY_TO_GPU,
			ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU,
		}, s.request))
		for _, o := range s.objects() {
			if eventful[o] = eventful[o] || !routine || !o.host; !eventful[o] {
				lives[o] += s.describe()
			}
		}
	}
	first := make(map[string]*object)
	return slices.DeleteFunc(steps, func(s *step) bool {
		return slices.ContainsFunc(s.objects(), func(o *object) bool {
			if eventful[o] {
				return false
			}
			first[lives[o]] = cmp.Or(first[lives[o]], o)
			return first[lives[o]] != o
		})
	})
}

func (s *step) describe() string {
	text := s.name
	for _, t := range slices.Concat(s.args, s.results) {
		text += fmt.Sprintf(" %s=%s", t.name, t.value)
	}
	return text + "\n"
}

// sortReleases puts each run of calls that release things in the order in which
// the things were made. A runtime frees them in the order of some hash table.
func sortReleases(steps []*step) {
	keeps := func(s *step) bool {
		return !slices.Contains([]ioctl.Request{
			ioctl.AMDKFD_IOC_DESTROY_QUEUE, ioctl.AMDKFD_IOC_DESTROY_EVENT,
			ioctl.AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, ioctl.AMDKFD_IOC_FREE_MEMORY_OF_GPU,
		}, s.request)
	}
	age := func(s *step) int {
		for _, t := range s.args {
			if t.object != nil {
				return t.object.serial
			}
		}
		return math.MaxInt
	}
	for len(steps) > 0 {
		n := slices.IndexFunc(steps, keeps)
		if n < 0 {
			n = len(steps)
		}
		slices.SortStableFunc(steps[:n], func(a, b *step) int { return cmp.Compare(age(a), age(b)) })
		steps = steps[min(n+1, len(steps)):]
	}
}
