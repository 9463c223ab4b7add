package pymodule

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tasker/tasker/internal/host/forkserver"
	"github.com/tasker/tasker/internal/host/launch"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/runtime/module"
)

//go:embed tasker_module.py
var parentFiles embed.FS

// A parent is the Python that forks for the calls with the same interpreter, core and start-up variables.
type parent struct {
	turn    launch.Gate // A call can give up waiting for it, if a warm-up hangs.
	server  *forker
	retired sync.WaitGroup
}

type parentKey string

func (p *parent) Close() error {
	p.retire()
	p.retired.Wait()
	return nil
}

// retire ends the server once its calls have.
func (p *parent) retire() {
	if old := p.server; old != nil {
		p.retired.Go(func() { _ = old.Close() }) // Nobody is left to tell.
	}
	p.server = nil
}

// startupEnv lists the variables that have their effect as Python starts.
func startupEnv(env map[string]string) []string {
	entries := []string{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if slices.ContainsFunc([]string{"PYTHON", "PYENV_", "PY_SAX_PARSER=", "LD_", "DYLD_", "OPENSSL_", "LC_", "LANG=", "PATH=", "HOME="}, func(prefix string) bool {
			return strings.HasPrefix(name+"=", prefix)
		}) {
			entries = append(entries, name+"="+env[name])
		}
	}
	return entries
}

// AffectsStart reports whether a task's variables need a Python of their own.
func AffectsStart(env map[string]string) bool { return len(startupEnv(env)) > 0 }

// server gives a Python that is up to date. The caller ends its use of it with busy.Done.
func (c call) server(ctx context.Context) (*forker, error) {
	core, env := c.store.path(c.Shared[0]), startupEnv(c.env)
	key := parentKey(fmt.Sprintf("%q %q %s", c.Interpreters, env, core))
	p, _ := module.Cached(c.host.Cache, key, func() (*parent, error) { return &parent{turn: make(launch.Gate, 1)}, nil })
	leave, err := p.turn.Enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if p.server == nil || p.server.Ended() || p.server.Outdated() {
		p.retire()
		_, err = c.firstInterpreter(ctx, func(python []string) error {
			server, err := forkserver.Start(ctx, forkserver.Options{
				Python: python, Env: env, Oldest: c.Oldest, Files: parentFiles, Entry: "tasker_module", Settings: map[string]string{"core": core},
			})
			if err == nil {
				p.server = newForker(server)
			}
			return err
		})
	}
	if err == nil {
		p.server.busy.Add(1)
	}
	return p.server, err
}

func (c call) startPython(ctx context.Context) error {
	server, err := c.server(ctx)
	if err == nil {
		server.busy.Done()
	}
	return err
}

// firstInterpreter gives the first of the call's interpreters that try accepts.
func (c call) firstInterpreter(ctx context.Context, try func(command []string) error) ([]string, error) {
	var absent, broken []string
	for _, command := range c.Interpreters {
		path, err := system.LookPath(command[0], c.env)
		if err == nil {
			_, err = os.Stat(path)
		}
		if err != nil {
			absent = append(absent, command[0])
			continue
		}
		command = append([]string{path}, command[1:]...)
		if err = try(command); err == nil || ctx.Err() != nil {
			return command, err
		}
		if line := fmt.Sprintf("%s: %v", path, err); !slices.Contains(broken, line) {
			broken = append(broken, line)
		}
	}
	if absent != nil {
		broken = append(broken, "not found: "+strings.Join(absent, ", "))
	}
	return nil, fmt.Errorf("the host has no Python that can run this module; install one, or set ansible_python_interpreter\n%s", strings.Join(broken, "\n"))
}

func (c call) forked(ctx context.Context) (launcher, error) {
	// A call that fails here has surely changed nothing.
	if err := c.startPython(ctx); err != nil {
		return nil, err
	}
	orders, err := json.Marshal(map[string]any{"env": c.env, "root": c.root, "name": c.Entry})
	return func(ctx context.Context, host module.Reader) (module.Output, error) {
		server, err := c.server(ctx)
		if err != nil {
			return module.Output{}, err
		}
		defer server.busy.Done()
		out, secrets, err := server.run(ctx, host, string(orders)+"\n"+c.arguments())
		for _, secret := range secrets {
			c.host.Secret(secret)
		}
		return out, err
	}, err
}
