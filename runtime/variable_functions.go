package runtime

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/vars"
	"github.com/tasker/tasker/internal/lang/bind"
	"github.com/tasker/tasker/internal/lang/script"
	"github.com/tasker/tasker/internal/vet"
)

type nameParams struct {
	Name string `arg:"name,positional,required"`
}

type setFactParams struct {
	Host Rest  `arg:"host" doc:"Another host, which gets the variables at the next meeting."`
	Vars Named `arg:"vars" use:"variables"`
}

type includeVarsParams struct {
	Path string `arg:"path,positional,required" use:"include" doc:"A YAML, JSON or vault file, or a folder of them. A role's vars folder is tried first."`
	Name string `arg:"name" use:"variable_name" doc:"Make one variable of this name, a dict that holds them all."`
}

type defaultsParams struct {
	Source starlark.Value `arg:"source,positional,required" use:"defaults" doc:"A dict, or the path of a YAML, JSON or vault file."`
}

type addHostParams struct {
	Name   string   `arg:"name,positional,required" use:"new_hosts"`
	Groups []string `arg:"groups,positional" use:"new_hosts"`
	Vars   Named    `arg:"vars" use:"variables"`
}

type secretParams struct {
	Value starlark.Value `arg:"value,positional,required,secret"`
}

type getenvParams struct {
	Name    string         `arg:"name,positional,required"`
	Default starlark.Value `arg:"default,positional"`
}

func variableFunctions() []Function {
	return []Function{
		inPlay("set_fact", "Sets the host's variables for the rest of the run, above all others but parameters and -e.", func(h *hostRun, p setFactParams) (starlark.Value, error) { return h.vars.setFact(p) }).WithoutWaiting(),
		inPlay("defaults", "Sets the host's variables for the rest of the run, below all others.", func(h *hostRun, p defaultsParams) (starlark.Value, error) { return h.vars.setDefaults(p) }),
		inPlay("include_vars", "Gives the host a file's variables for the rest of the run, just below set_fact's. Each is worked out when it is read.",
			func(h *hostRun, p includeVarsParams) (starlark.Value, error) { return nil, h.vars.include(p) }),
		inPlay("gather_facts", "Gathers the host's facts now, in place of any from before, and gives them. The fact env then has the env around the call.", func(h *hostRun, _ struct{}) (starlark.Value, error) {
			h.facts.forget()
			facts, err := h.facts.of(h.name)
			if err != nil {
				return nil, err
			}
			if h.own.gathered = facts; len(h.setting.env) > 0 {
				h.own.snapshot = withEnvironment(facts, h.setting.env)
			}
			h.vars.invalidate()
			return h.facts.own()
		}).with(vet.GivesFacts),
		inPlay("add_host", "Adds a host to the inventory, for later plays.", (*hostRun).addHost),
		inPlay("hostvars", "Gives another host's variables and facts, as they were at the last meeting.", func(h *hostRun, p nameParams) (starlark.Value, error) {
			if h.run.inventory.Host(p.Name) == nil {
				return nil, fmt.Errorf("no host is named %q%s", p.Name, h.run.inventory.Hint(p.Name))
			}
			scope := h.vars.scopeOf(p.Name)
			// In lockstep the others must have come as far, and have shown what they set.
			return vars.PlanView(func() *vars.Scope {
				h.pipeline.catchUp()
				return scope
			}), h.keepStep()
		}).with(vet.GivesHostVars).WithoutWaiting(),
		NewFunction("groups", "Gives a dict from each group's name to the names of its hosts.", func(c Caller, _ struct{}) (starlark.Value, error) {
			return c.host.vars.directory().groups, nil
		}).with(vet.GivesData).WithoutWaiting(),
		NewFunction("secret", "Returns its argument, whose strings are from now on masked in all output.", func(_ Caller, p secretParams) (starlark.Value, error) {
			return p.Value, nil
		}).WithoutWaiting(),
		notSecretFunction(),
		NewFunction("getenv", "Gives an environment variable of the controller, or default.", func(c Caller, p getenvParams) (starlark.Value, error) {
			if value, ok := c.host.run.files.LookupEnv(p.Name); ok {
				return starlark.String(value), nil
			}
			return p.Default, nil
		}).with(vet.ReadsEnvironment).WithoutWaiting(),
		Namespace("extra_vars", "A dict of what -e gave. It can be used at the top level.").with(vet.HoldsExtraVars),
	}
}

func shareAll(named bind.Named) (starlark.StringDict, error) {
	values := starlark.StringDict{}
	for _, kw := range named {
		name := string(kw[0].(starlark.String))
		value, err := script.Copy(kw[1], sharable)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		values[name] = value
	}
	return values, nil
}

func (vs *variables) setFact(p setFactParams) (starlark.Value, error) {
	values, err := shareAll(p.Vars)
	if err != nil {
		return nil, err
	}
	h, target := vs.host, vs.host.name
	if len(p.Host) > 0 {
		name, ok := p.Host[0].(starlark.String)
		if !ok || len(p.Host) > 1 {
			return nil, errors.New("want NAME = VALUE, after at most the name of a host; spread a dict with **")
		}
		target = string(name)
	}
	switch {
	case target == h.name:
		vs.setOwn(values)
		return nil, h.pipeline.keepUp()
	case h.run.inventory.Host(target) == nil:
		return nil, fmt.Errorf("no host is named %q%s", target, h.run.inventory.Hint(target))
	default:
		if err := h.pipeline.wait(); err != nil {
			return nil, err
		}
		h.gifts = append(h.gifts, gift{target, values})
	}
	return nil, nil
}

// A gift is what set_fact gave to another host.
type gift struct {
	host string
	vars starlark.StringDict
}

// setOwn sets facts at once, for the code that runs ahead. They are taken back if an earlier call fails.
func (vs *variables) setOwn(values starlark.StringDict) {
	own, other := &vs.host.own, maps.Clone(values)
	if sharing := vs.host.playbook.sharing; sharing != nil {
		maps.Copy(sharing, values)
	}
	vs.host.pipeline.hoping(func() {
		for name, value := range other {
			other[name] = own.facts[name]
			own.set(name, value)
			if value == nil {
				delete(own.facts, name)
			}
		}
		vs.invalidate()
	}, func() { own.announce(values) })
}

// announce lets other hosts see facts from the next meeting on.
func (p *planVars) announce(values starlark.StringDict) {
	if p.newFacts == nil {
		p.newFacts = vars.Map{}
	}
	maps.Copy(p.newFacts, values)
}

func (vs *variables) include(p includeVarsParams) error {
	h := vs.host
	layers, err := h.controller().readLayers(p.Path)
	if err != nil {
		return err
	}
	if p.Name != "" {
		merged, named := &starlark.Dict{}, &starlark.Dict{}
		for _, layer := range slices.Backward(layers) {
			merged = merged.Union(layer.Source.(vars.Dict).Dict)
		}
		_ = named.SetKey(starlark.String(p.Name), merged) // a string is hashable
		named.Freeze()
		layers = []vars.Layer{{Source: vars.Dict{Dict: named}, Loaded: true}}
	}
	for _, layer := range slices.Backward(layers) {
		h.own.included = layOver(layer, h.own.included)
	}
	h.own.changed = true
	vs.invalidate()
	return nil
}

// layOver puts a layer first. It drops those that it hides, since a role that is called again and again gives the same names each time.
func layOver(layer vars.Layer, older []vars.Layer) []vars.Layer {
	return append([]vars.Layer{layer}, slices.DeleteFunc(slices.Clone(older), func(old vars.Layer) bool {
		return !slices.ContainsFunc(old.Names(), func(name string) bool {
			_, hidden := layer.Lookup(name)
			return !hidden
		})
	})...)
}

func (vs *variables) setDefaults(p defaultsParams) (starlark.Value, error) {
	h := vs.host
	var layer vars.Layer
	var err error
	if name, ok := p.Source.(starlark.String); ok {
		var loaded *starlark.Dict
		loaded, err = h.controller().readVars(string(name))
		layer = vars.Layer{Source: vars.Dict{Dict: loaded}, Loaded: true}
	} else {
		layer, err = h.run.layerOf(p.Source)
	}
	if err != nil {
		return nil, err
	}
	h.own.defaults = layOver(layer, h.own.defaults)
	vs.invalidate()
	return nil, nil
}

type addedHost struct {
	by      string // add_host or group_by
	name    string
	groups  []string
	parents []string // of the groups
	vars    starlark.StringDict
	pos     Position
}

func (h *hostRun) addHost(p addHostParams) (starlark.Value, error) {
	values, err := shareAll(p.Vars)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(p.Name) == "" {
		return nil, errors.New("the name is empty")
	}
	h.added = append(h.added, addedHost{by: "add_host", name: p.Name, groups: p.Groups, vars: values, pos: h.callSite()})
	return nil, nil
}
