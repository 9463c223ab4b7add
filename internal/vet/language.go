package vet

import (
	"slices"
	"strings"

	"go.starlark.net/syntax"

	"github.com/tasker/tasker/internal/ansible/jinja"
	"github.com/tasker/tasker/internal/lang/bind"
	"github.com/tasker/tasker/internal/lang/compile"
)

// callFunction checks the call of a built-in function, and does with each argument what the declaration says.
func (f *frame) callFunction(b *Builtin, c call) value {
	args := f.match(b.Name, b.Params, c, nil)
	f.checkValues(b.Name, &args, c)
	f.noteUses(args, c)
	var returned value
	for i, use := range b.Params.Uses {
		name := b.Params.Params[i].Name
		switch use {
		case bind.Play:
			f.declarePlay(args.get(name), args, c.pos)
		case bind.Body:
			f.checkOptions(b.Name, c.named)
			f.enterBlock(args.get(name), args)
		case bind.Role:
			returned = f.declareRole(args.get(name), args)
		case bind.Module:
			f.report.HasRole = true
			returned = declareModule(args.get(name), args)
		case bind.AnsibleModule:
			returned = f.declareAnsibleModule(args.get(name), args)
		case bind.Handler:
			f.handler(args.get(name), args.leftOver(c))
			returned = object{}
		case bind.FilterName, bind.TestName, bind.LookupName:
			if !f.tracing {
				f.plugins.declare(jinja.Kind(use), args.value(name), c.pos)
			}
		case bind.CalledLookup:
			if lookup, known := knownText(args.value(name)); known && !f.tracing {
				f.usePlugin(findingAt(args.get(name).pos, Error, ""), jinja.KindLookup, lookup)
			}
		case bind.OptionalFiles:
			for _, file := range args.texts(name) {
				f.probed[file] = true
			}
		case bind.TextFile, bind.TemplateFile, bind.VarsFile, bind.IncludedVars, bind.DefaultsFile:
			returned = f.checkRead(b.Name, args.get(name), use, args)
		}
	}
	if b.has(FlushesHandlers) {
		f.runHandlers(f.local)
	}
	switch {
	case b.has(GivesHostVars):
		return data{ofHost: true}
	case b.has(GivesFacts):
		return data{ofFacts: true}
	case b.has(GivesData):
		return data{}
	}
	return returned
}

// callBack follows the call of a function that may take arg or nothing.
func (f *frame) callBack(a *argument, arg value, r reach) {
	if a != nil && f.tracing {
		f.invoke(a.value, withFirst(a.value, call{pos: a.pos, indirect: true}, arg), r)
	}
}

// withFirst passes arg before the others, if the function has a place left for it.
func withFirst(callee value, c call, arg value) call {
	fn, ok := callee.(*closure)
	if !ok {
		return c
	}
	var params []bind.PlanParam
	for _, param := range fn.Params {
		id, fallback, spread := splitParam(param)
		if spread != 0 {
			break
		}
		params = append(params, bind.PlanParam{Name: id.Name, HasDefault: fallback != nil})
	}
	isNamed := func(name string) bool {
		return slices.ContainsFunc(c.named, func(a *argument) bool { return a.name == name })
	}
	if bind.TakesFirst(params, len(c.positional), isNamed) {
		c.positional = append([]*argument{{pos: c.pos, value: arg}}, c.positional...)
	}
	return c
}

// tagged narrows a reach to the code that the tags select.
func (f *frame) tagged(r reach, args matched) reach {
	r.tags = slices.Concat(r.tags, args.texts("tags"))
	r.sure = r.sure && !strings.Contains(strings.Join(r.tags, ""), hole) && f.Target.Selects(r.tags)
	return r
}

// declarePlay notes a play, which the trace follows once the top levels are done.
func (f *frame) declarePlay(fn *argument, args matched, pos syntax.Position) {
	if !f.tracing {
		return
	}
	pattern := "all"
	if patterns := args.binder.NameFor(bind.Hosts); args.mayHave(patterns) {
		pattern = strings.Join(args.texts(patterns), ",")
	}
	r := f.tagged(reach{sure: f.sure, inPlay: true, local: true, play: pos}, args)
	if !strings.Contains(pattern, hole) {
		runs, local := f.Target.Hosts(pattern)
		r.sure, r.local = r.sure && runs, local
		if a := args.get(args.binder.NameFor(bind.Hosts)); a != nil {
			f.patterns.used = append(f.patterns.used, patternUse{pattern, a.pos})
		}
	} else {
		r.sure = false
	}
	f.plays = append(f.plays, func() { f.runPlay(fn, r) })
}

func (f *frame) runPlay(fn *argument, r reach) {
	f.callBack(fn, host{}, r)
	f.runHandlers(r.local)
}

// enterBlock follows a function that is called at once, and those that are called after it.
func (f *frame) enterBlock(body *argument, args matched) {
	rescue, always := args.binder.NameFor(bind.Rescue), args.binder.NameFor(bind.Always)
	r := f.tagged(f.reach, args)
	r.sure = r.sure && !args.mayBeFalse("when")
	r.local = r.local || f.delegatesHere(args)
	r.noLog = r.noLog || saysNoLog(args)
	guarded := r
	guarded.tolerated = r.tolerated || args.mayHave(rescue)
	f.callBack(body, host{}, guarded)
	guarded.sure = false
	f.callBack(args.get(rescue), nil, guarded)
	f.callBack(args.get(always), host{}, r)
}

// handler checks the call that a handler will make with its bound arguments.
func (f *frame) handler(fn *argument, bound call) {
	if fn == nil {
		return
	}
	bound.pos = fn.pos
	if !f.tracing {
		f.checkCapture(slices.Concat([]*argument{fn}, bound.positional, bound.named))
	}
	if _, isOwn := fn.value.(*closure); isOwn && (bound.morePositional || bound.moreNamed) {
		bound.positional, bound.morePositional = nil, true // whether host comes first is not known
	} else {
		bound = withFirst(fn.value, bound, host{})
	}
	if !f.tracing {
		f.invoke(fn.value, bound, reach{inPlay: true})
		return
	}
	declaredLocal, roles := f.local, f.roles
	file := f.file.Path
	f.handlers = append(f.handlers, func(local bool) {
		f.invoke(fn.value, bound, reach{inPlay: true, local: local || declaredLocal, roles: slices.Concat(roles, f.rolesAround(file))})
	})
}

// runHandlers follows each handler once on other hosts, and once on the controller.
func (f *frame) runHandlers(local bool) {
	next := &f.handledElsewhere
	if local {
		next = &f.handledHere
	}
	for *next < len(f.handlers) && !f.exhausted() {
		*next++
		f.handlers[*next-1](local)
	}
}

// trace follows the plan as a run would. size is the number of steps that the survey took.
func (c *checker) trace(size int) {
	const spare = 50_000
	w := &walker{checker: c, tracing: true, loaded: map[*compile.File]*frame{}, limit: 4*size + spare}
	top := w.enterFile(c.Plan.Entry, true)
	main := top.file.Globals["main"]
	_, isRole := top.captured(main).(*role)
	c.report.HasPlay = len(w.plays) > 0 || main != nil && !isRole
	if !c.report.HasPlay && !c.Brief {
		top.traceRoles(w.declaredRoles)
	} else if main != nil && len(w.plays) == 0 {
		_, local := c.Target.Hosts("all")
		// A call that could not be followed may have declared a play, and then main does not run.
		top.runPlay(&argument{pos: main.NamePos, value: top.captured(main)},
			reach{sure: c.Target.Selects(nil) && !c.lostTrack, inPlay: true, local: local, play: main.NamePos})
	}
	for _, run := range w.plays {
		run()
	}
}
