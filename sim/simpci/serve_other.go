//go:build !linux

package simpci

import (
	"errors"
	"fmt"
)

func (s *Server) start(Config) (stop func() error, err error) {
	return nil, fmt.Errorf("only Linux can serve a virtual GPU: %w", errors.ErrUnsupported)
}
