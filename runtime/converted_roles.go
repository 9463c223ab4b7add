package runtime

import (
	"cmp"
	"slices"

	"go.starlark.net/starlark"
)

type listenParams struct {
	Topic    string `arg:"topic,positional,required"`
	Handlers Rest   `arg:"handlers"`
}

// convertedRoleFunctions join converted roles and their handlers to the play around them.
func convertedRoleFunctions() []Function {
	return []Function{
		playbookFunction("show", "Shows a role's variables to the rest of the play, as import_role does.", func(p *playbookRun, v valueParams) (starlark.Value, error) {
			shown, err := rolesIn([]starlark.Value{cmp.Or[starlark.Value](v.Value, starlark.None)})
			if err != nil {
				return nil, err
			}
			return nil, p.show(shown[0])
		}),
		NewFunction("listen", "Lets YAML tasks and ansible.task notify these handlers by a topic.", func(c Caller, p listenParams) (starlark.Value, error) {
			handlers, err := handlersIn("handlers", p.Handlers)
			for _, d := range handlers {
				d.topics = append(d.topics, p.Topic)
			}
			return nil, err
		}).placed(onlyAtTopLevel),
		NewFunction("dependency", "Gives an item for a role's needs that has the parameters and keywords of a dependency in meta/main.yml.", func(_ Caller, p listedRoleParams) (starlark.Value, error) {
			needed, _ := p.Name.(*role)
			return &dependency{role: needed, goCallable: goFunction("dependency", func(h *hostRun, _ starlark.Value) (starlark.Value, error) {
				return h.playbook.listedRole(p)
			})}, nil
		}).placed(onlyAtTopLevel),
		NewFunction("literal", "Gives back a role whose tasks are all ansible.task, which from now on obey the keywords around its calls.", func(_ Caller, p valueParams) (starlark.Value, error) {
			marked, err := rolesIn([]starlark.Value{cmp.Or[starlark.Value](p.Value, starlark.None)})
			if err == nil {
				marked[0].literal = true
			}
			return p.Value, err
		}).placed(onlyAtTopLevel),
	}
}

// show lays a role's variables below all others of their levels, for the rest of the play.
func (p *playbookRun) show(r *role) error {
	h := p.host
	if slices.Contains(p.public, r) || slices.Contains(h.play.roles, r) {
		return nil
	}
	p.public = append(p.public, r)
	shown, err := h.roles.show(setting{vars: &levels{}}, p.public...)
	if err == nil {
		p.shown = shown.vars
		h.vars.invalidate()
	}
	return err
}

// over adds the variables of the public roles to those around some code. p may be nil.
func (p *playbookRun) over(around *levels) *levels {
	if p == nil || p.shown == nil {
		return around
	}
	all := *around
	all.defaults, all.role = slices.Concat(all.defaults, p.shown.defaults), slices.Concat(all.role, p.shown.role)
	return &all
}

// declaredFor gives the handlers of plans and converted roles that a name stands for. Those of roles that the play has come to win.
func (p *playbookRun) declaredFor(name string, byTitle bool) (handlers []starlark.Value) {
	h, plan := p.host, p.host.run.plan
	inPlay := foldersOf(h.play.roles)
	for _, call := range h.roles.calls {
		if !slices.Contains(inPlay, call.dir) {
			inPlay = append(inPlay, call.dir)
		}
	}
	var named *handler
	best := -2
	for _, d := range plan.handlers.list {
		owner, rank := plan.ownerOf(d), len(inPlay)
		if owner != nil {
			rank = slices.Index(inPlay, owner.dir)
		}
		means := func(own string) bool { return own == name || owner != nil && owner.name+" : "+own == name }
		if slices.ContainsFunc(d.topics, means) && rank >= 0 {
			handlers = append(handlers, d)
		}
		if byTitle && rank > best && means(d.title) {
			named, best = d, rank
		}
	}
	if named != nil {
		handlers = append(handlers, named)
	}
	return handlers
}
