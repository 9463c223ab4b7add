package runtime

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/ansiblecfg"
	"github.com/tasker/tasker/internal/ansible/vars"
	"github.com/tasker/tasker/internal/connect/transport"
	"github.com/tasker/tasker/internal/host/agent"
	"github.com/tasker/tasker/internal/host/pymodule"
	"github.com/tasker/tasker/internal/host/wire"
	"github.com/tasker/tasker/internal/py"
)

// route is where and as whom a call runs, as a host's connection variables say.
type route struct {
	account
	become *wire.Become
}

// account is a connection, and the folder in which its agent keeps a host's debts.
type account struct {
	link  *link
	owner wire.Owner
}

// A router finds a host's routes, and keeps its lanes open during one play.
type router struct {
	host    *hostRun
	known   map[routeKey]*route
	knownAt routeStamp
	lanes   map[account]*agent.Lane
	holds   holds
}

func newRouter(h *hostRun) *router {
	return &router{host: h, holds: holds{pool: &h.run.links.pool, own: h.name}}
}

type routeKey struct {
	host   string
	become becomeArg
}

// routeStamp changes when the variables behind routes may have.
type routeStamp struct {
	scope *vars.Scope
	epoch int
}

func (rt *router) to(host string, become becomeArg) (*route, error) {
	rt.holds.use(host, rt.host.pipeline.calls > 0)
	if stamp := (routeStamp{rt.host.vars.scope, rt.host.vars.eval.Epoch()}); stamp != rt.knownAt {
		rt.known, rt.knownAt = map[routeKey]*route{}, stamp
	}
	key := routeKey{host, become}
	if found := rt.known[key]; found != nil {
		return found, nil
	}
	found, err := rt.find(host, become)
	if err != nil {
		return nil, fmt.Errorf("the connection variables of %s: %w", host, err)
	}
	rt.known[key] = found
	return found, nil
}

// variablesOf reads the variables that say how to reach a host.
func (rt *router) variablesOf(host string) *connectionVars {
	h := rt.host
	scope := h.vars.scope
	if host != h.name {
		scope = h.vars.scopeOf(host)
	}
	if around := h.setting.vars; host != h.name && host == h.setting.delegate && h.setting.keywords != nil {
		// In a playbook, the variables and keywords around a task also say how to reach its delegate.
		scope = &vars.Scope{Layers: func() []vars.Layer {
			given := &planVars{}
			if other := h.run.hosts[host]; other != nil {
				given = &other.public
			}
			return slices.Concat(h.run.layers(host, given, around, false), around.defaults, around.connection)
		}}
	}
	// Facts never set connection variables, not even through a template.
	return &connectionVars{host: h, scope: &vars.Scope{Eval: h.vars.eval, Host: host, Layers: scope.Layers,
		Computed: func(name string, _ bool) (starlark.Value, bool, error) {
			if v := h.vars.magic(name); v != nil {
				return v, true, nil
			}
			return nil, false, nil
		}}}
}

func (rt *router) find(host string, become becomeArg) (*route, error) {
	h, read := rt.host, rt.variablesOf(host)
	target, err := transport.TargetOf(host, read.lookup)
	if err != nil {
		return nil, err
	}
	r := &route{account: account{h.run.links.to(host, target), wire.Owner{Host: host, StateDir: read.first("tasker_state_dir")}}}
	if host != h.name {
		r.link.share()
	}
	if !become.set {
		become.on = read.truth("ansible_become", h.run.Become.Enabled)
	}
	if flags := h.run.Become; become.on {
		method := ansiblecfg.PluginName(cmp.Or(read.first("ansible_become_method"), flags.Method))
		read.allowOnly("ansible_become_exe", cmp.Or(method, "sudo"))
		read.allowOnly("ansible_become_flags", "-H", "-S", "-n")
		r.become = &wire.Become{
			User:     cmp.Or(become.user, read.first("ansible_"+cmp.Or(method, "sudo")+"_user", "ansible_become_user"), flags.User, "root"),
			Method:   method,
			Password: cmp.Or(read.first("ansible_sudo_pass", "ansible_become_pass", "ansible_become_password"), flags.Password),
			AgentDir: target.AgentDir,
		}
	}
	return r, read.err
}

// connectionVars reads variables as text, keeping the first error.
type connectionVars struct {
	host  *hostRun
	scope *vars.Scope
	err   error
}

func (c *connectionVars) lookup(name string) (string, bool, error) {
	v, found, err := c.scope.Value(name)
	if text, given := c.host.run.ConnectionDefaults[name]; given && !found {
		v, found = starlark.String(text), true
	}
	if err != nil || !found || v == starlark.None {
		return "", false, err
	}
	text, err := py.Str(v)
	if strings.HasSuffix(name, "_pass") || strings.HasSuffix(name, "_password") {
		c.host.masks.secret(text)
	}
	return text, true, err
}

func (c *connectionVars) first(names ...string) string {
	for _, name := range names {
		text, found, err := c.lookup(name)
		if c.err = cmp.Or(c.err, err); found {
			return text
		}
	}
	return ""
}

func (c *connectionVars) truth(name string, otherwise bool) bool {
	text := c.first(name)
	if text == "" {
		return otherwise
	}
	truth, ok := ansiblecfg.ParseBool(text)
	if !ok {
		c.err = cmp.Or(c.err, fmt.Errorf("%s: got %q, want true or false", name, text))
	}
	return truth
}

// connect gives the route's connection. If that takes a login, the new agent gets ready for the request, which may be nil.
func (r *route) connect(ctx context.Context, request any) (*agent.Client, error) {
	w := agent.WarmUp{Become: r.become}
	if q, ok := request.(*pymodule.Request); ok && q.Style == pymodule.Python {
		w.Step = pymodule.StepName
		w.Request, _ = wire.Marshal(q.Starter()) // It is part of a request that could be encoded.
	}
	return r.link.connect(agent.WithWarmUp(ctx, w))
}

// lane returns this host's lane along a route. The request is the next to be sent on it, or nil.
func (rt *router) lane(r *route, request any) (*agent.Lane, error) {
	h := rt.host
	lane := rt.lanes[r.account]
	// Behind outstanding calls there is no starting afresh: they may never have run.
	if lane != nil && (h.pipeline.calls > 0 || !lane.Client().Closed()) {
		return lane, nil
	}
	h.run.progress(Progress{Host: h.name, Kind: TaskStatus, Text: "connecting"})
	client, err := r.connect(h.context(), request)
	h.run.progress(Progress{Host: h.name, Kind: TaskStatus})
	if err != nil {
		return nil, err
	}
	var owner *wire.Owner
	if r.owner.Host == h.name {
		owner = &r.owner
	}
	if lane, err = client.Lane(owner); err != nil {
		return nil, err
	}
	if rt.lanes == nil {
		rt.lanes = map[account]*agent.Lane{}
	}
	rt.lanes[r.account] = lane
	return lane, nil
}

// close ends the host's part in a play. After the last, its own connection
// goes too, so that a large fleet never has more open than there are forks.
func (rt *router) close(last bool) {
	for to, lane := range rt.lanes {
		if last && to.link.host == rt.host.name && !rt.host.run.Check && to.link.retire() {
			continue
		}
		lane.Close()
	}
	rt.lanes, rt.known, rt.knownAt = nil, nil, routeStamp{}
}

// allowOnly refuses a setting of Ansible's that asks for more than tasker does anyway.
func (c *connectionVars) allowOnly(name string, words ...string) {
	value := c.first(name)
	if slices.ContainsFunc(strings.Fields(value), func(word string) bool { return !slices.Contains(words, word) }) {
		c.err = fmt.Errorf("%s is %q, which tasker cannot honour; unset it, and give tasks their environment with env", name, value)
	}
}

// home returns the route to the host itself, as the login user.
func (rt *router) home() (*route, error) { return rt.to(rt.host.name, becomeArg{set: true}) }
