package runtime

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/base/suggest"
	"github.com/tasker/tasker/internal/lang/bind"
	"github.com/tasker/tasker/internal/lang/script"
	"github.com/tasker/tasker/runtime/module"
)

// result is what a module call gives the plan. Reading it waits for the reply.
type result struct {
	script.Object
	module *module.Module // nil for an error that rescue caught
	pos    Position
	origin setting   // of the call, for its methods
	owner  *pipeline // that holds its call, until it is done
	reader *hostRun  // that is told what the plan reads; nil once other hosts can read it

	done                     bool
	changed, failed, skipped bool
	msg                      string
	attempts                 int
	value                    any // the module's result, if it ran

	// These are set for a task of a playbook. registered gives the result as Ansible would.
	task       *task
	registered func() *starlark.Dict

	noLog      bool
	predicted  bool // the call was in check mode
	unobserved bool // and was skipped for that
	unapplied  bool // and would have changed something
	unsure     bool // and depends on what an earlier change would bring
	unplanned  bool // so much that the module gave no fields
	borrowed   bool // it stands for another host's failure
	retryable  bool // the debugger can have its call made again

	summedSecret bool // see [module.Host.SummedSecret]

	fields map[string]starlark.Value // converted so far
	shared bool                      // other hosts may read it, so fields stays as it is
}

func (r *result) wait() error {
	if r.done {
		return nil
	}
	return r.owner.waitUntil(func() bool { return r.done })
}

// settled returns a copy that any host can read.
func (r *result) settled() (starlark.Value, error) {
	if err := r.wait(); err != nil {
		return nil, err
	}
	copied := *r
	copied.owner, copied.fields, copied.task, copied.registered = nil, nil, nil, nil
	for _, name := range r.AttrNames() {
		_, _ = copied.Attr(name) // a field that cannot be read fails when it is
	}
	copied.shared, copied.reader = true, nil
	return &copied, nil
}

func (r *result) Type() string { return "result" }

func (r *result) String() string {
	if r.noLog {
		return "result" + noLogText
	}
	var parts []string
	for _, name := range r.AttrNames() {
		timing := slices.ContainsFunc(r.declared(), func(f module.Field) bool { return f.Name == name && f.Timing })
		if v, err := r.Attr(name); err == nil && !timing {
			parts = append(parts, name+" = "+v.String())
		}
	}
	return "result(" + strings.Join(parts, ", ") + ")"
}

func (r *result) declared() []module.Field {
	if r.module == nil {
		return nil
	}
	signature, _ := r.module.Signature() // callModule has seen any error
	return signature.Fields
}

// AttrNames lists the fields that can be read.
func (r *result) AttrNames() []string {
	names := []string{"changed", "failed", "skipped", "msg"}
	if r.wait() != nil {
		return names
	}
	if r.attempts > 0 {
		names = append(names, "attempts")
	}
	for _, f := range r.declared() {
		if _, err := r.field(f); err == nil {
			names = append(names, f.Name)
		}
	}
	for _, key := range r.spread().Keys() {
		if name, ok := starlark.AsString(key); ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// spreadField returns the field whose entries are further fields, or nil.
func (r *result) spreadField() *module.Field {
	if r.module == nil {
		return nil
	}
	signature, _ := r.module.Signature() // callModule has seen any error
	return signature.Spread
}

// spread gives the fields that no declaration lists. It is empty if the module did not run.
func (r *result) spread() *starlark.Dict {
	var v starlark.Value
	if f := r.spreadField(); f != nil {
		if v = r.fields[spreadKey]; v == nil {
			v, _ = r.convert(*f, spreadKey)
		}
	}
	if d, ok := v.(*starlark.Dict); ok {
		return d
	}
	return &starlark.Dict{}
}

// spreadKey is where a result keeps its spread field among the converted ones.
const spreadKey = "*"

func (r *result) Attr(name string) (starlark.Value, error) {
	if err := r.wait(); err != nil {
		return nil, err
	}
	switch name {
	case "changed":
		return starlark.Bool(r.changed), nil
	case "failed":
		return starlark.Bool(r.failed), nil
	case "skipped":
		return starlark.Bool(r.skipped), nil
	case "msg":
		return r.read(name, starlark.String(r.msg)), nil
	}
	if v, ok := r.fields[name]; ok {
		return v, nil
	}
	if i := slices.IndexFunc(r.declared(), func(f module.Field) bool { return f.Name == name }); i >= 0 {
		return r.convert(r.declared()[i], name)
	}
	if v, found, _ := r.spread().Get(starlark.String(name)); found && (name != "attempts" || r.attempts == 0) {
		return r.read(name, v), nil
	}
	if name == "attempts" {
		return starlark.MakeInt(max(1, r.attempts)), nil
	}
	if method := r.method(name); method != nil {
		return method, nil
	}
	names := []string{"changed", "failed", "skipped", "msg"}
	for _, f := range r.declared() {
		names = append(names, f.Name)
	}
	if r.spreadField() != nil {
		if err := r.unreadable(name); err != nil {
			return nil, err
		}
		names = r.AttrNames()
	}
	hint := cmp.Or(suggest.Hint(name, names), "; it has "+strings.Join(names, ", "))
	return nil, script.Missing("the result has no .%s field%s", name, hint)
}

// Get lets r["stdout"] mean r.stdout, as it does in Ansible.
func (r *result) Get(key starlark.Value) (starlark.Value, bool, error) {
	name, ok := key.(starlark.String)
	if !ok {
		return nil, false, errors.New("got " + key.Type() + ", want the name of a field")
	}
	v, err := r.Attr(string(name))
	return v, err == nil, err
}

func (r *result) convert(f module.Field, key string) (starlark.Value, error) {
	field, err := r.field(f)
	if err != nil {
		return nil, err
	}
	v := bind.ToStarlark(field)
	v.Freeze()
	if key != spreadKey && !f.Timing {
		r.read(key, v)
	}
	if !r.shared {
		if r.fields == nil {
			r.fields = map[string]starlark.Value{}
		}
		r.fields[key] = v
	}
	return v, nil
}

// unreadable says why no field of the module's can be read, if that is so.
func (r *result) unreadable(name string) error {
	switch {
	case r.unplanned:
		return module.Unknown("%s of the %s at %s, which is unsure; test host.check_mode first", name, r.module.Name, r.pos)
	case r.unobserved:
		return module.Unknown("%s of the %s at %s; if that changes nothing, give it read_only = True, or else test host.check_mode first", name, r.module.Name, r.pos)
	case r.skipped:
		return script.Missing("cannot read .%s: the %s at %s was skipped, because %s; test .skipped first", name, r.module.Name, r.pos, r.msg)
	case r.value == nil:
		return script.Missing("cannot read .%s: the %s at %s failed before it began; test .failed first", name, r.module.Name, r.pos)
	}
	return nil
}

// field never gives an empty value in place of one that does not exist.
func (r *result) field(f module.Field) (reflect.Value, error) {
	if err := r.unreadable(f.Name); err != nil {
		return reflect.Value{}, err
	}
	field := bind.Field(reflect.ValueOf(r.value).Elem(), f)
	switch {
	case f.Late && r.unapplied && field.IsZero():
		return field, module.Unknown("%s of the %s at %s; test host.check_mode first", f.Name, r.module.Name, r.pos)
	case f.Optional && field.IsZero():
		return field, script.Missing("the %s at %s gave no .%s this time; getattr(r, %q, None) allows for that", r.module.Name, r.pos, f.Name, f.Name)
	}
	return field, nil
}

// method returns a task that acts on the result, such as a job's wait.
func (r *result) method(name string) starlark.Value {
	if r.module == nil {
		return nil
	}
	i := slices.IndexFunc(r.module.Methods, func(m *module.Module) bool { return strings.HasSuffix(m.Name, "."+name) })
	if i < 0 {
		return nil
	}
	m := r.module.Methods[i]
	return builtin(m.Name, waitsItself, func(h *hostRun, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		if r.skipped || r.unapplied || r.unobserved {
			// The start was counted, and there is nothing to poll.
			return &result{module: m, pos: r.pos, done: true, skipped: true, unobserved: r.unobserved || r.unapplied, msg: r.msg}, nil
		}
		if r.value == nil || r.failed {
			return nil, errors.New("the start failed, so there is no job; test .failed first")
		}
		return h.callModule(m, r, args, kwargs)
	})
}

// lend fills in the parameters of a method that come from its result.
func (r *result) lend(m *module.Module, params any) {
	signature, _ := m.Signature() // callModule has seen any error
	for _, p := range signature.Self {
		for _, f := range r.declared() {
			if f.Name == p.Name {
				reflect.ValueOf(params).Elem().FieldByIndex(p.Index).Set(bind.Field(reflect.ValueOf(r.value).Elem(), f))
			}
		}
	}
}
