package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/inventory"
	"github.com/tasker/tasker/internal/ansible/native"
	"github.com/tasker/tasker/internal/ansible/playbook"
	"github.com/tasker/tasker/internal/ansible/vars"
	"github.com/tasker/tasker/internal/base/suggest"
	"github.com/tasker/tasker/internal/py"
	"github.com/tasker/tasker/internal/py/lazy"
	"github.com/tasker/tasker/internal/py/pyjson"
	"github.com/tasker/tasker/internal/py/pyre"
)

// An action is one of Ansible's modules that is part of its language. It fills in the fields of its result.
type action func(t *turn, args, fields native.Args) error

// actionFor gives nil for any other module.
func actionFor(name string) action {
	switch playbook.ShortName(name) {
	case "debug":
		return taking("msg var verbosity", debugAction)
	case "assert":
		return taking("that fail_msg msg success_msg quiet", assertAction)
	case "fail":
		return taking("msg", func(_ *turn, args, _ native.Args) error {
			return errors.New(cmp.Or(printed(args.Get("msg")), "Failed as requested from task"))
		})
	case "set_fact":
		return setFactAction
	case "include_vars":
		return taking(playbook.FreeForm+" file dir name depth files_matching ignore_files extensions ignore_unknown_extensions hash_behaviour", includeVarsAction)
	case "add_host":
		return addHostAction
	case "group_by":
		return taking("key parents", groupByAction)
	case "meta":
		return taking(playbook.FreeForm, metaAction)
	case "async_status":
		return taking("jid mode", asyncStatusAction)
	case "set_stats": // only a callback plugin could read them
		return taking("data per_host aggregate", func(*turn, native.Args, native.Args) error { return nil })
	case "validate_argument_spec":
		return taking("argument_spec provided_arguments validate_args_context", validateAction)
	case "include_tasks":
		return includeTasksAction
	case "include_role":
		return includeRoleAction
	case "setup", "gather_facts":
		return taking("filter gather_subset gather_timeout parallel", setupAction)
	case "ping":
		return taking("data", pingAction)
	}
	return nil
}

// taking refuses all arguments but these.
func taking(names string, act action) action {
	return func(t *turn, args, fields native.Args) error {
		known := strings.Fields(names)
		for key := range args.Entries() {
			if name := playbook.Text(key); !slices.Contains(known, name) {
				return fmt.Errorf("tasker's %s has no parameter %s%s", t.action, name, suggest.Hint(name, known))
			}
		}
		return act(t, args, fields)
	}
}

// printed gives text as it is, and other values as JSON.
func printed(v starlark.Value) string {
	if v == nil || v.Type() == "string" {
		return playbook.Text(v)
	}
	text, err := pyjson.Dumps(v, pyjson.Options{Multiline: true, Indent: "    ", Unicode: true})
	if err != nil {
		return v.String()
	}
	return text
}

func debugAction(t *turn, args, fields native.Args) error {
	read := keywordReader{host: t.host}
	if verbosity := read.asNumber("verbosity", args.Get("verbosity")); verbosity != nil && int(*verbosity) > t.host.run.Verbosity {
		fields.Set("skipped", starlark.True)
		fields.Set("skipped_reason", starlark.String("Verbosity threshold not met."))
		return read.err
	}
	msg, hasMsg, _ := args.Dict.Get(starlark.String("msg"))
	source := args.Get("var")
	if source == nil {
		if !hasMsg {
			msg = starlark.String("Hello world!")
		}
		t.finish = func(fields native.Args) { fields.Set("msg", msg) }
		return t.host.print(printed(msg))
	} else if hasMsg {
		return errors.New("debug takes msg or var, but not both")
	}
	v, err := t.expression(source)
	if isUndefined(err) {
		v, err = starlark.String("VARIABLE IS NOT DEFINED!"), nil
	}
	if err != nil {
		return unpreparedError{err}
	}
	fields.Set(playbook.Text(source), v)
	return t.host.print(playbook.Text(source) + ": " + printed(v))
}

func assertAction(t *turn, args, fields native.Args) error {
	that := args.Get("that")
	if that == nil {
		return errors.New("assert needs that")
	}
	if template, ok := that.(*lazy.Template); ok && isWholeTemplate(template.Source) {
		if v, err := evaluate(t.host.vars.scope, that); err == nil && v.Type() == "list" {
			if that = v; slices.ContainsFunc(playbook.AsList(v), func(item starlark.Value) bool { return !t.trusts(playbook.Text(item)) }) {
				return unpreparedError{errors.New("that: a condition that was worked out cannot call anything; write it in the task or in a file of variables")}
			}
		}
	}
	holds, failed, err := t.holds(playbook.AsList(that))
	if err != nil {
		return unpreparedError{err}
	}
	msg := cmp.Or[starlark.Value](args.Get("success_msg"), starlark.String("All assertions passed"))
	if !holds {
		msg = cmp.Or[starlark.Value](args.Get("fail_msg"), args.Get("msg"), starlark.String("Assertion failed"))
	}
	t.finish = func(fields native.Args) { fields.Set("msg", msg) }
	if holds {
		return nil
	}
	fields.Set("assertion", starlark.String(playbook.Text(failed)))
	fields.Set("evaluated_to", starlark.False)
	return fmt.Errorf("%s\n`%s` is false", printed(msg), strings.TrimSpace(playbook.Text(failed)))
}

// factsFor gives the host that the task's facts belong to, if that is another than its own.
func (t *turn) factsFor() (string, error) {
	h := t.host
	read := keywordReader{host: h}
	if other := h.setting.delegate; other != "" && other != h.name && read.is("delegate_facts") {
		if h.run.inventory.Host(other) == nil {
			return "", fmt.Errorf("delegate_facts: no host is named %q", other)
		}
		h.run.reachesIntoOthers.Store(true)
		return other, h.pipeline.wait()
	}
	return "", read.err
}

func setFactAction(t *turn, args, fields native.Args) error {
	h := t.host
	args.Take("cacheable")
	values := starlark.StringDict{}
	for key, v := range args.Entries() {
		name, err := evaluate(h.vars.scope, lazy.Text(playbook.Text(key), t.host.callSite().File, 0))
		if _, written, _ := t.Args.Get(key); !written {
			name, err = key, nil // it came from a value, which may be a host's
		}
		if err != nil {
			return unpreparedError{err}
		} else if !playbook.IsVariableName(playbook.Text(name)) || name == starlark.String(playbook.FreeForm) {
			return fmt.Errorf("%s is not a name that a variable can have; want NAME: VALUE", name)
		}
		values[playbook.Text(name)] = frozen(v)
	}
	if len(values) == 0 {
		return errors.New("set_fact needs at least one variable")
	}
	fields.Set("ansible_facts", frozenDict(values))
	other, err := t.factsFor()
	if other != "" {
		h.gifts, t.publishes = append(h.gifts, gift{other, values}), true
	} else if err == nil {
		t.affect(func(h *hostRun) { h.playbook.setFacts(values) })
	}
	return err
}

func includeVarsAction(t *turn, args, fields native.Args) error {
	h := t.host
	if other, err := t.factsFor(); err != nil || other != "" {
		return cmp.Or(err, errors.New("tasker's include_vars cannot give variables to another host; use set_fact"))
	}
	behaviour := cmp.Or(args.Text("hash_behaviour"), "replace")
	if behaviour != "replace" && behaviour != "merge" {
		return fmt.Errorf("hash_behaviour: got %q, want replace or merge", behaviour)
	}
	paths, err := variableFiles(h.controller(), args)
	if err != nil {
		return err
	}
	merged := &starlark.Dict{}
	for i, path := range paths {
		layers, err := h.layersAt(path)
		if err != nil {
			return err
		}
		merged = merged.Union(layers[0].Source.(vars.Dict).Dict)
		paths[i], _ = h.run.files.Abs(path) // it has been read
	}
	if name := args.Text("name"); name != "" {
		merged = frozenDict(starlark.StringDict{name: merged})
	}
	if behaviour == "merge" {
		merged = mergedOver(h.vars.scope.Layers(), merged)
	}
	layer := vars.Layer{Source: vars.Dict{Dict: frozen(merged)}, Loaded: true}
	t.affect(func(h *hostRun) {
		h.own.included, h.own.changed = layOver(layer, h.own.included), true
		h.vars.invalidate()
	})
	fields.Set("ansible_included_var_files", py.Strings(paths))
	if t.register != "" {
		values, _ := evaluate(h.vars.scope, merged) // what cannot be worked out yet is left out
		fields.Set("ansible_facts", values)
	}
	return nil
}

// mergedOver merges each variable into the value that it has so far. Templates in both stay as they are.
func mergedOver(layers []vars.Layer, variables *starlark.Dict) *starlark.Dict {
	old := &starlark.Dict{}
	for name := range variables.Entries() {
		for _, layer := range layers {
			if v, found := layer.Lookup(playbook.Text(name)); found {
				_ = old.SetKey(name, v) // it was a key before
				break
			}
		}
	}
	return mergeDicts(old, variables).(*starlark.Dict)
}

func mergeDicts(low, high starlark.Value) starlark.Value {
	under, isDict := low.(*starlark.Dict)
	over, areDicts := high.(*starlark.Dict)
	if !isDict || !areDicts {
		return high
	}
	merged := under.Union(over)
	for key, v := range over.Entries() {
		old, _, _ := under.Get(key) // it is a key there too
		_ = merged.SetKey(key, mergeDicts(old, v))
	}
	return merged
}

// variableFiles lists the files that an include_vars names, weakest first.
func variableFiles(c *controller, args native.Args) (paths []string, err error) {
	name, dir := strings.TrimRight(cmp.Or(args.Text("file"), args.Text(playbook.FreeForm)), "\n"), args.Text("dir")
	if (name == "") == (dir == "") {
		return nil, errors.New("include_vars needs either a file or a dir")
	}
	path, err := c.first(name+dir, c.candidates(name+dir, "vars"))
	if err != nil {
		return nil, err
	}
	if info, err := c.Stat(path); err != nil || info.IsDir() != (dir != "") {
		return nil, cmp.Or(err, fmt.Errorf("%s: give a folder as dir, and a file as file", path))
	} else if dir == "" {
		return []string{path}, nil
	}
	read := keywordReader{host: c.host}
	depth := int(*cmp.Or(read.asNumber("depth", args.Get("depth")), new(0.0)))
	lenient := isTrue(read.asTruth("ignore_unknown_extensions", args.Get("ignore_unknown_extensions")))
	endings := read.texts("extensions", playbook.AsList(cmp.Or[starlark.Value](args.Get("extensions"), py.Strings([]string{"yaml", "yml", "json"}))))
	matches := func(pattern, name string) bool {
		compiled, err := pyre.Compile(pattern, 0)
		if read.fail("the pattern", err); err != nil {
			return false
		}
		found, err := compiled.Search(name)
		read.fail("the pattern", err)
		return found != nil
	}
	ignored := strings.Fields(strings.Join(read.texts("ignore_files", playbook.AsList(args.Get("ignore_files"))), " "))
	var walk func(dir string, level int)
	walk = func(dir string, level int) {
		entries, err := c.ReadDir(dir)
		read.fail("dir", err)
		var folders []string
		for _, entry := range entries {
			name := entry.Name()
			switch info, err := c.Stat(filepath.Join(dir, name)); {
			case err == nil && info.IsDir(): // or a link to one
				folders = append(folders, filepath.Join(dir, name))
			case !matches(args.Text("files_matching"), name):
			case slices.ContainsFunc(ignored, func(pattern string) bool { return matches(pattern+"$", name) }):
			case slices.Contains(endings, strings.TrimPrefix(filepath.Ext(name), ".")):
				paths = append(paths, filepath.Join(dir, name))
			case !lenient:
				read.fail("dir", fmt.Errorf("%s has none of the extensions %s", filepath.Join(dir, name), strings.Join(endings, ", ")))
			}
		}
		for _, folder := range folders {
			if level != depth && read.err == nil {
				walk(folder, level+1)
			}
		}
	}
	walk(path, 1)
	return paths, read.err
}

func addHostAction(t *turn, args, fields native.Args) error {
	h := t.host
	take := func(names ...string) (v starlark.Value) {
		for _, name := range names {
			v = cmp.Or(v, args.Take(name))
		}
		return v
	}
	added := addedHost{by: "add_host", name: playbook.Text(take("name", "hostname", "host")), vars: starlark.StringDict{}, pos: h.callSite()}
	if strings.TrimSpace(added.name) == "" {
		return errors.New("add_host needs a name")
	}
	for _, item := range playbook.AsList(take("groupname", "groups", "group")) {
		for group := range strings.SplitSeq(playbook.Text(item), ",") {
			added.groups = append(added.groups, strings.TrimSpace(group))
		}
	}
	added.groups = slices.DeleteFunc(added.groups, func(group string) bool { return group == "" })
	for key, v := range args.Entries() {
		added.vars[playbook.Text(key)] = frozen(v)
	}
	var port int
	if added.name, port, _ = inventory.SplitAddress(added.name); port != 0 {
		added.vars["ansible_ssh_port"] = starlark.MakeInt(port)
	}
	t.addHost(added, fields)
	fields.Set("add_host", frozenDict(starlark.StringDict{
		"host_name": starlark.String(added.name), "groups": py.Strings(added.groups), "host_vars": frozenDict(added.vars)}))
	return nil
}

func (t *turn) addHost(added addedHost, fields native.Args) {
	h := t.host
	fields.Set("changed", starlark.Bool(!hasAll(h.run.inventory.Host(added.name), h.added, added)))
	h.added, t.publishes = append(h.added, added), true
}

// hasAll reports whether a host has all that is added to it. known may be nil. The inventory
// gets the pending additions only when the task has ended, but a later item of its loop must count them.
func hasAll(known *inventory.Host, pending []addedHost, added addedHost) bool {
	exists, groups, values := known != nil, []string{"all"}, starlark.StringDict{}
	if exists {
		groups = append(groups, known.GroupNames()...)
		for name := range added.vars {
			values[name], _ = known.Lookup(name)
		}
	}
	for _, earlier := range pending {
		if earlier.name == added.name {
			exists, groups = true, append(groups, earlier.groups...)
			maps.Copy(values, earlier.vars)
		}
	}
	for name, v := range added.vars {
		if same, _ := py.Equal(cmp.Or[starlark.Value](values[name], py.Omit), v); !same { // what cannot be compared differs
			return false
		}
	}
	return exists && !slices.ContainsFunc(added.groups, func(group string) bool { return !slices.Contains(groups, group) })
}

func groupByAction(t *turn, args, fields native.Args) error {
	key := strings.ReplaceAll(args.Text("key"), " ", "-")
	if key == "" {
		return errors.New("group_by needs a key")
	}
	added := addedHost{by: "group_by", name: t.host.name, groups: []string{key}, pos: t.host.callSite()}
	for _, parent := range playbook.AsList(args.Get("parents")) {
		added.parents = append(added.parents, strings.ReplaceAll(playbook.Text(parent), " ", "-"))
	}
	t.addHost(added, fields)
	fields.Set("add_group", starlark.String(key))
	fields.Set("parent_groups", cmp.Or[starlark.Value](args.Get("parents"), py.Strings([]string{"all"})))
	return nil
}

// unsupportedMeta says why tasker cannot do what a meta task asks, if that is so.
func unsupportedMeta(what string) error {
	known := strings.Fields("noop flush_handlers end_host end_play end_batch end_role reset_connection clear_facts clear_host_errors")
	switch {
	case slices.Contains(known, what):
		return nil
	case what == "refresh_inventory":
		return errors.New("tasker reads the inventory once, so it has no meta: refresh_inventory; use add_host, or a second run")
	}
	return fmt.Errorf("meta has no %q%s", what, suggest.Hint(what, known))
}

func metaAction(t *turn, args, _ native.Args) error {
	h, what := t.host, strings.TrimSpace(args.Text(playbook.FreeForm))
	switch what {
	case "flush_handlers":
		if h.handlers.running != nil {
			return errors.New("a handler cannot be meta: flush_handlers")
		}
		t.after = func() error {
			defer h.within(func(s *situation) { s.stepped = false })()
			return h.handlers.flush(nil)
		}
	case "end_host", "end_play", "end_batch":
		t.after = func() error {
			t.affect(func(h *hostRun) { h.playbook.ending = true })
			h.endsPlay = what == "end_play"
			return &ending{kind: endDone}
		}
	case "end_role":
		if t.endedRole = h.setting.role; t.endedRole == nil || h.handlers.running != nil {
			t.endedRole = nil
			return errors.New("meta: end_role belongs among the tasks of a role")
		}
	case "clear_host_errors":
		return clearHostErrors(h)
	case "clear_facts":
		h.facts.forget()
	case "reset_connection":
		return t.inner("reset_connection", nil)
	}
	return unsupportedMeta(what)
}

// within makes the calls of an action part of its one task.
func (t *turn) within(do func() (starlark.Value, error)) (starlark.Value, error) {
	h := t.host
	v, err := h.try(0, do, func(s *situation) { s.body, s.rescuable = &moduleBody{call: &call{}}, true })
	if endKindOf(err) == endFailed {
		return nil, errors.New(err.Error())
	}
	return v, err
}

// inner calls one of tasker's modules as a part of an action.
func (t *turn) inner(name string, kwargs []starlark.Tuple) error {
	m := libraryOf(t.host.run)(name)
	if m == nil {
		return fmt.Errorf("this program's library has no %s", name)
	}
	read := keywordReader{host: t.host}
	defer t.host.enter(t.settle(&read, true))()
	if read.err != nil {
		return unpreparedError{read.err}
	}
	_, err := t.within(func() (starlark.Value, error) { return t.host.callModule(m, nil, nil, kwargs) })
	return err
}

func pingAction(t *turn, args, fields native.Args) error {
	data := cmp.Or(args.Text("data"), "pong")
	if err := t.inner("stat", []starlark.Tuple{{starlark.String("path"), starlark.String("/")}}); err != nil || data == "crash" {
		return cmp.Or(err, errors.New("boom"))
	}
	fields.Set("ping", starlark.String(data))
	return nil
}

// setupAction gathers all facts, whichever were asked for.
func setupAction(t *turn, _, fields native.Args) error {
	h := t.host
	other, err := t.factsFor()
	if err != nil {
		return err
	}
	read := keywordReader{host: h}
	defer h.enter(t.settle(&read, true))()
	if read.err != nil {
		return unpreparedError{read.err}
	}
	var facts *starlark.Dict
	if other != "" {
		facts, err = h.facts.of(other) // hostvars finds the same
	} else {
		env := gatheringEnvironment(h)
		h.facts.forget()
		if facts, err = h.facts.as(cmp.Or(h.setting.delegate, h.name), h.setting.become); err == nil {
			facts = withEnvironment(facts, env)
			t.affect(func(h *hostRun) {
				h.own.snapshot, h.own.gathered, h.own.changed = facts, facts, true
				h.vars.invalidate()
			})
		}
	}
	if err != nil || t.register == "" {
		return err
	}
	prefixed := starlark.StringDict{}
	for key, v := range facts.Entries() {
		prefixed["ansible_"+strings.TrimPrefix(playbook.Text(key), "ansible_")] = v
	}
	fields.Set("ansible_facts", frozenDict(prefixed))
	return nil
}

// gatheringEnvironment gives what the keyword environment adds to the fact env. Before the first gathering
// Ansible has no facts, so it leaves out a value such as "{{ ansible_env.PATH }}:/opt/bin".
func gatheringEnvironment(h *hostRun) map[string]string {
	if h.own.snapshot != nil {
		return h.setting.env
	}
	missing := &py.Undefined{Err: errors.New("the facts have not been gathered")}
	scope := h.vars.scope.With(vars.Layer{Source: vars.Map{"ansible_env": missing, "ansible_facts": missing}})
	env := map[string]string{}
	for _, level := range h.setting.keywords.all("environment") {
		if _, written := level.(*starlark.Dict); !written {
			level, _ = evaluate(scope, level) // settle has seen any other error
		}
		if dict, ok := level.(*starlark.Dict); ok {
			for name, v := range dict.Entries() {
				if v, err := evaluate(scope, v); err == nil && v != py.Omit {
					env[playbook.Text(name)], _ = py.Str(v) // likewise
				}
			}
		}
	}
	return env
}

func asyncStatusAction(t *turn, args, fields native.Args) error {
	h, id := t.host, args.Text("jid")
	fields.Set("ansible_job_id", starlark.String(id))
	fields.Set("started", starlark.True)
	fields.Set("finished", starlark.True)
	job := h.jobs[id]
	switch {
	case job == nil:
		return errors.New("could not find job: tasker knows only those that this run started for this host")
	case args.Text("mode") == "cleanup":
		delete(h.jobs, id)
		fields.Set("erased", starlark.String(id))
		return nil
	}
	v, err := t.within(func() (starlark.Value, error) {
		return starlark.Call(h.thread.Thread, job.method("wait"), nil, []starlark.Tuple{
			{starlark.String("timeout"), starlark.Float(0.1)}, {starlark.String("ignore_errors"), starlark.True}})
	})
	if err != nil {
		return err
	}
	waited := v.(*result)
	status := native.Args{Dict: waited.plainFields()}
	if status.Get("finished") != starlark.True {
		fields.Set("finished", starlark.False)
		return nil
	}
	for key, v := range status.Entries() {
		fields.Set(playbook.Text(key), v)
	}
	if fields.Set("changed", starlark.True); fields.Take("failed") == starlark.True {
		return errors.New(waited.msg)
	}
	return nil
}
