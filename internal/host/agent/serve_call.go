package agent

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tasker/tasker/internal/host/debt"
	"github.com/tasker/tasker/internal/host/wire"
	"github.com/tasker/tasker/runtime/module"
)

func (l *servedLane) run(ctx context.Context, call wire.Call) *wire.Reply {
	release, err := l.Locks.Acquire(ctx, l.lockOf(ctx, call))
	if err != nil {
		return &wire.Reply{Dropped: true}
	}
	defer release()

	found := l.search(ctx, call.Scope)
	if found != nil && found.Err != nil {
		return &wire.Reply{Found: found, Outcome: module.Outcome{Failed: true, Incomplete: true}}
	}
	var recorded []debt.Record
	var hold atomic.Pointer[debt.Hold] // Started may run on another goroutine
	withheld := false
	hooks := Hooks{
		Planned: func() error {
			if call.Tentative {
				withheld = true
				return ErrInterrupted
			}
			err := l.beforeChange(call)
			if err != nil || len(call.Owes) == 0 || l.book == nil {
				return err
			}
			added, held, err := l.book.add(ctx, call.Scope, call.Owes)
			if err == nil {
				recorded = added
				hold.Store(&held)
			}
			return err
		},
		Started: func(pid int) {
			if held := hold.Load(); held != nil {
				(*held).Follow(pid)
			}
		},
	}
	if call.Relayed {
		hooks.Started = func(pid int) { _ = l.stream.Queue(wire.Notice{Started: pid}) }
	}
	if call.Live {
		hooks.Output = func(stderr bool, data []byte) {
			_ = l.stream.Queue(wire.Notice{Output: &wire.Output{Stderr: stderr, Data: data}})
		}
	}

	var reply *wire.Reply
	if !l.becomesAnother(ctx, call.Scope) {
		reply, err = l.execute(ctx, call, hooks)
	} else {
		reply, err = l.forward(ctx, call, hooks)
	}
	if withheld {
		return &wire.Reply{Dropped: true, Found: found}
	}
	// After an error it is not known what was changed.
	untouched := err == nil && !reply.Outcome.Changed && !reply.Outcome.Ventured
	if held := hold.Load(); held != nil {
		(*held).Release(untouched)
	}
	if err != nil {
		reply = &wire.Reply{Outcome: module.Outcome{Ventured: true}}
		reply.Outcome.Fail(err)
	}
	reply.Found = found
	if !untouched {
		reply.Recorded = recorded
	}
	if reply.Prediction != nil && !call.Relayed {
		l.memory.add(*reply.Prediction)
		reply.Prediction = nil
	}
	return reply
}

// search lists the debts of a scope's user, the first time that the lane runs as that user.
func (l *servedLane) search(ctx context.Context, scope wire.Scope) *wire.Found {
	if l.book == nil || scope.Become == nil || l.searched[scope.Become.User] {
		return nil
	}
	if _, err := l.book.keeper(ctx, scope); err != nil {
		return nil // the call fails for the same reason
	}
	debts, err := l.book.others(ctx, scope)
	l.searched[scope.Become.User] = err == nil
	return &wire.Found{Debts: debts, Err: wire.Pack(err)}
}

// beforeChange sends the earlier replies, so that a change that kills the agent
// is the one that gets the blame. Then it waits for leave, if it must.
func (l *servedLane) beforeChange(call wire.Call) error {
	if !l.caution.mustAsk(call) {
		return l.stream.Flush()
	}
	err := l.askToProceed()
	if err == nil {
		l.caution.confirm()
	}
	return err
}

// askToProceed does not give up on a Cancel: the answer still comes, and must not be left for the next call.
func (l *servedLane) askToProceed() error {
	if err := l.stream.Send(wire.Notice{Planned: true}); err != nil {
		return err
	}
	if err, ok := <-l.proceed; ok {
		return err
	}
	return ErrInterrupted
}

func (s *server) execute(ctx context.Context, call wire.Call, hooks Hooks) (*wire.Reply, error) {
	m := s.Steps[call.Step]
	if m == nil {
		return nil, fmt.Errorf("the agent does not have %s", call.Step)
	}
	request, result := m.NewRequest(), m.NewResult()
	if err := wire.Unmarshal(call.Request, request); err != nil {
		return nil, fmt.Errorf("the agent cannot read the call: %w", err)
	}
	ctx, cancel := WithTimeout(ctx, call.Timeout)
	defer cancel()
	reader, writer := s.machine(call.Scope, hooks)
	reply := &wire.Reply{Outcome: m.Execute(ctx, module.Execution{
		Host:        module.Host{Reader: reader, Cache: &s.cache, CheckMode: call.Scope.Check, WantDiff: call.Diff, GivenSecret: call.Scope.Secret},
		Writer:      writer,
		BeforeApply: hooks.Planned,
	}, request, result)}
	if !reply.Outcome.Prediction.Empty() && !call.Forget {
		reply.Prediction = &reply.Outcome.Prediction
	}
	var err error
	reply.Result, err = wire.Marshal(result)
	return reply, err
}

// WithTimeout bounds a call by its timeout option. Zero is no bound.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
}

// forward runs a call in another user's agent.
func (l *servedLane) forward(ctx context.Context, call wire.Call, hooks Hooks) (*wire.Reply, error) {
	user := call.Scope.Become.User
	c, err := l.child(ctx, *call.Scope.Become)
	if err != nil {
		return l.excuseUser(ctx, call, err)
	}
	sub := l.sublanes[c]
	if sub == nil {
		if sub, err = c.Lane(nil); err != nil {
			return nil, childError(user, err)
		}
		l.sublanes[c] = sub
	}
	l.ahead.user, l.ahead.lane = *call.Scope.Become, sub
	caughtUp := c.relay(&call.Scope, &l.memory)
	// The child takes the call's lock too, since calls that are handed over early take it only there.
	call.Owes, call.Follows, call.Tentative, call.Relayed = nil, false, false, true
	reply, err := sub.Send(call, hooks).Wait(ctx)
	if err != nil {
		return nil, childError(user, err)
	}
	if !reply.Dropped {
		caughtUp()
	}
	return reply, nil
}

func childError(user string, err error) error {
	return fmt.Errorf("the agent of user %s ended, and the task may have run: %w", user, err)
}
