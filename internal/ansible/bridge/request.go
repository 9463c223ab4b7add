package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/python"
	"github.com/tasker/tasker/internal/ansible/vars"
	"github.com/tasker/tasker/internal/host/pymodule"
	"github.com/tasker/tasker/internal/lang/bind"
	"github.com/tasker/tasker/internal/py"
	"github.com/tasker/tasker/internal/py/pyjson"
	"github.com/tasker/tasker/runtime/module"
)

func dictOf(p module.Arguments) *starlark.Dict {
	d := starlark.NewDict(len(p.List))
	for _, arg := range p.List {
		_ = d.SetKey(starlark.String(arg.Name), arg.Value.(bind.Value).Starlark) // A string is hashable.
	}
	return d
}

// request prepares a call of the module with this name, passing over any action plugin.
func (m *Module) request(ctx context.Context, c Caller, name string, args *starlark.Dict) (q pymodule.Request, err error) {
	d, err := describe(ctx, m.ansible, name, m.query.Roles)
	if err != nil {
		return q, err
	}
	if d.Style == "" || d.Style == "powershell" {
		return q, errors.New("it has no code that could run on this host")
	}
	installed, err := m.ansible.Installation(ctx)
	if err != nil {
		return q, err
	}
	q = pymodule.Request{Style: d.Style, Oldest: installed.Oldest}
	if q.Style == "binary" {
		q.Style = pymodule.JSONFile
	}
	q.Deprecation = d.Deprecation
	if q.Args, err = spellArguments(name, args, q.Style, installed); err != nil {
		return q, err
	}
	if q.Interpreters, err = interpreters(d, installed, c.Site()); err != nil {
		return q, err
	}
	return q, m.addTrees(ctx, c, name, &q)
}

// typeKey marks an object's type in the JSON of ansible-core 2.19 and later.
const typeKey = "__ansible_type"

func spellArguments(name string, args *starlark.Dict, style pymodule.Style, installed *python.Installation) (string, error) {
	plain, err := py.Plain(args)
	if err != nil {
		return "", err
	}
	all := &starlark.Dict{}
	for key, value := range plain.(*starlark.Dict).Entries() {
		_ = all.SetKey(key, value) // It was a key before.
	}
	for _, key := range slices.Sorted(maps.Keys(installed.Internal)) {
		value, err := pyjson.Loads(string(installed.Internal[key]))
		if err != nil {
			return "", err
		}
		_ = all.SetKey(starlark.String(key), value)
	}
	_ = all.SetKey(starlark.String("_ansible_module_name"), starlark.String(name))
	if style == pymodule.KeyValue {
		return shellWords(all)
	}
	return pyjson.Dumps(all, pyjson.Options{Convert: func(v starlark.Value) (starlark.Value, error) {
		if d, ok := v.(*starlark.Dict); ok {
			if _, found, _ := d.Get(starlark.String(typeKey)); found {
				return nil, fmt.Errorf("an argument has the key %s, which Ansible would take for a type of its own", typeKey)
			}
		}
		return v, nil
	}})
}

var (
	shellName = regexp.MustCompile(`^\w+$`)
	shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// shellWords spells arguments for a module of the oldest style, which often reads them with the shell's dot command.
func shellWords(args *starlark.Dict) (string, error) {
	var words []string
	for key, value := range args.Entries() {
		name, _ := starlark.AsString(key)
		text, err := py.Str(value)
		switch {
		case err != nil:
			return "", err
		case !shellName.MatchString(name):
			return "", fmt.Errorf("%q cannot be the name of an argument of this module, which takes shell words", name)
		case !shellSafe.MatchString(text):
			text = "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'"
		}
		words = append(words, name+"="+text)
	}
	return strings.Join(words, " "), nil
}

// interpreters lists the commands that may run a module, the best first.
func interpreters(d *description, installed *python.Installation, site Site) ([][]string, error) {
	program, options := "python", []string(nil)
	switch {
	case d.Style == "binary":
		return nil, nil
	case d.Style == pymodule.Python:
	case len(d.Shebang) == 0:
		return nil, errors.New("the module's first line does not name its interpreter, as #!/bin/sh would")
	default:
		program, options = path.Base(d.Shebang[0]), d.Shebang[1:]
	}
	chosen, err := site.Setting("ansible_"+program+"_interpreter", vars.Map{"ansible_playbook_python": starlark.String(installed.Python)})
	if err != nil {
		return nil, err
	}
	if program != "python" {
		return [][]string{append(strings.Fields(cmp.Or(strings.TrimSpace(chosen), d.Shebang[0])), options...)}, nil
	}
	if chosen = cmp.Or(strings.TrimSpace(chosen), installed.Interpreter); !strings.HasPrefix(chosen, "auto") {
		return [][]string{append(strings.Fields(chosen), options...)}, nil
	}
	var commands [][]string
	if site.Local {
		commands = [][]string{{installed.Python}} // The libraries for clouds are installed there.
	}
	for _, candidate := range installed.Candidates {
		commands = append(commands, append([]string{candidate}, options...))
	}
	return commands, nil
}

// A tree is the answer of the functions in trees.py, which attach its zip file.
type tree struct {
	Hash, Folder, Entry string
	// Needs are the collections that its files mention.
	Needs []string
}

func (m *Module) addTrees(ctx context.Context, c Caller, name string, q *pymodule.Request) error {
	var needs []string
	offer := func(function string, args map[string]string, roles []string) (*tree, pymodule.Tree, error) {
		t, zip, err := python.CachedWithBytes[*tree](ctx, m.ansible, python.Request{Function: function, Args: args, Roles: roles})
		if err != nil {
			return nil, pymodule.Tree{}, err
		}
		for _, collection := range t.Needs {
			if !slices.Contains(needs, collection) {
				needs = append(needs, collection)
			}
		}
		ref := c.Offer(func([]byte) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(zip)), nil })
		return t, pymodule.Tree{Hash: t.Hash, Folder: t.Folder, Ref: ref}, nil
	}
	own, offered, err := offer("trees.module", map[string]string{"name": name}, m.query.Roles)
	if err != nil {
		return err
	}
	if q.Own, q.Entry = offered, own.Entry; q.Style != pymodule.Python {
		return nil
	}
	if _, offered, err = offer("trees.core", map[string]string{}, m.query.Roles); err != nil {
		return err
	}
	q.Shared = []pymodule.Tree{offered}
	for i := 0; i < len(needs); i++ { // It grows meanwhile.
		if _, offered, err = offer("trees.collection", map[string]string{"name": needs[i]}, nil); err != nil {
			return err
		}
		if offered.Hash != "" {
			q.Shared = append(q.Shared, offered)
		}
	}
	return nil
}
