// Package agent runs modules on a host at the controller's request. It has both
// ends of the connection: [Serve] runs on the host and carries out the calls, and a
// [Client] on the controller sends them.
package agent

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/tasker/tasker/internal/host/forecast"
	"github.com/tasker/tasker/internal/host/launch"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/internal/host/wire"
	"github.com/tasker/tasker/runtime/module"
)

// Config is what an agent is made of.
type Config struct {
	Steps  Steps
	System func(system.Options) module.Writer
	// Become starts an agent for another user. If nil, everything runs as this one.
	Become func(context.Context, wire.Become) (io.ReadWriteCloser, error)
	// Locks is shared by the agents of one process, but never with an agent that Become starts.
	Locks *Locks
	// Hint is what the agent was started with, which may be a [WarmUp].
	Hint []byte
}

// Steps finds a module by the name of its step.
type Steps map[string]*module.Module

// StepsOf indexes the modules, and their methods, that run in the agent.
func StepsOf(modules []*module.Module) Steps {
	steps := Steps{}
	for _, m := range modules {
		for _, m := range append([]*module.Module{m, m.Release}, m.Methods...) {
			if m != nil && m.InAgent {
				steps[m.StepName] = m
			}
		}
	}
	return steps
}

type server struct {
	Config
	session  *wire.Session
	memory   memory
	children children
	cache    module.Cache
}

// Serve answers one connection. It returns when the connection or ctx has
// ended, and everything that it started has been stopped.
func Serve(ctx context.Context, conn io.ReadWriteCloser, config Config) {
	s := &server{Config: config, session: wire.NewSession(conn, true), children: children{turn: make(launch.Gate, 1)}}
	ctx, cancel := context.WithCancelCause(ctx)
	// Not waited for: closing cannot interrupt a read of standard input.
	context.AfterFunc(ctx, func() { _ = s.session.Close() })
	var streams sync.WaitGroup
	streams.Go(func() { s.warmUp(ctx) })
	for {
		stream, err := s.session.Accept()
		if err != nil {
			break
		}
		streams.Go(func() { s.serveStream(ctx, stream) })
	}
	cancel(errors.New("the connection to the controller ended"))
	streams.Wait()
	s.children.close()
	_ = s.cache.Close() // Nobody is left to tell.
}

func (s *server) serveStream(ctx context.Context, stream *wire.Stream) {
	defer stream.Close()
	var open wire.Open
	switch {
	case stream.Receive(&open) != nil:
	case open.Lane != nil:
		s.serveLane(ctx, stream, open.Lane.Owner)
	case open.Op != nil:
		s.serveOp(ctx, stream, *open.Op)
	}
}

// machine gives the host as a scope sees it. In check mode the Reader includes the predictions.
func (s *server) machine(scope wire.Scope, hooks Hooks) (module.Reader, module.Writer) {
	w := s.System(system.Options{Env: scope.Env, Live: hooks.Output, Started: hooks.Started, Fetch: s.fetch})
	if !scope.Check {
		return w, w
	}
	s.memory.catchUp(scope)
	return s.memory.forecast.Over(w), w
}

func (s *server) fetch(ctx context.Context, ref module.Ref, request []byte) (io.ReadCloser, error) {
	stream, err := s.session.Open(wire.Open{Fetch: &wire.Fetch{Ref: ref, Request: request}})
	if err != nil {
		return nil, err
	}
	return bodyUntil(ctx, stream), stream.Flush()
}

// bodyUntil reads a stream's body, giving up when ctx ends.
func bodyUntil(ctx context.Context, stream *wire.Stream) io.ReadCloser {
	return &cancellable{stream.Body(), ctx, context.AfterFunc(ctx, func() { _ = stream.Close() })}
}

type cancellable struct {
	io.ReadCloser
	ctx  context.Context
	stop func() bool
}

func (c *cancellable) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && c.ctx.Err() != nil {
		err = c.ctx.Err()
	}
	return n, err
}

func (c *cancellable) Close() error {
	c.stop()
	return c.ReadCloser.Close()
}

// memory holds check mode's predictions. The login user's agent owns them, and
// the agents of other users hold copies.
type memory struct {
	forecast forecast.Forecast

	mu  sync.Mutex
	log []module.Prediction
}

func (m *memory) add(p module.Prediction) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.log = append(m.log, p)
	m.forecast.Add(p)
}

func (m *memory) since(n int) []module.Prediction {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log[n:]
}

// catchUp skips what it has, since concurrent lanes bring overlapping pieces.
func (m *memory) catchUp(scope wire.Scope) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, p := range scope.Catchup {
		if scope.CatchupFrom+i == len(m.log) {
			m.log = append(m.log, p)
			m.forecast.Add(p)
		}
	}
}
