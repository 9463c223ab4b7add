package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/jinja/syntax"
	"github.com/tasker/tasker/internal/py"
)

// A template is compiled to closures, with each local variable in a numbered slot.
type (
	expr func(f *frame) (starlark.Value, error)
	stmt func(f *frame) error
)

// program is a template compiled with one configuration.
type program struct {
	name      string
	config    syntax.Config
	uses      []Use
	inherits  bool // it has blocks, or extends a template
	root      *function
	blocks    []*block
	globals   map[string]int
	filters   map[Plugin]int
	imports   []string // top-level names that importers do not see
	extendsAt *site
	buffers   sync.Pool // of *[]byte, for output
}

type compiler struct {
	*program
	source     string
	scope      *scope
	references []*reference
	mutates    bool // the template, or one that it loads, may call methods such as append
	marksUp    bool // the template makes markup
	closures   int  // how many statements so far can keep their frame alive
	err        error
}

func compile(name, source string, firstLine int, config syntax.Config) (*program, error) {
	file, err := syntax.Parse(source, firstLine, config)
	if e, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, &Error{File: name, Line: e.Line, Col: e.Col, Err: fmt.Errorf("syntax error: %w", e)}
	}
	c := &compiler{
		program: &program{name: name, config: config, uses: usesOf(file), inherits: file.HasBlocks || file.Extends,
			globals: map[string]int{}, filters: map[Plugin]int{}},
		source:  file.Source,
		mutates: slices.ContainsFunc(file.Methods, py.Mutates) || len(file.Loads) > 0,
		marksUp: slices.ContainsFunc(file.Filters, func(f *syntax.Filter) bool { return makesMarkup(ShortName(f.Name)) }),
	}
	file.Filters = nil
	c.root = new(function)
	c.open(c.root)
	c.scope.top, c.scope.muted = true, file.Extends
	c.root.body = c.statements(file.Body)
	for _, r := range c.references {
		r.resolve(c.program)
	}
	slices.SortFunc(c.uses, func(a, b Use) int { return cmp.Or(a.Line-b.Line, a.Col-b.Col) })
	return c.program, c.err
}

func (c *compiler) site(node syntax.Expr) *site {
	span := node.Where()
	return &site{File: c.name, Line: span.Line, Col: span.Col, Expr: c.source[span.Start:span.End]}
}

// open starts a scope, in a new frame if fn is not nil. Its end is close.
func (c *compiler) open(fn *function) *scope {
	s := &scope{outer: c.scope, function: fn, symbols: map[string]*symbol{}, read: map[string]bool{}}
	if fn == nil {
		s.function, s.muted = c.scope.function, c.scope.muted
	}
	c.scope = s
	return s
}

func (c *compiler) close() { c.scope = c.scope.outer }

// scoped compiles statements in a scope of their own.
func (c *compiler) scoped(nodes []syntax.Stmt) stmt {
	s := c.open(nil)
	defer c.close()
	body := c.statements(nodes)
	return func(f *frame) error {
		s.reset(f)
		return body(f)
	}
}

// step is a statement. Text and prints are most of any template, so they run without a closure of their own.
type step struct {
	text  string
	value expr
	other stmt
	at    *site
}

func (c *compiler) statements(nodes []syntax.Stmt) stmt {
	steps, muted := make([]step, len(nodes)), c.scope.muted
	for i, node := range nodes {
		switch n := node.(type) {
		case *syntax.Text:
			steps[i] = step{text: n.Text, at: &site{File: c.name, Line: n.Line, Col: n.Col}}
		case *syntax.Print:
			steps[i] = step{value: c.expr(n.X), at: c.site(n)}
		default:
			steps[i] = step{other: c.statement(n)}
		}
		if c.scope.top {
			nodes[i] = nil // so that a long template's tree and its program are not both held whole
		}
	}
	return func(f *frame) (err error) {
		for i := range steps {
			switch s := &steps[i]; {
			case s.other != nil:
				err = s.other(f)
			case muted && f.parent != nil:
			case s.value == nil:
				if !f.tryWrite(s.text) {
					err = s.at.wrap(f.write(s.text))
				}
			default:
				var v starlark.Value
				if v, err = s.value(f); err == nil {
					err = f.print(v, s.at)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func (c *compiler) statement(node syntax.Stmt) stmt {
	switch node.(type) {
	case *syntax.For, *syntax.Block, *syntax.Load, *syntax.Macro:
		c.closures++
	}
	switch n := node.(type) {
	case *syntax.If:
		return c.ifStmt(n)
	case *syntax.For:
		return c.forStmt(n)
	case *syntax.Set:
		return assignment(c.markupExpr(n.X), c.target(n.Target))
	case *syntax.Do:
		return assignment(c.expr(n.X), func(*frame, starlark.Value) error { return nil })
	case *syntax.Jump:
		return jump(n)
	case *syntax.With:
		return c.withStmt(n)
	case *syntax.Macro:
		return c.macroStmt(n)
	case *syntax.Block:
		return c.blockStmt(n)
	}
	return c.loadStmt(node.(*syntax.Load))
}

func (c *compiler) ifStmt(n *syntax.If) stmt {
	tests, bodies := make([]condition, len(n.Tests)), make([]stmt, len(n.Tests))
	c.scope.branching++
	for i, test := range n.Tests {
		tests[i], bodies[i] = c.condition(test), c.statements(n.Bodies[i])
	}
	otherwise := c.statements(n.Else)
	c.scope.branching--
	return func(f *frame) error {
		for i, test := range tests {
			if ok, err := test(f); err != nil {
				return err
			} else if ok {
				return bodies[i](f)
			}
		}
		return otherwise(f)
	}
}

func (c *compiler) withStmt(n *syntax.With) stmt {
	values := c.exprs(n.Values)
	s := c.open(nil)
	defer c.close()
	assignments := make([]stmt, len(values))
	for i, value := range values {
		assignments[i] = assignment(value, c.target(n.Targets[i]))
	}
	body := c.statements(n.Body)
	return func(f *frame) error {
		s.reset(f)
		for _, assign := range assignments {
			if err := assign(f); err != nil {
				return err
			}
		}
		return body(f)
	}
}

// target stores a value.
type target func(f *frame, v starlark.Value) error

func assignment(x expr, store target) stmt {
	return func(f *frame) error {
		v, err := x(f)
		if err != nil {
			return err
		}
		return store(f, v)
	}
}

func (c *compiler) target(node syntax.Expr) target {
	switch n := node.(type) {
	case *syntax.Name:
		return c.variable(n.Name)
	case *syntax.Attr:
		object, at := c.expr(n.X), c.site(n)
		return func(f *frame, v starlark.Value) error {
			x, err := object(f)
			if ns, ok := x.(*namespace); ok {
				ns.fields[n.Name] = unmark(v)
			} else if err == nil {
				err = at.wrap(py.TypeError(x, "a namespace() to set an attribute on"))
			}
			return err
		}
	}
	var parts []target
	for _, item := range node.(*syntax.List).Items {
		parts = append(parts, c.target(item))
	}
	at := c.site(node)
	return func(f *frame, v starlark.Value) (err error) {
		items, ok := v.(starlark.Tuple)
		if !ok {
			if items, err = py.Iterate(unmark(v)); err != nil {
				return at.wrap(err)
			}
		}
		if len(items) != len(parts) {
			return at.errorf("got %d values to unpack, want %d", len(items), len(parts))
		}
		for i, store := range parts {
			if err := store(f, items[i]); err != nil {
				return err
			}
		}
		return nil
	}
}

func (c *compiler) variable(name string) target {
	slot, top := c.scope.assign(name).slot, c.scope.top
	return func(f *frame, v starlark.Value) error {
		f.slots[slot] = v
		if top && f.layer.top != nil {
			f.layer.top[name] = unmark(v)
		}
		return nil
	}
}
