package module

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"time"
)

type missingError struct{ error }

func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

// Missing returns an error with this message that counts as fs.ErrNotExist.
func Missing(format string, args ...any) error { return missingError{fmt.Errorf(format, args...)} }

type untouchedError struct{ error }

func (e untouchedError) Unwrap() error { return e.error }

// Untouched marks the error of a change that failed before it had any effect; see [Change.Atomic].
func Untouched(err error) error { return untouchedError{err} }

type inDoubtError struct{ error }

func (e inDoubtError) Unwrap() error { return e.error }

// InDoubt marks the error of a change that is not known to have had an effect.
// The task does not count as changed, but the handlers that it notifies stay owed.
func InDoubt(err error) error { return inDoubtError{err} }

// An Execution is what the framework lends to one call.
type Execution struct {
	Host Host
	// Writer and ControllerWriter are not used in check mode.
	Writer, ControllerWriter Writer
	// BeforeApply runs between planning and the first change. An error stops the call.
	BeforeApply func() error
}

// An Outcome is how a call ended.
type Outcome struct {
	Changed, Failed, Skipped bool
	// Incomplete is set with Failed if the cause is an [UnknownError].
	Incomplete bool
	// Unsure says why a preview cannot tell whether the call would change something. Changed is set with it.
	Unsure string
	// Unplanned is set with Unsure if the module gave up, so that its result means nothing.
	Unplanned bool
	// Excused is the failure that [Host.Excuse] has turned into Unsure.
	Excused string
	// Acts is set with Skipped if check mode left out an [Act] that would have run.
	Acts bool
	// Provisional is set by [Host.Provisional].
	Provisional bool
	// Ventured says that the call changed something by other means than editing a
	// file, such as by running a program. That may have cut the link.
	Ventured bool
	Took     time.Duration
	Msg      string
	Diffs    []Diff
	Warnings []string
	Secrets  []string
	// FromSecret is set by [Host.FromSecret].
	FromSecret bool
	// SummedSecret is set by [Host.SummedSecret], and by GivenSecret.
	SummedSecret bool
	// Prediction and ControllerPrediction are set in check mode.
	Prediction, ControllerPrediction Prediction `cbor:"-"`
}

// Fail makes o a failure with err's message.
func (o *Outcome) Fail(err error) {
	var unknown *UnknownError
	o.Failed, o.Incomplete, o.Msg = true, errors.As(err, &unknown), err.Error()
}

// Execute plans a request and, outside check mode, applies the changes in order.
func (m *Module) Execute(ctx context.Context, x Execution, request, result any) (out Outcome) {
	defer func(start time.Time) { out.Took = time.Since(start) }(time.Now())
	defer func() {
		if p := recover(); p != nil {
			out.Ventured = !x.Host.CheckMode // it may have been halfway through a change
			out.Fail(fmt.Errorf("the module has a bug, please report it: %v", p))
		}
	}()
	x.Host.outcome, out.SummedSecret = &out, x.Host.GivenSecret
	var held turn
	defer held.end()
	err := m.planAndApply(ctx, &x, &held, request, result)
	for plans := 1; plans < maxPlans && errors.As(err, new(outdatedError)); plans++ {
		x.BeforeApply, out.Msg, out.Warnings = nil, "", nil
		reflect.ValueOf(result).Elem().SetZero()
		err = m.planAndApply(ctx, &x, &held, request, result)
	}
	x.setMarks()
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = context.Cause(ctx)
		}
		out.Fail(err)
	}
	return out
}

func (m *Module) planAndApply(ctx context.Context, x *Execution, held *turn, request, result any) error {
	h := &x.Host
	changes, err := m.plan(ctx, h, request, result)
	switch {
	case h.CheckMode && (err == nil || ctx.Err() == nil):
		return predict(h, m.Lock(request), changes, err)
	case err != nil || len(changes) == 0:
		return err
	}
	return apply(ctx, *x, h, held, changes)
}

func apply(ctx context.Context, x Execution, h *Host, held *turn, changes []Change) error {
	if x.BeforeApply != nil {
		if err := x.BeforeApply(); err != nil {
			return err
		}
	}
	for _, c := range changes {
		err := ctx.Err()
		if err != nil {
			return err
		}
		if c.apply != nil {
			w := x.Writer
			if c.onController {
				w = x.ControllerWriter
			}
			if err := held.take(ctx, c, w); err != nil {
				return err
			}
			err = c.apply(ctx, w)
		}
		if errors.Is(err, ErrUnchanged) {
			continue
		}
		if errors.As(err, new(inDoubtError)) {
			h.outcome.Ventured = true
			return err
		}
		if err == nil || !c.atomic && !errors.As(err, new(untouchedError)) {
			h.outcome.Changed = h.outcome.Changed || !c.incidental
			h.outcome.Ventured = h.outcome.Ventured || !c.plain && c.apply != nil
			h.Show(c.diff)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// maxDiffs limits all of one call's diffs together.
const maxDiffs = 8 * MaxDiff

// Show adds a diff that was not known when the change was planned.
func (h *Host) Show(d Diff) {
	if !h.WantDiff || d.Before == d.After && d.Note == "" {
		return
	}
	d = d.trimmed()
	if h.diffBytes += len(d.Before) + len(d.After); h.diffBytes > maxDiffs {
		d = Diff{Label: d.Label, Note: fmt.Sprintf("differs; the task's diffs exceed %d MiB", maxDiffs>>20)}
	}
	h.outcome.Diffs = append(h.outcome.Diffs, d)
}
