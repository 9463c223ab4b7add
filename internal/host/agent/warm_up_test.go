package agent_test

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/tasker/tasker/internal/host/agent"
	"github.com/tasker/tasker/internal/host/launch"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/internal/host/wire"
	"github.com/tasker/tasker/runtime/module"
)

// hintIn gives what the command line of an agent would show, if it were started under the context.
func hintIn(ctx context.Context) (hint []byte) {
	_, _ = launch.Agent{Source: launch.Self()}.Start(ctx, func(_ context.Context, args []string) (io.ReadWriteCloser, error) {
		hint, _ = base64.StdEncoding.DecodeString(args[len(args)-1])
		return nil, errors.New("not started")
	})
	return hint
}

func TestAWarmUpShowsNoPassword(t *testing.T) {
	for _, password := range []string{"", "hunter2"} {
		hint := string(hintIn(agent.WithWarmUp(t.Context(), agent.WarmUp{Become: &wire.Become{User: "nobody", Password: password}})))
		if strings.Contains(hint, "hunter2") || strings.Contains(hint, "nobody") != (password == "") {
			t.Errorf("with the password %q, the command line shows %q", password, hint)
		}
	}
}

func TestAWarmUpReachesTheOtherUserAndOnlyObserves(t *testing.T) {
	planned := make(chan string)
	step := module.Define(module.Spec[struct{ Word string }, struct{}]{Name: "step", InAgent: true,
		Plan: func(_ context.Context, _ *module.Host, q struct{ Word string }, _ *struct{}) ([]module.Change, error) {
			planned <- q.Word
			return []module.Change{module.Do(module.Diff{}, func(context.Context, module.Writer) error {
				t.Error("it made a change")
				return nil
			})}, nil
		},
	})
	work := agent.WarmUp{Become: &wire.Become{User: "no-such-user"}, Step: step.StepName, Request: must(wire.Marshal(struct{ Word string }{"hello"}))(t)}
	conn := agent.InProcess(agent.Config{
		System: system.New, Hint: hintIn(agent.WithWarmUp(t.Context(), work)),
		Become: func(ctx context.Context, _ wire.Become) (io.ReadWriteCloser, error) {
			return agent.InProcess(agent.Config{System: system.New, Steps: agent.StepsOf([]*module.Module{step}), Hint: hintIn(ctx)}), nil
		},
	})
	defer conn.Close()
	if word := <-planned; word != "hello" {
		t.Errorf("the step got %q", word)
	}
}
