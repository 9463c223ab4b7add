package runtime

import (
	"errors"
	"fmt"
	"reflect"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/lang/bind"
	"github.com/tasker/tasker/runtime/module"
)

// judge fills in a call's result, with the say of changed_when and failed_when.
func (c *call) judge(a *attempt) (err error) {
	h := c.host
	r := c.result
	r.done, r.value, r.fields = true, a.value, nil
	r.changed, r.failed, r.skipped, r.msg = a.Changed, a.Failed, a.Skipped, a.Msg
	r.unobserved, r.unsure, r.unplanned = a.Skipped && c.check, false, false
	if a.value == nil || a.lost != nil {
		return nil
	}
	c.module.Finish(a.value)
	h.learn(a)
	r.summedSecret = a.SummedSecret
	if a.FromSecret {
		if r.noLog = true; !a.Failed { // what went wrong must stay readable
			h.masks.derivedSecret(a.Msg)
		}
	}
	c.noteRelease()
	if a.Acts {
		c.judgeAct()
	}
	if c.judgeUnsure(a) || a.Skipped || a.Incomplete || a.Failed && h.context().Err() != nil {
		return nil
	}
	r.unapplied = c.check && (a.Changed || a.Provisional)
	if c.ChangedWhen != nil {
		if r.changed, err = h.verdict("changed_when", c.ChangedWhen, r); err != nil {
			return err
		}
	}
	if c.FailedWhen != nil {
		if r.failed, err = h.verdict("failed_when", c.FailedWhen, r); r.failed && !a.Failed {
			r.msg = joinLines("failed_when is True", r.msg)
		}
	}
	return err
}

// learn takes note of the secrets and temporary names in a reply.
func (h *hostRun) learn(a *attempt) {
	if len(a.Warnings) > 0 {
		h.masks.openInline()
	}
	for _, s := range a.Secrets {
		h.masks.maskAtOnce(s)
	}
	bind.EachMarked(reflect.ValueOf(a.value), func(f module.Field, s string) {
		if f.Secret {
			h.masks.maskAtOnce(s)
		} else {
			h.tempNames.add(s)
		}
	})
}

// verdict gives the value of an option that is a bool or a function of the result.
func (h *hostRun) verdict(option string, v starlark.Value, r *result) (bool, error) {
	if fn, ok := v.(starlark.Callable); ok {
		var err error
		v, err = h.callTaking(fn, r)
		if err = h.pipeline.cause(err); err != nil {
			return false, fmt.Errorf("%s: %w", option, err)
		}
	}
	truth, err := bind.Bool(v)
	if err != nil {
		return false, fmt.Errorf("%s: %w", option, err)
	}
	return truth, nil
}

// commit makes a call count: its event, its notifications and its debts.
// judgeErr is a mistake in one of the plan's functions of the result.
func (c *call) commit(a *attempt, judgeErr error) error {
	h := c.host
	r, e, noLog := c.result, c.event, c.setting.noLog
	entries := c.debts().enter(a.recorded)
	h.debts.recorded = append(h.debts.recorded, entries...)
	entries = append(entries, c.lent...)
	a.changedBefore = a.changedBefore || c.changedEarlier || c.wouldNotify(a)
	c.noteDisturbance(a)
	if a.Changed && !c.check {
		h.run.files.Forget() // a host may share its disk with the controller
	}
	if end := endingOf(judgeErr); end != nil {
		return end
	}
	if a.ended != nil {
		return a.ended
	}
	if judgeErr != nil {
		r.failed, a.fatal = true, c.turn == nil // in a playbook it is a failure like any other
		r.msg, _ = explain(judgeErr)
		a.Incomplete = errors.As(judgeErr, new(*module.UnknownError))
	} else if a.Incomplete {
		r.msg = a.Msg
	}
	switch {
	case a.lost != nil:
		if e.Msg = a.lost.Error(); a.pending != nil {
			e.Msg = fmt.Sprintf("the connection was lost: %v\n%s", a.lost, h.pipeline.inDoubt(c))
		}
		end := h.unreachable(e, noLog)
		endingOf(end).elsewhere = c.setting.delegate != ""
		return end
	case a.dropped:
		return &ending{kind: endStopped}
	case a.Incomplete:
		e.Msg = r.msg
		return h.endPreview(e, noLog)
	}

	e.Msg, e.Diff, e.Unsure = r.msg, c.renderDiffs(a)+a.innerDiff, r.unsure
	if c.turn.hidesDiff() {
		e.Diff = ""
	}
	c.within.note(c, a)
	for _, warning := range a.Warnings {
		h.out.emit(WarningEvent{Host: h.name, Msg: fmt.Sprintf("%s: %s", e.Pos, h.clean(hiddenIf(noLog, warning)))})
	}
	if r.failed && h.context().Err() != nil {
		defer h.within(func(s *situation) { s.rescuable = false })() // nothing is rescued from Ctrl-C
		_ = h.fail(e, noLog, r)
		return &ending{kind: endStopped}
	}
	if r.failed && (!c.IgnoreErrors || a.fatal) {
		if h.run.DebugFailures && judgeErr == nil {
			h.thread.noteFrame() // and not that of failed_when
		}
		r.retryable = true
		if err := h.fail(e, noLog, r); !errors.Is(err, errRetry) {
			return c.turn.putOff(err)
		}
		return c.retry(a, entries)
	}
	if !r.skipped || c.wouldNotify(a) {
		if err := c.debts().updateDebts(a, entries); err != nil {
			return h.failOn(err, e)
		}
	}
	switch e.Changed = r.changed; {
	case r.skipped:
		e.Status = Skipped
	case r.failed:
		e.Status = Ignored
	case r.changed:
		e.Status = Changed
	default:
		e.Status = OK
	}
	h.handlers.count(e.Status, c.module.ReadOnly(c.params))
	h.out.task(e, noLog)
	return nil
}

// failOn reports an error of tasker's own work on a host, such as keeping its debts.
func (h *hostRun) failOn(err error, e TaskEvent) error {
	if e.Msg, e.Diff = err.Error(), ""; isLost(err) {
		return h.unreachable(e, false)
	}
	return h.fail(e, false, &result{done: true, failed: true, msg: e.Msg})
}
