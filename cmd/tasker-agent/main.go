// Tasker-agent is the program that tasker starts on a host. It speaks over
// standard input and output, and ends when they close.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/tasker/tasker/internal/host/agent"
	"github.com/tasker/tasker/internal/host/launch"
	"github.com/tasker/tasker/internal/host/pymodule"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/starlib/host"
)

func main() {
	hint := launch.Announce()
	// A broken pipe or a signal must leave time to stop the running commands.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// The controller decides what Ctrl-C means. Ignoring these instead would pass on to commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGINT)
	agent.Serve(ctx, stdio{}, agent.Config{
		Steps:  agent.StepsOf(append(host.Modules(), pymodule.Step)),
		System: system.New,
		Become: agent.BecomeWith(launch.Self()),
		Locks:  &agent.Locks{},
		Hint:   hint,
	})
}

type stdio struct{}

func (stdio) Read(p []byte) (int, error)  { return os.Stdin.Read(p) }
func (stdio) Write(p []byte) (int, error) { return os.Stdout.Write(p) }
func (stdio) Close() error                { return errors.Join(os.Stdin.Close(), os.Stdout.Close()) }
