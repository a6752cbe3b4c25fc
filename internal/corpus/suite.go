package corpus

import (
	"context"
	"errors"
)

// A Suite is a compiled program with the results that it must give.
type Suite struct {
	Build Build
	Code  []byte
	Cases []Case
	Want  []Result // by case
}

// Suite compiles a program for a GPU and runs it on the host.
func (t *Toolchain) Suite(ctx context.Context, p *Program, b Build) (*Suite, error) {
	code, err := t.Compile(ctx, p, b)
	if err != nil {
		return nil, err
	}
	want, err := t.Expect(ctx, p, b.Wave())
	if err != nil {
		return nil, err
	}
	return &Suite{Build: b, Code: code, Cases: p.Cases, Want: want}, nil
}

// Check compares the result of each case with the host's.
func (s *Suite) Check(got []Result) error {
	var errs []error
	for i, c := range s.Cases {
		errs = append(errs, c.Check(got[i], s.Want[i]))
	}
	return errors.Join(errs...)
}
