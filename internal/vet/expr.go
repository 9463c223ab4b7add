package vet

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/tasker/tasker/internal/base/suggest"
)

func (f *frame) expr(x syntax.Expr) value { return f.note(x, f.evaluate(x)) }

func (f *frame) evaluate(x syntax.Expr) value {
	f.steps++
	switch x := x.(type) {
	case *syntax.Literal:
		return scalar{literal(x)}
	case *syntax.Ident:
		return f.name(x)
	case *syntax.ParenExpr:
		return f.expr(x.X)
	case *syntax.ListExpr:
		return sequence{items: f.exprs(x.List...)}
	case *syntax.TupleExpr:
		return sequence{items: f.exprs(x.List...), tuple: true}
	case *syntax.DictExpr:
		return f.dict(x)
	case *syntax.DotExpr:
		return f.attribute(f.expr(x.X), x.Name)
	case *syntax.CallExpr:
		return f.call(x)
	case *syntax.LambdaExpr:
		return f.define(x.Function)
	case *syntax.IndexExpr:
		container, key := f.expr(x.X), f.expr(x.Y)
		if d, ok := container.(data); ok {
			return f.read(d, key, syntax.Start(x.Y))
		}
	case *syntax.SliceExpr:
		f.exprs(x.X, x.Lo, x.Hi, x.Step)
		return object{}
	case *syntax.UnaryExpr:
		return f.unary(x)
	case *syntax.BinaryExpr:
		left := f.expr(x.X)
		if x.Op != syntax.AND && x.Op != syntax.OR {
			right := f.expr(x.Y)
			if d, ok := right.(data); ok && (x.Op == syntax.IN || x.Op == syntax.NOT_IN) {
				f.readOptional(d, textsOf(left), syntax.Start(x.X))
			}
			return operate(x.Op, left, right)
		}
		f.maybe(func() { f.expr(x.Y) })
	case *syntax.CondExpr:
		f.condition(x.Cond)
		f.maybe(func() { f.exprs(x.True, x.False) })
	case *syntax.Comprehension:
		f.comprehension(x, x.Clauses)
		return object{}
	}
	return nil
}

func (f *frame) exprs(xs ...syntax.Expr) []value {
	values := make([]value, len(xs))
	for i, x := range xs {
		values[i] = f.expr(x)
	}
	return values
}

func literal(x *syntax.Literal) starlark.Value {
	switch v := x.Value.(type) {
	case int64:
		return starlark.MakeInt64(v)
	case *big.Int:
		return starlark.MakeBigInt(v)
	case float64:
		return starlark.Float(v)
	}
	if x.Token == syntax.BYTES {
		return starlark.Bytes(x.Value.(string))
	}
	return starlark.String(x.Value.(string))
}

func (f *frame) name(id *syntax.Ident) value {
	if variable := variableOf(id); variable != nil {
		return f.lookUp(variable)
	}
	if b := f.Builtins[id.Name]; b != nil {
		return f.builtin(b)
	}
	switch v := starlark.Universe[id.Name].(type) {
	case nil:
		return nil
	case starlark.NoneType, starlark.Bool:
		return scalar{v}
	}
	return &Builtin{Name: id.Name}
}

// builtin notes that the plan mentions a built-in, and gives its value.
func (f *frame) builtin(b *Builtin) value {
	if b.has(ReadsEnvironment | HoldsExtraVars) {
		f.report.NeedsInput = true
	}
	if kind, ok := b.declares(); ok && !f.tracing {
		f.plugins.unnamed[kind]++ // until a call shows which name it declares
	}
	if b.has(DefinesAnything) {
		f.defined.hidden, f.patterns.added = true, append(f.patterns.added, hole)
	}
	if b.has(HoldsExtraVars) {
		return data{ofFlag: true}
	}
	return b
}

func (f *frame) unary(x *syntax.UnaryExpr) value {
	if x.Op == syntax.NOT {
		f.condition(x.X)
	} else if s, ok := f.expr(x.X).(scalar); ok {
		if v, err := starlark.Unary(x.Op, s.Value); err == nil {
			return scalar{v}
		}
	}
	return object{}
}

func (f *frame) dict(x *syntax.DictExpr) value {
	var m mapping
	known := true
	for _, entry := range x.List {
		entry := entry.(*syntax.DictEntry)
		key, ok := knownText(f.expr(entry.Key))
		m.keys, m.items, known = append(m.keys, key), append(m.items, f.expr(entry.Value)), known && ok
	}
	if !known {
		return object{}
	}
	return m
}

func (f *frame) comprehension(x *syntax.Comprehension, clauses []syntax.Node) {
	if len(clauses) == 0 {
		if entry, ok := x.Body.(*syntax.DictEntry); ok {
			f.exprs(entry.Key, entry.Value)
		} else {
			f.expr(x.Body)
		}
		return
	}
	rest := func() { f.comprehension(x, clauses[1:]) }
	switch clause := clauses[0].(type) {
	case *syntax.ForClause:
		f.iterate(&loop{target: clause.Vars}, f.expr(clause.X), rest)
	case *syntax.IfClause:
		f.condition(clause.Cond)
		f.maybe(rest)
	}
}

// define makes a closure of a def's or a lambda's Function.
func (f *frame) define(function any) value {
	fn := &closure{Function: function.(*resolve.Function), outer: f}
	for _, param := range fn.Params {
		_, fallback, _ := splitParam(param)
		fn.defaults = append(fn.defaults, f.expr(fallback))
	}
	if !f.tracing {
		f.unvisited = append(f.unvisited, fn)
	}
	return fn
}

// written reports whether x says its value itself, and takes none from a variable.
func written(x syntax.Expr) bool {
	found := false
	syntax.Walk(x, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Ident:
			found = found || variableOf(n) != nil
		case *syntax.CallExpr, *syntax.LambdaExpr, *syntax.DotExpr, *syntax.IndexExpr:
			return false // what these give is not taken for a constant
		}
		return !found
	})
	return !found
}

func (f *frame) attribute(of value, id *syntax.Ident) value {
	name := id.Name
	switch of := of.(type) {
	case data:
		if _, isMethod := slices.BinarySearch(methodNames(), name); !isMethod {
			return f.read(of, textValue(name), id.NamePos)
		}
	case host:
		if name == "vars" {
			return data{ofHost: true}
		} else if slices.Contains(f.HostFields, name) {
			return data{ofFacts: name == "facts"}
		} else if !of.presumed && !f.probed[name] {
			f.errorf(id.NamePos, "host has no .%s field%s", name, cmp.Or(suggest.Hint(name, f.HostFields), "; a variable is host.vars."+name))
		}
	case result:
		return f.resultField(of, id)
	case *Builtin:
		return f.member(of, id)
	}
	return nil
}

func (f *frame) resultField(r result, id *syntax.Ident) value {
	signature, err := r.module.Signature()
	if err != nil {
		return nil
	}
	names := slices.Clone(f.ResultFields)
	for _, field := range signature.Fields {
		names = append(names, field.Name)
	}
	if slices.Contains(names, id.Name) {
		return fieldNamed(signature.Fields, id.Name)
	}
	for _, method := range r.module.Methods {
		name := lastName(method.Name)
		names = append(names, name)
		if name == id.Name {
			return &Builtin{Name: method.Name, Module: method}
		}
	}
	if signature.Spread != nil {
		return data{}
	}
	if !f.probed[id.Name] {
		f.fault(id.NamePos, true, "the result of %s has no .%s field%s", r.module.Name, id.Name,
			cmp.Or(suggest.Hint(id.Name, names), "; it has "+strings.Join(names, ", ")))
	}
	return nil
}

func (f *frame) member(namespace *Builtin, id *syntax.Ident) value {
	if kind, ok := namespace.holds(); ok {
		if !f.tracing && !f.probed[id.Name] {
			f.usePlugin(findingAt(id.NamePos, Error, ""), kind, id.Name)
		}
		return &Builtin{Name: namespace.Name + "." + id.Name}
	}
	var names []string
	for _, member := range namespace.Members {
		name := member.Name[len(namespace.Name)+1:]
		names = append(names, name)
		if name == id.Name {
			return f.builtin(member)
		}
	}
	if names != nil && !f.probed[id.Name] {
		f.fault(id.NamePos, true, "%s has no function %q%s", namespace.Name, id.Name, suggest.Hint(id.Name, names))
	}
	return nil
}
