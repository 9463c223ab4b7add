package runtime

import (
	"slices"
	"strings"
	"sync"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/inventory"
	"github.com/tasker/tasker/internal/ansible/vars"
	"github.com/tasker/tasker/internal/lang/script"
	"github.com/tasker/tasker/internal/py"
)

// planVars are the variables that a plan has given a host.
type planVars struct {
	facts    vars.Map
	included []vars.Layer // latest first
	// defaults are never shown to other hosts.
	defaults []vars.Layer // latest first
	// gatherings counts the calls of gather_facts.
	gatherings int
	// snapshot has the facts that a playbook gathered. They hold wherever and as whom later tasks run.
	snapshot *starlark.Dict
	// gathered has the facts of the last gathering that was asked for. A loop over all variables lists their names.
	gathered *starlark.Dict
	returned returnedFacts

	newFacts vars.Map
	changed  bool // since other hosts were last shown them
}

func (p *planVars) set(name string, v starlark.Value) {
	if p.facts == nil {
		p.facts = vars.Map{}
	}
	p.facts[name] = v
}

func (p *planVars) dirty() bool { return p.changed || len(p.newFacts) > 0 }

func (p *planVars) publishTo(public *planVars) {
	for name, value := range p.newFacts {
		public.set(name, value)
	}
	public.included, public.gatherings, public.snapshot = p.included, p.gatherings, p.snapshot
	public.gathered, public.returned = p.gathered, p.returned
	p.newFacts, p.changed = nil, false
}

// identity has the magic variables that every host has, and that nothing overrides.
type identity struct {
	run  *run
	host string
}

func (identity) Names() []string {
	return []string{"group_names", "inventory_hostname", "inventory_hostname_short"}
}

func (i identity) Lookup(name string) (starlark.Value, bool) {
	switch name {
	case "inventory_hostname":
		return starlark.String(i.host), true
	case "inventory_hostname_short":
		if strings.Trim(i.host, "0123456789.") == "" {
			return starlark.String(i.host), true
		}
		short, _, _ := strings.Cut(i.host, ".")
		return starlark.String(short), true
	case "group_names":
		return i.run.groupNames(i.host), true
	}
	return nil, false
}

func (r *run) groupNames(host string) starlark.Value {
	if h := r.inventory.Host(host); h != nil {
		return frozenStrings(h.GroupNames())
	}
	return frozenStrings(nil)
}

func frozenStrings(items []string) starlark.Value { return frozen(py.Strings(items)) }

// layers orders a host's variables, strongest first, down to the inventory's. With
// hasFacts, a fact is gathered even if the inventory or a default has its name.
func (r *run) layers(host string, given *planVars, enclosing *levels, hasFacts bool) []vars.Layer {
	var own, facts, inventory []vars.Layer
	if host != "" {
		own = []vars.Layer{{Source: identity{r, host}}}
	}
	if hasFacts {
		facts = []vars.Layer{{Source: vars.Ahead(isFactName)}}
	}
	if len(given.returned) > 0 {
		facts = append(facts, vars.Layer{Source: vars.Ahead(given.returned.has)})
	}
	if len(given.returned) > 0 || given.gathered != nil {
		facts = append(facts, vars.Layer{Source: factNames{given, !r.NoFactVariables}})
	}
	if h := r.inventory.Host(host); h != nil {
		inventory = []vars.Layer{{Source: h, Loaded: true}}
	}
	return slices.Concat(own, []vars.Layer{{Source: vars.Dict{Dict: r.extraVars}, Loaded: true}}, enclosing.params, []vars.Layer{{Source: given.facts}},
		given.included, enclosing.block, enclosing.role, enclosing.play, facts, inventory)
}

// factFamilies are the first words of the names of facts. Other names that start with ansible_ are no reason to connect.
var factFamilies = strings.Fields(`all architecture bios cmdline date default device devices distribution dns domain effective env fips fqdn
	hostname interfaces kernel local lsb lvm machine memfree memory memtotal mounts nodename os pkg processor product python real selinux
	service swapfree swaptotal system uptime user userspace virtualization`)

func isFactName(name string) bool {
	fact, ok := strings.CutPrefix(name, "ansible_")
	if !ok {
		return false
	}
	family, _, _ := strings.Cut(fact, "_")
	return slices.Contains(factFamilies, family) && !isSetting(fact)
}

// variables looks variables up for a host's running code.
type variables struct {
	host      *hostRun
	eval      *vars.Evaluator
	scope     *vars.Scope
	enclosing *levels // what the play and the blocks around the code gave
	rendering *templateFile
	inPython  bool // a plugin in Python is running
}

func newVariables(h *hostRun) *variables {
	return &variables{host: h, eval: &vars.Evaluator{
		Shared: &h.run.loaded, Abort: h.pipeline.abort,
		Context: (&controller{host: h, from: h.run.Plan}).variableContext,
		Decrypt: h.masks.decrypt, Derived: h.derived,
	}}
}

// enter makes these the enclosing layers until leave is called. The same layers keep the scope, and what it has worked out.
func (v *variables) enter(enclosing *levels) (leave func()) {
	outer, outerScope := v.enclosing, v.scope
	if v.scope == nil || enclosing != outer {
		v.enclosing, v.scope = enclosing, v.newScope(enclosing)
	}
	return func() { v.enclosing, v.scope = outer, outerScope }
}

// invalidate says that a variable may have changed.
func (v *variables) invalidate() { v.eval.Invalidate() }

// newScope returns the host's own variables inside a play and its blocks.
func (vs *variables) newScope(enclosing *levels) *vars.Scope {
	h := vs.host
	return &vars.Scope{Eval: vs.eval, Host: h.name,
		Layers: func() []vars.Layer {
			enclosing := h.playbook.over(enclosing)
			return slices.Concat(h.run.layers(h.name, &h.own, enclosing, h.play != nil), enclosing.defaults, h.own.defaults, enclosing.connection)
		},
		Computed: func(name string, forPlan bool) (starlark.Value, bool, error) {
			if v, found, err := vs.connectionDefault(name); found {
				return v, true, err
			}
			return vs.computed(h.name, name, forPlan)
		}}
}

// scopeOf returns a host's variables as the others see them: as they were at the last meeting.
func (vs *variables) scopeOf(host string) *vars.Scope {
	h := vs.host
	layers := func() []vars.Layer {
		given := &planVars{}
		if host == h.name {
			given = &h.own
		} else if other := h.run.hosts[host]; other != nil {
			given = &other.public
		}
		return h.run.layers(host, given, &levels{}, h.play != nil && h.play.names[host])
	}
	return &vars.Scope{Eval: vs.eval, Host: host, Layers: layers, Computed: func(name string, forPlan bool) (starlark.Value, bool, error) {
		return vs.computed(host, name, forPlan)
	}}
}

func (r *run) planDir() string {
	if dir, err := r.files.Abs(r.files.Dir); err == nil && r.FS == nil {
		return dir
	}
	return r.files.Dir
}

// directory lists the inventory for plans. It is made again after add_host.
type directory struct {
	hosts  []*inventory.Host       // with the implicit localhost last
	names  func() []starlark.Value // without it, in order of first mention
	groups *starlark.Dict
}

func (r *run) newDirectory() *directory {
	d := &directory{hosts: r.inventory.Hosts(), groups: &starlark.Dict{}}
	mentioned := r.inventory.Mentioned()
	d.names = sync.OnceValue(func() []starlark.Value { return inventory.NamesOf(mentioned) })
	for _, name := range []string{"localhost", "127.0.0.1", "::1"} {
		if h := r.inventory.Host(name); h != nil && !slices.Contains(d.hosts, h) {
			d.hosts = append(slices.Clip(d.hosts), h)
		}
	}
	for _, g := range r.inventory.Groups() {
		names := starlark.NewList(inventory.NamesOf(r.inventory.Members(g)))
		_ = d.groups.SetKey(starlark.String(g.Name), names) // a string is hashable
	}
	d.groups.Freeze()
	return d
}

// directory gives the inventory as the running code may see it.
func (vs *variables) directory() *directory {
	vs.host.pipeline.catchUp()
	return vs.host.run.directory()
}

// allHostVars is the hostvars of templates. Nothing is copied or worked out until it is used.
func (vs *variables) allHostVars() *vars.View {
	h := vs.host
	return &vars.View{Noun: "host", Abort: h.pipeline.abort,
		Keys: func() []starlark.Value { return vs.directory().names() },
		Find: func(key starlark.Value) (starlark.Value, bool, error) {
			h.pipeline.catchUp()
			name, _ := key.(starlark.String)
			if h.run.inventory.Host(string(name)) == nil {
				return nil, false, nil
			}
			scope := vs.scopeOf(string(name))
			return vars.NewView(scope.Names, scope.Lookup, h.pipeline.abort), true, nil
		}}
}

// beside returns a scope in which a file's values see each other, unless -e, a parameter or set_fact overrides them.
func (vs *variables) beside(file vars.Layer) *vars.Scope {
	inside := *vs.enclosing
	inside.block = slices.Concat([]vars.Layer{file}, inside.block)
	return vs.newScope(&inside)
}

// share works loaded data out as a dict for the plan. At the top level the result is safe for all hosts to read.
func (vs *variables) share(loaded *starlark.Dict) starlark.Value {
	layer := vars.Layer{Source: vars.Dict{Dict: loaded}, Loaded: true}
	v, _ := vs.beside(layer).Resolve(loaded) // a dict keeps its errors for when they are used
	if vs.host.play != nil {
		return v
	}
	defer vs.eval.WorkAhead(vs.host.name, loaded)()
	v, err := script.Copy(v, sharable)
	if err != nil {
		r := vs.host.run
		v = vars.Detached(loaded, func() *vars.Scope { return r.topLevel().vars.beside(layer) })
	}
	vs.host.run.plan.loadedForm[v] = loaded
	return v
}
