// Package bridge makes tasker modules of the modules and action plugins in the user's own
// Ansible. It is the controller's half of ansible.module, and internal/host/pymodule is the agent's.
//
// Most calls go straight to the agent, and are pipelined like any other. A call that needs
// its action plugin runs that on the controller, which then sends the agent what the plugin asks for.
package bridge

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/python"
	"github.com/tasker/tasker/internal/ansible/vars"
	"github.com/tasker/tasker/internal/host/pymodule"
	"github.com/tasker/tasker/runtime/module"
)

// A Query names a module.
type Query struct {
	Name string
	// Roles are as in [python.Request].
	Roles []string
	// ReadOnly says that the plan vouches that its calls change nothing.
	ReadOnly bool
}

// A Caller is the [module.Controller] of a call of a [Module].
type Caller interface {
	module.Controller
	Site() Site
}

// A Site is where a call is made.
type Site struct {
	// Vars are those of the host that the plan runs for.
	Vars *vars.Scope
	// Setting gives a connection variable of the host that the call goes to, or "". It may use the given variables too.
	Setting func(name string, given vars.Map) (string, error)
	// Local says that this host is the controller.
	Local bool
	// SearchPath lists the folders in which an action plugin looks for files. The plan's is the last.
	SearchPath []string
	// Decrypt opens a vault that an action plugin has read.
	Decrypt func(ciphertext string) (string, error)
	// Holds reports whether there is a secret in a value.
	Holds func(starlark.Value) bool
}

// A Module is what a [Query] found.
type Module struct {
	// Err says why it cannot be called. It then fails each call with that.
	Err error
	// Exact says that the parameters are the module's real ones, and not those of its documentation.
	Exact bool
	// ReturnsFacts says that its code speaks of facts.
	ReturnsFacts bool
	Params       []module.Param

	query          Query
	ansible        *python.Ansible
	found          *description
	rule           rule
	direct, action *module.Module
}

// description is the answer of modules.describe.
type description struct {
	Missing string
	// Name is the full one, after any redirects. Action is that of the action plugin, if there is one.
	Name, Action string
	// Style is empty if there is only an action plugin.
	Style                pymodule.Style
	Shebang              []string
	Deprecation          string
	Facts, Exact, Device bool
	Params               []module.Param
}

// A MissingError says that Ansible has no module of some name.
type MissingError string

func (e MissingError) Error() string { return string(e) }

func describe(ctx context.Context, a *python.Ansible, name string, roles []string) (*description, error) {
	if _, err := a.Installation(ctx); err != nil {
		return nil, err
	}
	ask := func(roles []string) (*description, error) {
		return python.Cached[*description](ctx, a, python.Request{Function: "modules.describe", Args: map[string]string{"name": name}, Roles: roles})
	}
	// A module may take a second to import, so plans with different roles share the answer where they can.
	// No role takes the place of a collection's module, unless its name or its action leads out of the collection.
	if collection := collectionPrefix.FindString(name); collection != "" && collection != "ansible.legacy." {
		d, err := ask(slices.DeleteFunc(a.Folders(roles), lendsNothing))
		if err != nil || d.Name == name && (d.Action == "" || strings.HasPrefix(d.Action, collection)) {
			return d, err
		}
	}
	d, err := ask(roles)
	if err == nil && d.Missing != "" {
		return nil, MissingError(d.Missing)
	}
	return d, err
}

var collectionPrefix = regexp.MustCompile(`^\w+\.\w+\.`)

// lendsNothing reports whether a role lacks the folders that a module from elsewhere may draw on.
func lendsNothing(role string) bool {
	return !slices.ContainsFunc([]string{"module_utils", "doc_fragments"}, func(folder string) bool {
		_, err := os.Stat(filepath.Join(role, folder))
		return err == nil
	})
}

// Find always gives a module, so that a call which is skipped needs no Ansible.
func Find(ctx context.Context, a *python.Ansible, q Query) *Module {
	m := &Module{query: q, ansible: a}
	if m.found, m.Err = describe(ctx, a, q.Name, q.Roles); m.Err == nil {
		m.rule, m.Err = ruleFor(m.found)
		m.Params, m.Exact, m.ReturnsFacts = m.found.Params, m.found.Exact && m.found.Action == "", m.found.Facts
	}
	// Without a real spec, any argument may be a secret.
	declaration := module.Declaration{Name: q.Name, Open: true, Params: withSubject(m.Params, m.found == nil || m.found.Exact)}
	m.direct = module.Prepared(module.PreparedSpec[module.Arguments, pymodule.Request, pymodule.Result]{
		Prepare: m.prepare, ReadOnly: m.readOnly,
		Step: module.Step[pymodule.Request, pymodule.Result]{Name: pymodule.StepName, Plan: pymodule.Plan, Finish: finish, InAgent: true},
	}).Declared(declaration)
	m.action = module.Prepared(module.PreparedSpec[module.Arguments, *action, pymodule.Result]{
		Prepare: m.prepareAction, ReadOnly: m.readOnly,
		Step: module.Step[*action, pymodule.Result]{Name: pymodule.StepName, Plan: planAction, Finish: finish},
	}).Declared(declaration)
	return m
}

// Unknown declares a module that nobody has looked for. It cannot be called.
func Unknown(name string) *module.Module {
	return module.Define(module.Spec[module.Arguments, pymodule.Result]{}).Declared(module.Declaration{Name: name, Open: true})
}

func (m *Module) readOnly(module.Arguments) bool { return m.query.ReadOnly }

// subjects are the parameters that most often say what a call is about.
var subjects = []string{"path", "dest", "name", "option"}

// withSubject marks the parameters for a call's default title. If none are known, it supposes the usual ones.
func withSubject(params []module.Param, shown bool) []module.Param {
	params = slices.Clone(params)
	if params == nil {
		for _, name := range subjects {
			params = append(params, module.Param{Name: name})
		}
	}
	for i, p := range params {
		params[i].Subject = shown && slices.Contains(subjects, p.Name)
		params[i].Required, params[i].Choices = false, nil // The module judges these itself.
	}
	return params
}

// Declaration gives the module that stands for all calls, where none is made.
func (m *Module) Declaration() *module.Module { return m.direct }

// For gives the module that makes a call with these arguments.
func (m *Module) For(args map[string]starlark.Value) *module.Module {
	if m.Err == nil && m.rule.needsAction(args) {
		return m.action
	}
	return m.direct
}

func (m *Module) prepare(ctx context.Context, c module.Controller, p module.Arguments) (pymodule.Request, error) {
	if m.Err != nil {
		return pymodule.Request{}, m.Err
	}
	caller, args := c.(Caller), dictOf(p)
	name, err := m.rule.module(m.query.Name, args, caller.Site())
	if err != nil {
		return pymodule.Request{}, err
	}
	q, err := m.request(ctx, caller, name, args)
	if err != nil && name != m.query.Name {
		err = fmt.Errorf("%s: %w", name, err)
	}
	q.ReadOnly = m.query.ReadOnly
	return q, err
}
