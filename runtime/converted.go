package runtime

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/playbook"
	"github.com/tasker/tasker/internal/lang/script"
	"github.com/tasker/tasker/internal/py"
	"github.com/tasker/tasker/internal/py/lazy"
	"github.com/tasker/tasker/internal/vet"
)

type itemsParams struct {
	Terms  starlark.Value `arg:"terms,positional,required,nullable"`
	Lookup string         `arg:"lookup,positional" default:"items" doc:"The NAME of with_NAME."`
	Action string         `arg:"action" doc:"The task's module, which tells first_found where to look."`
}

type pickParams struct {
	Name  string         `arg:"name,positional,required" doc:"Of a YAML file of tasks."`
	Among *starlark.Dict `arg:"among,positional,required" doc:"The function that each name has become."`
}

type skippedParams struct {
	Names Rest     `arg:"names"`
	Tags  []string `arg:"tags" doc:"Those of the tasks, added to those around the call."`
}

type usingParams struct {
	Fn       starlark.Callable `arg:"fn,positional,required"`
	Keywords Named             `arg:"keywords" doc:"Such as connection, remote_user, become_user and check_mode."`
}

// convertedFunctions are what ordinary code needs to do just what the YAML did that it was converted from.
func convertedFunctions() []Function {
	return slices.Concat(convertedValueFunctions(), []Function{
		playbookFunction("items", "Gives the list that with_items, or another with_NAME, would loop over.", loopItemsFunction).with(vet.GivesData),
		playbookFunction("loop", "Gives the items for a for statement that loops as a task does: templates see the item, and a call's failure waits for the last item.", loopFunction).with(vet.GivesData),
		inPlay("once", "Calls fn as run_once does, once in each batch and each turn of a loop. Every host gets the variables that it sets.", func(h *hostRun, p ansibleOnceParams) (starlark.Value, error) {
			return onceFunction(h.playbook, p)
		}),
		playbookFunction("step", "Waits, in lockstep, for the hosts that are earlier in the plan, as a task does.", func(p *playbookRun, _ struct{}) (starlark.Value, error) {
			return nil, p.host.keepStep()
		}),
		playbookFunction("skipped", "Gives these variables the result of a skipped task, if the tags select such a task.", skippedFunction),
		playbookFunction("resolve", "Works out each ansible.lazy in some data now. An item or an entry that gives omit is left out.", resolveFunction).with(vet.GivesData),
		playbookFunction("pick", "Gives the function for a file of tasks whose name is computed. A file that has none runs as YAML.", pickFunction),
		playbookFunction("using", "Calls fn with Ansible's keywords for where and how calls run, worked out once.", usingFunction),
	}, convertedRoleFunctions())
}

// sharableOrLazy also admits what ansible.lazy gives.
func sharableOrLazy(v starlark.Value) (starlark.Value, error) {
	switch v.(type) {
	case *lazy.Template, *lazy.Vault:
		return v, nil
	}
	return sharable(v)
}

func resolveFunction(p *playbookRun, params valueParams) (starlark.Value, error) {
	v, err := script.Copy(cmp.Or[starlark.Value](params.Value, starlark.None), sharableOrLazy)
	if err != nil {
		return nil, err
	}
	if v, err = evaluate(p.host.vars.scope, v); v == py.Omit {
		return nil, err
	}
	return v, err
}

func loopItemsFunction(p *playbookRun, params itemsParams) (starlark.Value, error) {
	terms, err := script.Copy(params.Terms, sharableOrLazy)
	if err != nil {
		return nil, err
	}
	items, err := (&task{taskParams: taskParams{Loop: terms, Lookup: params.Lookup}, playbookRun: p, action: params.Action}).items()
	return starlark.NewList(items), err
}

func skippedFunction(p *playbookRun, params skippedParams) (starlark.Value, error) {
	if h := p.host; h.run.tags.tagged(h.setting, params.Tags).selected {
		names, _ := stringsIn(starlark.Tuple(params.Names))
		values := starlark.StringDict{}
		for _, name := range names {
			values[name] = skippedResult(nil)
		}
		p.setFacts(values)
	}
	return nil, nil
}

// converted gives the function that an include means, or nil if it means a YAML file. among may be nil.
func (p *playbookRun) converted(file, among starlark.Value) starlark.Callable {
	table, ok := among.(*starlark.Dict)
	if !ok {
		fn, _ := file.(starlark.Callable)
		return fn
	}
	name, site := filepath.Clean(strings.TrimSpace(playbook.Text(file))), p.site()
	folders := []string{filepath.Dir(site.Files[0]), site.PlayDir}
	if call := p.host.setting.role; call != nil {
		folders = append(folders, filepath.Join(call.dir, "tasks"))
	}
	for key, fn := range table.Entries() {
		if key := playbook.Text(key); name == key || slices.ContainsFunc(folders, func(folder string) bool {
			path, err := p.host.run.files.Abs(filepath.Join(folder, key))
			return err == nil && path == name
		}) {
			fn, _ := fn.(starlark.Callable)
			return fn
		}
	}
	return nil
}

func usingFunction(p *playbookRun, params usingParams) (starlark.Value, error) {
	h, values := p.host, byName(params.Keywords)
	if err := checkKeywords(values, playbook.IsTaskKeyword); err != nil {
		return nil, err
	}
	inside, outer := h.setting, h.setting.keywords
	inside.keywords = &keywords{values: values}
	leave, read := h.enter(inside), keywordReader{host: h}
	inside = p.settle(&read, true)
	if leave(); read.err != nil {
		return nil, read.err
	}
	inside.keywords = outer
	defer h.enter(inside)()
	return h.callTaking(params.Fn, h.object())
}
