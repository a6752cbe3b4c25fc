package freebsd

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// recordsDir is where Linux has KFD's record of each process. The port keeps
// the same tree in sysctl, by the id of the thread that opened KFD.
const recordsDir = "sys/class/kfd/kfd/proc"

// recordEntry returns a file or a directory of recordsDir.
func (b *Backend) recordEntry(name string) (*entry, error) {
	sys, canList := b.sys.(OIDs)
	if !canList || strings.Contains(name, ".") {
		return nil, fs.ErrNotExist
	}
	e, dotted := &entry{name: path.Base(name)}, strings.ReplaceAll(name, "/", ".")
	if !isRecordDir(e.name) {
		data, errno := b.sys.Sysctl(dotted)
		e.data = []byte(cString(data) + "\n")
		return e, errno.Err()
	}
	oid, errno := oidOf(sys, dotted)
	e.list = func() (entries []fs.DirEntry) {
		for _, child := range childrenOf(sys, oid) {
			// The rest stay unread, since their handlers call into the GPU's driver.
			if !isRecordDir(child) && !strings.HasPrefix(child, "vram_") && child != "gpuid" && child != "type" {
				continue
			}
			found, err := b.recordEntry(name + "/" + child)
			if err == nil {
				entries = append(entries, fs.FileInfoToDirEntry(found))
			}
		}
		return entries
	}
	return e, errno.Err()
}

func isRecordDir(base string) bool {
	_, err := strconv.ParseUint(base, 10, 32)
	return err == nil || base == "proc" || base == "queues"
}

// threadEntry returns proc/TID/comm, or the line of proc/TID/status that gives
// the thread's process.
func (b *Backend) threadEntry(name string) (*entry, error) {
	id, file, _ := strings.Cut(strings.TrimPrefix(name, "proc/"), "/")
	tid, err := strconv.ParseInt(id, 10, 32)
	sys, canAsk := b.sys.(OIDs)
	if err != nil || !canAsk || file != "comm" && file != "status" {
		return nil, fs.ErrNotExist
	}
	pid, text, errno := processOf(sys, int32(tid))
	if errno != 0 {
		return nil, fs.ErrNotExist
	}
	if file == "status" {
		text = "Tgid:\t" + strconv.Itoa(int(pid))
	}
	return &entry{name: file, data: []byte(text + "\n")}, nil
}
