package simpci

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gokfd/gokfd/sim/internal/pcigpu"
	"github.com/gokfd/gokfd/sim/internal/vfiouser"
)

// start makes the server's files, and serves each GPU on a goroutine of its own.
func (s *Server) start(c Config) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	var served sync.WaitGroup
	var cleanups []func() error
	stop = sync.OnceValue(func() error {
		cancel()
		var err error
		for _, cleanup := range cleanups {
			err = errors.Join(err, cleanup())
		}
		served.Wait()
		return err
	})

	if s.acpiTable != "" {
		if err := writeNewFile(s.acpiTable, powerTable(len(s.gpus))); err != nil {
			return nil, errors.Join(err, stop())
		}
		cleanups = append(cleanups, func() error { return removeIfThere(s.acpiTable) })
	}
	log := &log{config: c}
	for i, g := range s.gpus {
		listener, err := listen(g.socket)
		if err != nil {
			return nil, errors.Join(err, stop())
		}
		cleanups = append(cleanups, listener.Close)
		r := reporter{log: log}
		if len(s.gpus) > 1 {
			r.prefix = fmt.Sprintf("device %d: ", i)
		}
		served.Go(func() { g.serve(ctx, listener, r) })
	}
	return stop, nil
}

func writeNewFile(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func listen(path string) (*net.UnixListener, error) {
	if most := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > most {
		return nil, fmt.Errorf("the path of a socket can have %d bytes, and %s has %d", most, path, len(path))
	}
	info, err := os.Lstat(path)
	if err == nil && info.Mode().Type() != os.ModeSocket {
		return nil, fmt.Errorf("%s exists, and is not a socket; choose another path", path)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%w; if no server is running there, remove it", err)
	}
	return listener, err
}

// serve takes one guest after another, until the listener is closed.
func (g gpu) serve(ctx context.Context, listener *net.UnixListener, r reporter) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as too many open files, which may pass
			r.message(err.Error())
			time.Sleep(100 * time.Millisecond)
			continue
		}
		forget := context.AfterFunc(ctx, func() { conn.Close() })
		if err := g.serveGuest(ctx, conn, r); err != nil {
			r.clientError(fmt.Errorf("the guest was disconnected: %w", err))
		}
		forget()
		conn.Close()
	}
}

func (g gpu) serveGuest(ctx context.Context, conn *net.UnixConn, r reporter) error {
	guest, err := vfiouser.NewGuest()
	if err != nil {
		return err
	}
	defer guest.Close()
	vram, err := vfiouser.NewMemory(g.vram)
	if err != nil {
		return err
	}
	defer vram.Close()
	device, err := pcigpu.New(pcigpu.Config{
		Chip:        g.chip,
		Guest:       guest,
		VRAM:        vram,
		Visible:     g.visible,
		OnViolation: r.violation,
		OnMessage:   r.message,
		Trace:       r.log.config.Trace,
		Done:        ctx.Done(),
	})
	if err != nil {
		return err
	}
	defer device.Close()

	const maxRefusals = 32 // that are reported
	refusals := 0
	session := vfiouser.Session{Device: device, Guest: guest, BAR0: vram, Refused: func(err error) {
		refusals++
		if refusals <= maxRefusals {
			r.clientError(err)
		}
	}}
	return session.Serve(conn)
}
