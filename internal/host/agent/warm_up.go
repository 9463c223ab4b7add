package agent

import (
	"context"

	"github.com/tasker/tasker/internal/host/launch"
	"github.com/tasker/tasker/internal/host/wire"
)

// A new agent waits a round trip for its first call. Meanwhile it can start what that call will need.

// A WarmUp is such work. It travels in a command line, so it must hold nothing secret.
type WarmUp struct {
	// Become is the user whose agent is started, and then does the rest.
	Become *wire.Become
	// Step and Request are a call that may only observe. Nobody sees its result.
	Step    string
	Request []byte
}

// WithWarmUp has an agent that is started under the context do the work. It leaves out what needs a password.
func WithWarmUp(ctx context.Context, w WarmUp) context.Context {
	hint, err := wire.Marshal(w)
	if err != nil || w.Become == nil && w.Step == "" || w.Become != nil && w.Become.Password != "" {
		return ctx
	}
	return launch.WithHint(ctx, hint)
}

// warmUp ignores failures, because the first call meets them again.
func (s *server) warmUp(ctx context.Context) {
	var w WarmUp
	if wire.Unmarshal(s.Hint, &w) != nil {
		return
	}
	if s.becomesAnother(ctx, wire.Scope{Become: w.Become}) {
		s.startChild(WithWarmUp(ctx, WarmUp{Step: w.Step, Request: w.Request}), *w.Become)
		return
	}
	_, _ = s.execute(ctx, wire.Call{Step: w.Step, Request: w.Request}, Hooks{Planned: func() error { return ErrInterrupted }})
}
