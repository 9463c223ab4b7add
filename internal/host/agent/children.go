package agent

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/tasker/tasker/internal/host/launch"
	"github.com/tasker/tasker/internal/host/system"
	"github.com/tasker/tasker/internal/host/wire"
)

// children are the agents that run as other users.
type children struct {
	turn    launch.Gate // A call can give up waiting for it, if a warm-up hangs.
	running map[wire.Become]*child
	// A refusal is kept: trying a wrong password again could lock the account.
	refused map[wire.Become]error
	// The warm-up's refusal takes the place of the next try, since sudo logs each, and may send mail.
	untold map[wire.Become]error
	isSelf sync.Map // user name to bool
}

type child struct {
	*Client

	mu    sync.Mutex
	knows int // how many predictions it surely has
}

// becomesAnother reports whether a scope needs a child. Root needs no sudo to become root.
func (s *server) becomesAnother(ctx context.Context, scope wire.Scope) bool {
	if scope.Become == nil || s.Become == nil {
		return false
	}
	self, known := s.children.isSelf.Load(scope.Become.User)
	if !known {
		sys := s.System(system.Options{})
		account, err := sys.User(ctx, scope.Become.User)
		id, idErr := sys.Identity()
		self = err == nil && idErr == nil && account.ID == id.UID
		s.children.isSelf.Store(scope.Become.User, self)
	}
	return !self.(bool)
}

func (s *server) child(ctx context.Context, who wire.Become) (*child, error) {
	cs := &s.children
	leave, err := cs.turn.Enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	return s.childInTurn(ctx, who)
}

// startChild is [server.child] for a warm-up. It does nothing if a call was quicker.
func (s *server) startChild(ctx context.Context, who wire.Become) {
	cs := &s.children
	leave, err := cs.turn.Enter(ctx)
	if err != nil {
		return
	}
	defer leave()
	if cs.running == nil {
		_, err = s.childInTurn(ctx, who)
		cs.untold = map[wire.Become]error{who: err}
	}
}

func (s *server) childInTurn(ctx context.Context, who wire.Become) (*child, error) {
	cs := &s.children
	if err := cmp.Or(cs.refused[who], cs.untold[who]); err != nil {
		delete(cs.untold, who)
		return nil, err
	}
	if c := cs.running[who]; c != nil {
		if !c.Closed() {
			return c, nil
		}
		c.Close()
	}
	if cs.running == nil {
		cs.running, cs.refused = map[wire.Become]*child{}, map[wire.Become]error{}
	}
	conn, err := s.Become(ctx, who)
	if err != nil {
		if who.Password != "" && ctx.Err() == nil {
			cs.refused[who] = err
		}
		return nil, err
	}
	cs.running[who] = &child{Client: NewClient(conn, s.fetch)}
	return cs.running[who], nil
}

// relay turns a scope into the child's. Call caughtUp once the child has acted on it.
func (c *child) relay(scope *wire.Scope, m *memory) (caughtUp func()) {
	scope.Become = nil
	if !scope.Check {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	scope.CatchupFrom, scope.Catchup = c.knows, m.since(c.knows)
	knows := c.knows + len(scope.Catchup)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.knows = max(c.knows, knows)
	}
}

func (cs *children) close() {
	leave, _ := cs.turn.Enter(context.Background()) // That context never ends.
	defer leave()
	for _, c := range cs.running {
		c.Close()
	}
}

// BecomeWith returns a [Config.Become] that starts source's agent through sudo or doas.
func BecomeWith(source launch.Source) func(context.Context, wire.Become) (io.ReadWriteCloser, error) {
	return func(ctx context.Context, b wire.Become) (io.ReadWriteCloser, error) {
		return launch.Become(ctx, launch.User{Name: b.User, Method: b.Method, Password: b.Password, AgentDir: b.AgentDir}, source)
	}
}
