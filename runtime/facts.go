package runtime

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/vars"
	"github.com/tasker/tasker/internal/host/agent"
	"github.com/tasker/tasker/internal/host/wire"
	"github.com/tasker/tasker/runtime/module"
)

// factsKey finds gathered facts among the run's. Some depend on the user.
type factsKey struct {
	link       *link
	user       string
	gatherings int
	only       string // one of costlyFacts, or "" for all the others
}

// A factFinder gathers facts for one host's code.
type factFinder struct {
	host *hostRun
	has  map[factsKey]bool // the host's own facts that it has read
}

// gathered also holds a failure: a thousand hosts must not each wait for one that is down.
type gathered struct {
	facts *starlark.Dict
	err   error
}

// factVariable gives ansible_facts, and each fact with the prefix ansible_.
func (vs *variables) factVariable(host, name string, forPlan bool) (starlark.Value, bool, error) {
	returned := returnedTo(vs.host, host)
	if returned.has(name) && !vs.host.run.NoFactVariables {
		vs.eval.Derived.Read(returned[name])
		return returned[name], true, nil
	}
	fact, ok := strings.CutPrefix(name, "ansible_")
	if !ok || vs.host.play == nil || isSetting(fact) || vs.host.run.NoFactVariables && fact != "facts" && fact != "local" {
		return nil, false, nil
	}
	finder := vs.host.facts
	facts, err := finder.of(host)
	if err != nil {
		vs.eval.Volatile() // the host may be reached later, as in the REPL
		return nil, true, err
	}
	if fact != "facts" {
		return finder.find(host, facts, starlark.String(fact))
	}
	view := finder.view(host, facts)
	if !forPlan {
		view.Loaded = returned.over(facts)
	}
	return view, true, nil
}

// factNames is a source that only lists, for a loop over all variables, the facts that a host has without connecting.
type factNames struct {
	given       *planVars
	asVariables bool
}

func (factNames) Lookup(string) (starlark.Value, bool) { return nil, false }

func (f factNames) Names() (names []string) {
	if f.given.gathered != nil {
		names = append(names, "ansible_facts")
		for key := range f.given.gathered.Entries() {
			if name, _ := starlark.AsString(key); f.asVariables {
				names = append(names, "ansible_"+strings.TrimPrefix(name, "ansible_"))
			}
		}
	}
	if f.asVariables {
		names = append(names, slices.Sorted(maps.Keys(f.given.returned))...)
	}
	return names
}

// own is host.facts.
func (f *factFinder) own() (starlark.Value, error) {
	facts, err := f.of(f.host.name)
	if err != nil {
		return nil, err
	}
	return f.view(f.host.name, facts), nil
}

// view shows the gathered facts and those that modules returned. It finds the costly ones too, but does not list them.
func (f *factFinder) view(host string, gathered *starlark.Dict) *vars.View {
	facts := returnedTo(f.host, host).over(gathered)
	return &vars.View{Noun: "fact", Keys: facts.Keys, Abort: f.host.pipeline.abort,
		Find: func(key starlark.Value) (starlark.Value, bool, error) { return f.find(host, facts, key) }}
}

// costlyFacts are each gathered only when they are read.
var costlyFacts = strings.Fields(`ansible_local device_links devices lvm python python_version`)

// ungatheredFacts are those that Ansible has and tasker lacks.
var ungatheredFacts = strings.Fields(`board_asset_tag board_version chassis_asset_tag chassis_version
	distribution_file_parsed distribution_file_path distribution_file_variety fibre_channel_wwn flags
	form_factor hostnqn is_chroot iscsi_iqn locally_reachable_ips proc_cmdline selinux_python_present
	system_capabilities system_capabilities_enforced virtualization_tech_guest virtualization_tech_host`)

// find does not let a fact that tasker lacks pass for one that the host lacks.
func (f *factFinder) find(host string, facts *starlark.Dict, key starlark.Value) (starlark.Value, bool, error) {
	name, _ := starlark.AsString(key)
	if name == "local" {
		name, key = "ansible_local", starlark.String("ansible_local") // the one fact that keeps its prefix
	}
	v, found, err := facts.Get(key)
	switch {
	case found || err != nil:
	case slices.Contains(ungatheredFacts, name):
		return nil, true, fmt.Errorf("tasker does not gather the fact %s; find it with a command, and pass it on with set_fact", name)
	case slices.Contains(costlyFacts, name):
		if facts, err = f.cached(host, f.user(host), name); err != nil {
			return nil, true, err
		}
		return facts.Get(key)
	}
	return v, found, err
}

// isSetting recognises Ansible's variables that are not facts. Asking whether
// one is defined must not connect, and no host may supply one.
func isSetting(name string) bool {
	return slices.Contains([]string{"host", "port", "user", "password", "connection", "timeout", "version",
		"python_interpreter", "private_key_file", "limit", "verbosity", "pipelining"}, name) ||
		slices.ContainsFunc([]string{"become", "sudo", "ssh_", "docker_", "shell_", "play_", "group_", "host_key_", "remote_"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, "ssh_host_key_")
		})
}

// of gathers a host's facts on first use.
func (f *factFinder) of(host string) (*starlark.Dict, error) {
	h := f.host
	if other := h.run.hosts[host]; host == h.name && h.own.snapshot != nil {
		return h.own.returned.over(h.own.snapshot), nil
	} else if host != h.name && other != nil && other.public.snapshot != nil {
		return other.public.returned.over(other.public.snapshot), nil
	}
	return f.as(host, f.user(host))
}

// user is who gathers a host's facts: the play's user if the host is in the play.
func (f *factFinder) user(host string) becomeArg {
	if f.host.play.names[host] {
		return f.host.play.setting.become
	}
	return becomeArg{set: true}
}

// forget makes the next use of the host's facts gather them again.
func (f *factFinder) forget() {
	own := &f.host.own
	own.gatherings, own.snapshot, own.gathered, own.changed = own.gatherings+1, nil, nil, true
	f.host.vars.invalidate()
}

// withEnvironment adds to the fact env. Gathering does not, so that all plays can share what was gathered.
func withEnvironment(facts *starlark.Dict, env map[string]string) *starlark.Dict {
	v, _, _ := facts.Get(starlark.String("env")) // a string is hashable
	gathered, ok := v.(*starlark.Dict)
	if !ok || len(env) == 0 {
		return facts
	}
	added := starlark.StringDict{}
	for name, value := range env {
		added[name] = starlark.String(value)
	}
	return frozen(facts.Union(frozenDict(starlark.StringDict{"env": gathered.Union(frozenDict(added))})))
}

func (f *factFinder) as(host string, become becomeArg) (*starlark.Dict, error) {
	return f.cached(host, become, "")
}

func (f *factFinder) cached(host string, become becomeArg, only string) (*starlark.Dict, error) {
	h := f.host
	if h.run.Library.Facts == nil {
		return nil, errors.New("this program's library cannot gather facts")
	}
	route, err := h.routes.to(host, become)
	if err != nil {
		return nil, err
	}
	if h.situation.peeking && !route.link.used() && !route.link.local() {
		return nil, errors.New("the host is not connected")
	}
	key := factsKey{link: route.link, gatherings: h.own.gatherings, only: only}
	if host != h.name {
		key.gatherings = 0
		if other := h.run.hosts[host]; other != nil {
			key.gatherings = other.public.gatherings
		}
	}
	if route.become != nil {
		key.user = route.become.User
	}
	// The host's own outstanding calls may change its facts, or fail.
	if !f.has[key] {
		if err := h.pipeline.wait(); err != nil {
			return nil, err
		}
	}
	g, err := module.Cached(h.run.facts, key, func() (gathered, error) {
		facts, err := f.gather(route, only)
		return gathered{facts, err}, h.context().Err()
	})
	switch {
	case err != nil:
		return nil, err
	case g.err == nil:
		if host == h.name {
			if f.has == nil {
				f.has = map[factsKey]bool{}
			}
			f.has[key] = true
		}
		return returnedTo(h, host).over(g.facts), nil
	case host == h.name && isLost(g.err):
		h.pipeline.abort(h.unreachable(TaskEvent{Module: "gather_facts", Title: "gather_facts", Pos: h.callSite(), Msg: g.err.Error(), Start: time.Now()}, false))
		return nil, h.pipeline.failure
	}
	// It is not this host that is lost, so only the text is passed on.
	return nil, fmt.Errorf("cannot gather the facts of %s: %v", host, g.err) //nolint:errorlint
}

func (f *factFinder) gather(route *route, only string) (*starlark.Dict, error) {
	h := f.host
	h.run.progress(Progress{Host: h.name, Kind: AtTask, Text: "gather_facts " + route.link.host})
	m := h.run.Library.Facts
	params := m.NewRequest()
	if only != "" {
		params = struct{ Only string }{only}
	}
	request, err := wire.Marshal(params)
	if err != nil {
		return nil, err
	}
	client, err := route.connect(h.context(), nil)
	if err != nil {
		return nil, err
	}
	lane, err := client.Lane(nil)
	if err != nil {
		return nil, err
	}
	defer lane.Close()
	reply, err := lane.Send(wire.Call{Step: m.StepName, Request: request, Scope: wire.Scope{Become: route.become}}, agent.Hooks{}).Wait(h.context())
	if err != nil {
		return nil, err
	}
	r := &result{module: m, done: true, value: m.NewResult()}
	if reply.Outcome.Failed {
		return nil, errors.New(reply.Outcome.Msg)
	} else if wire.Unmarshal(reply.Result, r.value) != nil {
		return nil, wire.ErrMalformed
	}
	v, err := r.Attr("facts")
	facts, ok := v.(*starlark.Dict)
	if !ok {
		return nil, errors.Join(wire.ErrMalformed, err)
	}
	return facts, nil
}
