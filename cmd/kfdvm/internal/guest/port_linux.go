package guest

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gokfd/gokfd/cmd/kfdvm/internal/wire"
)

// How often, and how many times, the guest looks for its host.
const (
	portInterval = 20 * time.Millisecond
	portTries    = 3000
)

// A port is the serial line to the host.
type port struct{ *os.File }

// openPort waits for the port, which appears a moment after its driver.
func openPort() (port, error) {
	for range portTries {
		names, _ := filepath.Glob("/sys/class/virtio-ports/*/name") // the pattern is well formed
		for _, name := range names {
			text, _ := os.ReadFile(name) // it may not have a name yet
			if string(text) == wire.PortName+"\n" {
				file, err := os.OpenFile("/dev/"+filepath.Base(filepath.Dir(name)), os.O_RDWR, 0)
				return port{file}, err
			}
		}
		time.Sleep(portInterval)
	}
	return port{}, errors.New("the virtio serial port did not appear")
}

// Read waits out a short disconnection, which a system suspend causes.
func (p port) Read(data []byte) (int, error) {
	for range portTries {
		n, err := p.File.Read(data)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		time.Sleep(portInterval)
	}
	return 0, io.EOF
}
