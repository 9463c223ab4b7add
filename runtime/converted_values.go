package runtime

import (
	"cmp"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/native"
	"github.com/tasker/tasker/internal/ansible/playbook"
	"github.com/tasker/tasker/internal/py"
	"github.com/tasker/tasker/internal/vet"
)

type valueParams struct {
	Value starlark.Value `arg:"value,positional"`
}

// convertedValueFunctions treat values as Jinja and Ansible do, where Starlark differs.
func convertedValueFunctions() []Function {
	return []Function{
		NewFunction("result", "Gives a result as the dict that Ansible's register would hold. None gives that of a skipped task.", func(c Caller, p valueParams) (starlark.Value, error) {
			r, ok := p.Value.(*result)
			if p.Value == nil {
				return skippedResult(nil), nil
			} else if !ok {
				return nil, fmt.Errorf("got %s, want a result", p.Value.Type())
			} else if err := r.wait(); err != nil {
				return nil, err
			}
			return frozen(inAnsibleForm(c.host.run, r)), nil
		}).with(vet.GivesData).WithoutWaiting(),
		NewFunction("bool", "Reads a value as a module of Ansible's reads a bool. None stays None.", func(_ Caller, p valueParams) (starlark.Value, error) {
			truth, ok := playbook.Truth(p.Value)
			if p.Value == nil {
				return nil, nil
			} else if !ok {
				return nil, fmt.Errorf("got %s, want true or false", p.Value)
			}
			return starlark.Bool(truth), nil
		}).with(vet.GivesData).WithoutWaiting(),
		NewFunction("string", "Gives a number or a bool as text, as a module of Ansible's takes it, and any other value as it is.", func(_ Caller, p valueParams) (starlark.Value, error) {
			return native.AsText(p.Value), nil
		}).with(vet.GivesData).WithoutWaiting(),
		NewFunction("number", "Gives 1 for True and 0 for False, as Jinja's arithmetic takes them, and any other value as it is.", func(_ Caller, p valueParams) (starlark.Value, error) {
			if truth, ok := p.Value.(starlark.Bool); ok {
				return py.Signed("+", truth)
			}
			return p.Value, nil
		}).with(vet.GivesData).WithoutWaiting(),
		NewFunction("add", "Is Jinja's +: it joins texts or lists, and adds numbers, of which a bool is one.", addFunction).with(vet.GivesData).WithoutWaiting(),
		NewFunction("at", "Is Jinja's value[key]: it counts a text in characters, and takes a bool for an index.", atFunction).with(vet.GivesData).WithoutWaiting(),
	}
}

// inAnsibleForm gives the fields of a result that has come.
func inAnsibleForm(r *run, result *result) *starlark.Dict {
	if result.registered != nil {
		return result.registered()
	}
	fields := native.Args{Dict: result.plainFields()}
	if result.module != nil {
		if rule := libraryOf(r).RuleFor(result.module.Name); rule != nil && rule.Result != nil {
			rule.Result(fields, native.Args{Dict: &starlark.Dict{}}, result.predicted)
		}
	}
	return fields.Dict
}

type addParams struct {
	First starlark.Value `arg:"first,positional,required"`
	More  Rest           `arg:"more"`
}

func addFunction(_ Caller, p addParams) (sum starlark.Value, err error) {
	sum = cmp.Or[starlark.Value](p.First, starlark.None)
	for _, v := range p.More {
		if sum, err = py.Binary("+", sum, v); err != nil {
			return nil, err
		}
	}
	return sum, nil
}

type atParams struct {
	Value starlark.Value `arg:"value,positional,required"`
	Key   starlark.Value `arg:"key,positional,required"`
}

func atFunction(_ Caller, p atParams) (starlark.Value, error) {
	v, err := py.Entry(p.Value, p.Key)
	if u, ok := v.(*py.Undefined); ok {
		return nil, u.Err
	} else if v == nil && err == nil {
		return nil, fmt.Errorf("the %s has no item %s", py.TypeName(p.Value), p.Key)
	}
	return v, err
}
