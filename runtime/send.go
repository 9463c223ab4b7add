package runtime

import (
	"cmp"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/host/agent"
	"github.com/tasker/tasker/internal/host/pymodule"
	"github.com/tasker/tasker/internal/host/wire"
)

// begin prepares a call and starts it. If it is still running, the attempt has pending set.
func (c *call) begin(pipelined bool) *attempt {
	h := c.host
	ctx := h.context()
	if ctx.Err() != nil {
		return &attempt{dropped: true}
	}
	c.intercept()
	if c.turn != nil && c.turn.body != nil {
		return c.turn.body()
	}
	if fn := h.run.plan.bodies[c.module]; fn != nil {
		return c.runBody(fn)
	}
	if a := c.runOwn(); a != nil {
		return a
	}
	files := c.files
	files.transfer = c.newTransferTurn()
	c.markPrivate()
	request, inputs, err := c.prepare(ctx)
	for err == nil && h.pipeline.unsent > 0 && h.pipeline.wait() == nil { // preparing it has committed calls, and others were recalled
		files.withdraw()
		request, inputs, err = c.prepare(ctx)
	}
	var a *attempt
	if err = cmp.Or(err, h.pipeline.failure); err == nil && len(c.debts().allDuties()) > 0 && (c.setting.delegate != "" || !c.module.InAgent) {
		var keeper *route
		if keeper, err = c.debts().keeper(); err == nil {
			err = h.debts.need(keeper) // they will not come with the reply
		}
	}
	switch {
	case err != nil:
		a = failedAttempt(err)
	case c.module.InAgent:
		a = c.send(request, pipelined)
	default:
		a = c.executeHere(request)
	}
	if a.lost != nil && ctx.Err() != nil {
		a = &attempt{dropped: true}
	}
	a.inputs = inputs
	// Predictions may refer to what was offered.
	if !c.check {
		if a.release = files.withdraw; a.pending == nil {
			files.withdraw()
		}
	}
	return a
}

func (c *call) send(request any, pipelined bool) *attempt {
	h := c.host
	encoded, err := wire.Marshal(request)
	if err != nil || len(encoded) > wire.MaxMessage-1<<20 {
		return failedAttempt(cmp.Or(err, wire.ErrTooLarge))
	}
	foreseen := request
	if pymodule.AffectsStart(c.setting.env) {
		foreseen = nil // A warm-up cannot be given variables, which may be secret.
	}
	lane, err := h.routes.lane(c.route, foreseen)
	if err != nil {
		return failedAttempt(err)
	}
	a := &attempt{lane: lane}
	a.message = wire.Call{
		Step: c.module.StepName, Request: encoded, Scope: c.scope(), Lock: c.module.Lock(request),
		Forget: !h.run.Check, Timeout: c.Timeout, Diff: h.run.Diff && !c.setting.noLog && !c.turn.hidesDiff(),
		Tolerated: (c.IgnoreErrors || c.turn.inLoop()) && !c.mayRetry(), Forgiven: c.FailedWhen == starlark.False, Quiet: c.ChangedWhen == starlark.False,
	}
	if c.turn.inLoop() && !c.IgnoreErrors {
		a.message.Loop = c.turn.loop.number
	}
	if c.setting.delegate == "" {
		a.message.Owes = c.debts().owes()
	}
	c.transmit(a, sending{ahead: pipelined, follows: h.pipeline.calls > 0, tentative: h.pipeline.onlyObserves()})
	return a
}

// sending says how a call is sent.
type sending struct {
	ahead     bool // the plan goes on meanwhile
	follows   bool // earlier calls are outstanding
	tentative bool // it may only observe
}

// transmit sends an attempt's message.
func (c *call) transmit(a *attempt, how sending) {
	h := c.host
	a.message.Follows, a.message.Tentative = how.follows, how.tentative
	var hooks agent.Hooks
	if c.setting.delegate != "" {
		hooks.Planned = c.debts().recorder(a)
	}
	if how.ahead && !how.tentative && !c.mayRetry() && !c.awaited && !c.module.Resumable {
		hooks.Stopped = func() { h.thread.Cancel("an earlier task failed") }
	}
	if h.run.LiveOutput && !c.setting.noLog {
		lines := &liveLines{run: h.run, host: h.name}
		hooks.Output, hooks.Ended = lines.write, lines.flush
	}
	a.pending = a.lane.Send(a.message, hooks)
}

func (c *call) scope() wire.Scope {
	return wire.Scope{Become: c.route.become, Env: c.setting.env, Check: c.check, Secret: c.givenSecret()}
}

// await waits for an attempt's reply.
func (c *call) await(a *attempt) {
	reply, err := a.pending.Wait(c.host.context())
	c.endTransferTurn(err == nil && len(reply.Outcome.Diffs) > 0)
	if a.release != nil {
		a.release()
	}
	switch {
	case err != nil:
		a.lost = cmp.Or(a.lost, err)
	case reply.Dropped:
		a.dropped = true
	default:
		a.Outcome, a.recorded = reply.Outcome, append(a.recorded, reply.Recorded...)
		if reply.Result != nil {
			a.value = c.module.NewResult()
			if wire.Unmarshal(reply.Result, a.value) != nil {
				a.value, a.lost = nil, wire.ErrMalformed
			}
		}
	}
	if c.setting.delegate == "" && a.lost == nil {
		err := c.host.debts.load(c.route.account, a.lane)
		if err == nil {
			err = c.host.debts.loadFound(c.route, cmp.Or(reply.Found, a.found))
		}
		if err != nil {
			*a = *failedAttempt(err)
		}
	}
}
