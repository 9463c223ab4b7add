// Package pymodule runs a module of the user's Ansible on a host. It is the agent's
// half of ansible.module, and internal/ansible/bridge is the controller's.
package pymodule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/runtime/module"
)

// A Style is a way in which modules take their arguments.
type Style string

// The styles.
const (
	Python   Style = "python"    // imports module_utils
	JSONFile Style = "json_file" // is given the path of a JSON file; binary modules are too
	Embedded Style = "embedded"  // has a marker in its text, which the JSON replaces
	KeyValue Style = "key_value" // is given the path of a file of shell words
)

// A Request is one call of a module.
type Request struct {
	Style Style
	// Args are a JSON object with at least one entry or, for KeyValue, shell words.
	Args string
	// ReadOnly says that the plan vouches that the call changes nothing.
	ReadOnly bool

	// Own holds the module's file. Shared are the module_utils that it needs, core's first.
	Own    Tree
	Shared []Tree
	// Entry is a Python module's import name, or else the name of the file.
	Entry string

	// Interpreters are commands, of which the first that runs is used. A binary module has none.
	Interpreters [][]string
	// Oldest is the least minor version of Python 3 that a Python module runs on.
	Oldest int
	// Deprecation is shown with the call.
	Deprecation string
	// OnlyStart asks for no module to be run, but for the Python that would run it to be started.
	OnlyStart bool
}

// Starter gives a request that starts the Python for this one, whose style is [Python]. It holds none of the arguments.
func (q Request) Starter() Request {
	return Request{OnlyStart: true, Shared: []Tree{{Hash: q.Shared[0].Hash}}, Interpreters: q.Interpreters, Oldest: q.Oldest}
}

// A Result holds what the module printed.
type Result struct {
	Fields module.JSON `out:"fields,spread"`
}

// ErrDevice is the error of a module that talks to its target through one of Ansible's connection plugins.
var ErrDevice = errors.New("it needs a persistent connection to a network device, which tasker does not offer")

// StepName is the name by which the controller asks for the [Step].
const StepName = "ansible.module"

// Step is for the agent's table of steps.
var Step = module.Define(module.Spec[Request, Result]{Name: StepName, Plan: Plan, InAgent: true})

// Plan is the [module.PlanFunc] of a call.
func Plan(ctx context.Context, h *module.Host, q Request, r *Result) ([]module.Change, error) {
	if q.OnlyStart {
		return nil, warmUp(ctx, h, q)
	}
	if q.Deprecation != "" {
		h.Warn("%s", q.Deprecation)
	}
	if h.CheckMode && !q.ReadOnly && q.Style != Python {
		// Ansible would run it, and it would make its changes.
		return []module.Change{module.Act(module.Diff{}, nil)}, nil
	}
	start, err := prepare(ctx, h, q)
	if err != nil {
		return nil, h.Excuse(err)
	}
	changes, err := Changes(ctx, h, q.ReadOnly, r, func(ctx context.Context, host module.Reader) (*Reply, error) {
		marked := keepMarks(h, host, q)
		out, err := start(ctx, host)
		if errors.Is(err, system.ErrTooMuchOutput) {
			err = fmt.Errorf("the module printed more than %d MiB, and was stopped", module.MaxOutput>>20)
		}
		if err == nil && out.Code != 0 && strings.Contains(out.Stdout+out.Stderr, "socket_path must be a value") {
			err = ErrDevice
		}
		if err != nil {
			return nil, err
		}
		reply, err := Parse(out)
		if err == nil {
			reply.marked = marked
		}
		return reply, err
	})
	if err == nil && len(changes) == 0 && !q.ReadOnly && h.Previewed(module.AnyPrediction) {
		doubt(h, q)
	}
	return changes, err
}

// A launcher runs a module that is ready on the host.
type launcher func(ctx context.Context, host module.Reader) (module.Output, error)

func prepare(ctx context.Context, h *module.Host, q Request) (launcher, error) {
	c, err := newCall(h, q)
	if err != nil {
		return nil, err
	}
	if c.root, err = c.store.root(ctx, h, q); err != nil {
		return nil, fmt.Errorf("cannot put the module in %s: %w", c.store.dir, err)
	}
	if q.Style == Python {
		return c.forked(ctx)
	}
	return c.program(ctx)
}

// warmUp does nothing if the host has yet to get core's files.
func warmUp(ctx context.Context, h *module.Host, q Request) error {
	c, err := newCall(h, q)
	if err == nil {
		_, err = os.Stat(c.store.path(q.Shared[0]))
	}
	if err == nil {
		err = c.startPython(ctx)
	}
	return err
}

// A call is a request on its host. Its root is set once its files are in place.
type call struct {
	Request
	host  *module.Host
	env   map[string]string
	store *store
	root  string
}

func newCall(h *module.Host, q Request) (call, error) {
	id, err := h.Identity()
	if err != nil {
		return call{}, err
	}
	store, err := module.Cached(h.Cache, storeKey{}, openStore)
	if err != nil {
		return call{}, fmt.Errorf("cannot keep Ansible's modules on the host: %w", err)
	}
	return call{Request: q, host: h, env: id.Env, store: store}, nil
}

// Changes makes a task of something that Ansible's code does by itself, and can only preview by itself.
func Changes(ctx context.Context, h *module.Host, readOnly bool, r *Result, run func(context.Context, module.Reader) (*Reply, error)) ([]module.Change, error) {
	report := func(ctx context.Context, host module.Reader) (changed bool, err error) {
		reply, err := run(ctx, host)
		if err != nil {
			return false, err
		}
		r.Fields = module.JSON(reply.text)
		reply.Changed = reply.Changed && !readOnly
		return reply.Changed, reply.report(h)
	}
	if !h.CheckMode && !readOnly {
		return []module.Change{module.Do(module.Diff{}, func(ctx context.Context, w module.Writer) error {
			switch changed, err := report(ctx, w); {
			case changed:
				return err
			case err != nil:
				// Few modules say that they changed something when they fail.
				return module.InDoubt(err)
			}
			return module.ErrUnchanged
		})}, nil
	}
	changed, err := report(ctx, h.Reader)
	if err != nil && ctx.Err() == nil {
		return nil, h.Excuse(err)
	}
	if h.Previewed(module.AnyPrediction) {
		h.Provisional()
	}
	if !changed {
		return nil, err
	}
	return []module.Change{module.Do(module.Diff{}, nil).Opaque()}, err
}

// keepMarks reports whether the file that a call is about holds a secret, and sees that it has the mark afterwards.
// Ansible's modules drop it when they replace the file.
func keepMarks(h *module.Host, host module.Reader, q Request) (marked bool) {
	var args struct{ Path, Dest, Destfile string }
	_ = json.Unmarshal([]byte(q.Args), &args) // What is no text names no file.
	name := cmp.Or(args.Dest, args.Destfile, args.Path)
	if info, err := host.Stat(name); name == "" || err == nil && !info.IsRegular() {
		return false
	}
	if marked = module.Marked(host, name); !q.ReadOnly && (marked || h.GivenSecret) {
		h.Mark(name)
	}
	return marked
}

// doubt makes a preview that found nothing to do unsure, if the module's
// arguments name something that an earlier change touches or may bring.
func doubt(h *module.Host, q Request) {
	var args map[string]any
	if json.Unmarshal([]byte(q.Args), &args) != nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(args)) {
		text, _ := args[name].(string)
		if name == "state" && text == "absent" {
			h.Absent("what it removes")
		}
		if !path.IsAbs(text) {
			continue
		}
		if h.Previewed(module.EditedPrefix + path.Clean(text)) {
			h.Unsure("an earlier task would change %s, which the module saw as it is now", text)
		} else if _, err := h.Lstat(text); errors.Is(err, fs.ErrNotExist) {
			h.Absent(text)
		}
	}
}
