// Package wire is the protocol between the controller and an agent, and between
// an agent and those that it starts for other users.
//
// A connection is a yamux session. Each stream begins with an [Open] and carries
// length-prefixed CBOR messages. Both ends are built from the same source, so
// the protocol has no versions.
package wire

import (
	"errors"
	"io/fs"
	"time"

	"github.com/tasker/tasker/internal/host/debt"
	"github.com/tasker/tasker/runtime/module"
)

// Open says what a stream is for. One field is set.
type Open struct {
	Lane  *Lane
	Op    *Op
	Fetch *Fetch // the only stream that an agent opens
}

// A Lane carries one originating host's calls, which run in order. The agent
// first sends a [Greeting]; then [Order]s go one way and [Notice]s the other.
type Lane struct {
	Owner *Owner // nil if the lane belongs to another host, and has no debts here
}

// An Owner locates an inventory host's debts.
type Owner struct{ Host, StateDir string }

// A Greeting gives the owner's debts as they were before the lane's first call.
// After an error the agent runs none of the lane's calls.
type Greeting struct {
	Debts []debt.Record
	Err   *Error
}

// An Order is a message to the agent on a lane.
type Order struct {
	_       struct{} `cbor:",toarray"`
	Call    *Call
	Proceed *Proceed
	Cancel  bool // stops all calls sent so far; each still gets its reply
}

// Proceed answers [Notice.Planned].
type Proceed struct{ Err *Error }

// A Notice is a message from the agent about the oldest unanswered call.
type Notice struct {
	_       struct{} `cbor:",toarray"`
	Reply   *Reply
	Output  *Output
	Planned bool // it waits for leave to make a change
	Started int  // the process id of a program that the change runs; only for a parent agent
}

// Output is a piece of a running command's output.
type Output struct {
	Stderr bool
	Data   []byte
}

// Become names the user that a task runs as.
type Become struct{ User, Method, Password, AgentDir string }

// A Scope is the setting in which a call or an operation runs.
type Scope struct {
	_      struct{} `cbor:",toarray"`
	Become *Become
	Env    map[string]string
	Check  bool
	Secret bool // see [module.Host.GivenSecret]
	// Catchup brings another user's agent up to date with its parent's
	// predictions. They are numbered from CatchupFrom.
	Catchup     []module.Prediction
	CatchupFrom int
}

// A Call runs a module's step in the agent.
type Call struct {
	_       struct{} `cbor:",toarray"`
	Step    string
	Request []byte
	Scope   Scope
	Lock    string
	Timeout time.Duration
	Diff    bool
	Live    bool
	// Follows says that it was sent before the earlier calls were answered, and
	// is to be dropped if one of them failed.
	Follows bool
	// Tolerated says that its failure does not stop the calls that follow.
	Tolerated bool
	// Forgiven is Tolerated for a failure that the module itself reports, as under failed_when = False.
	Forgiven bool
	// Loop, unless it is zero, numbers the loop whose turn the call is. Its failure is
	// Tolerated only by the further turns of that loop, and stops whatever follows them.
	Loop int
	// Tentative gives leave to observe, but not to change. A call that would change something is dropped, and so are those behind it.
	Tentative bool
	// Owes is recorded between planning and applying.
	Owes []debt.Record
	// Gated makes the agent send Planned at that point, and wait for Proceed.
	Gated bool
	// Quiet says that the plan declares the call to change nothing, whatever the module thinks.
	Quiet bool
	// Forget says that its predictions are not to be remembered, since the run is a real one.
	Forget bool
	// Relayed says that the sender is the parent agent, which keeps the predictions and is told of each program that starts.
	Relayed bool
}

// StopsOthers reports whether the calls that follow are dropped after this reply.
func (c *Call) StopsOthers(reply *Reply) bool {
	tolerated := c.Tolerated || c.Forgiven && reply.Result != nil
	return reply.Dropped || reply.Outcome.Incomplete || reply.Outcome.Failed && !tolerated
}

// A Reply ends a call.
type Reply struct {
	_          struct{} `cbor:",toarray"`
	Dropped    bool
	Outcome    module.Outcome
	Result     []byte // nil if the module did not run
	Recorded   []debt.Record
	Found      *Found             // set by a lane's first call as each other user
	Prediction *module.Prediction // for the parent agent only
}

// Found lists the debts in another user's store.
type Found struct {
	Debts []debt.Record
	Err   *Error
}

// A HoldOrder follows the reply to [OpAddDebts], and calls a method of the [debt.Hold].
type HoldOrder struct {
	Follow   int
	Withdraw bool
}

// Fetch asks for offered data. The answer is a body; see [Stream.WriteBody].
type Fetch struct {
	Ref     module.Ref
	Request []byte
}

// An OpKind is a method of [module.Writer], or bookkeeping.
type OpKind uint8

// The operations. Each gets one [OpReply].
const (
	OpStat OpKind = iota + 1
	OpLstat
	OpReadDir
	OpOpen // a body follows the reply
	OpIdentity
	OpUser
	OpGroup
	OpRun
	OpDial // raw bytes follow the reply, both ways
	OpNoted
	OpEdit // a body follows the request
	OpPredict
	OpAddDebts // they are held until the stream is closed
	OpListDebts
	OpRemoveDebts
	OpDigest
	OpRecall
	OpMarked
)

// An Op is one operation for a module on the controller. Closing its stream cancels it.
type Op struct {
	Kind       OpKind
	Scope      Scope
	Name       string // a path, account, address or key
	Network    string
	Algorithm  string
	Command    *module.Command
	Edit       *module.FileEdit
	Prediction *module.Prediction
	Owner      *Owner
	Debts      []debt.Record
}

// An OpReply has the field that its kind of operation gives.
type OpReply struct {
	Err        *Error
	Infos      []module.FileInfo `cbor:",omitzero"`
	Info       module.FileInfo   `cbor:",omitzero"`
	Identity   module.Identity   `cbor:",omitzero"`
	Account    module.Account    `cbor:",omitzero"`
	Output     module.Output     `cbor:",omitzero"`
	Prediction module.Prediction `cbor:",omitzero"`
	Note       *string
	Digest     string
	Marked     bool
	Debts      []debt.Record
}

// An Error is an error that has crossed the connection, with what callers test it for.
type Error struct {
	Text                     string
	NotExist, Exist, Refused bool
	Unknown                  *module.UnknownError
}

// Pack prepares an error for sending; nil stays nil.
func Pack(err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{
		Text: err.Error(), NotExist: errors.Is(err, fs.ErrNotExist),
		Exist: errors.Is(err, fs.ErrExist), Refused: errors.Is(err, fs.ErrPermission),
	}
	errors.As(err, &e.Unknown)
	return e
}

// Unpack is the reverse of [Pack].
func (e *Error) Unpack() error {
	if e == nil {
		return nil
	}
	return e
}

func (e *Error) Error() string { return e.Text }

func (e *Error) Unwrap() error {
	switch {
	case e.Unknown != nil:
		return e.Unknown
	case e.NotExist:
		return fs.ErrNotExist
	case e.Exist:
		return fs.ErrExist
	case e.Refused:
		return fs.ErrPermission
	}
	return nil
}
