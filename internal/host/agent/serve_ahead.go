package agent

import "github.com/tasker/tasker/internal/host/wire"

// Handing calls to another user's agent one at a time costs more than most calls
// do. So while calls change nothing, those behind them are handed over early,
// with leave only to observe. One that would change something is run again in its turn.

// maxAhead is how many calls may have been handed over early.
const maxAhead = 128

type lookahead struct {
	calls []queuedCall // taken from the lane's queue, and not yet answered
	// streak counts the latest calls that went to one user's lane and changed nothing.
	streak int
	user   wire.Become
	lane   *Lane
}

// take gives the lane's next call. It reports false when there will be no more.
func (l *servedLane) take(queue <-chan queuedCall) (queuedCall, bool) {
	a := &l.ahead
	if len(a.calls) == 0 {
		next, ok := <-queue
		if !ok {
			return next, false
		}
		a.calls = append(a.calls, next)
	}
	window := min(a.streak, maxAhead)
	if len(a.calls) <= window/2 {
		for len(queue) > 0 && len(a.calls) < window {
			a.calls = append(a.calls, <-queue)
		}
		a.handOver()
	}
	next := a.calls[0]
	a.calls = a.calls[1:]
	return next, true
}

func (a *lookahead) handOver() {
	for i, next := range a.calls {
		call := *next.call
		switch {
		case next.early != nil:
			continue
		case !call.Follows || call.Live || call.Scope.Check || call.Scope.Become == nil || *call.Scope.Become != a.user || next.ctx.Err() != nil:
			return
		}
		call.Scope.Become, call.Owes, call.Follows, call.Tentative, call.Relayed = nil, nil, i > 0, true, true
		a.calls[i].early = a.lane.Send(call, Hooks{Started: func(int) {}}) // It has no debt for a program to hold.
	}
}

// answer gives the reply to a call whose turn has come.
func (l *servedLane) answer(next queuedCall) *wire.Reply {
	a := &l.ahead
	var reply *wire.Reply
	if next.early != nil {
		reply, _ = next.early.Wait(next.ctx) // an error shows again below
	}
	if reply == nil || reply.Dropped {
		a.recall()
		a.lane = nil
		reply = l.run(next.ctx, *next.call)
	}
	a.streak++
	if a.lane == nil || reply.Outcome.Changed || reply.Outcome.Ventured || next.call.StopsOthers(reply) {
		a.streak = 0
	}
	return reply
}

// recall takes back what was handed over early.
func (a *lookahead) recall() {
	for i, next := range a.calls {
		if next.early != nil {
			_, _ = next.early.Stop()
			a.calls[i].early = nil
		}
	}
}
