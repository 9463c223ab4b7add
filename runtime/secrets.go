package runtime

import (
	"slices"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/ansible/inventory"
	"github.com/tasker/tasker/internal/base/mask"
	"github.com/tasker/tasker/internal/lang/bind"
	"github.com/tasker/tasker/internal/py/derive"
	"github.com/tasker/tasker/runtime/module"
)

// hostSecrets is what one host knows to be secret.
type hostSecrets struct {
	// secrets masks the host's events. It learns in call order, so that pipelining changes no event.
	secrets    *mask.Set
	newSecrets bool
	// ahead also has what the plan has learnt since the calls that are outstanding. It may be nil.
	ahead *mask.Set

	seesInline bool     // secrets includes the run's inline values
	readVault  bool     // the host has read an encrypted file or value by itself
	readLocked bool     // or a value that it has no password for
	sealed     []string // the files and folders that it has filled from encrypted files
	usedNoLog  bool
}

// A maskKeeper changes a host's [hostSecrets] as its code learns of secrets, in the order of its calls.
type maskKeeper struct{ host *hostRun }

// addSecrets masks values for all hosts. No host may be running.
func (r *run) addSecrets(values ...string) {
	for _, value := range values {
		r.secrets.Add(value)
	}
}

func (h *hostSecrets) secretsAhead() *mask.Set {
	if h.ahead == nil {
		return h.secrets
	}
	return h.ahead
}

// forgetSecretsAhead is for when the code that learnt them has been discarded.
func (h *hostSecrets) forgetSecretsAhead() { h.ahead = nil }

// changeSecrets takes effect in this host's later events, and after the next meeting in everyone's.
func (k *maskKeeper) changeSecrets(change func(*mask.Set, string), value string) {
	h := k.host
	if live := h.run.liveSecrets; live != nil {
		change(live, value)
	}
	if len(h.pipeline.queue) > 0 {
		if h.ahead == nil {
			h.ahead = h.secrets.Child()
		}
		change(h.ahead, value)
	}
	h.pipeline.later(func() {
		change(h.secrets, value)
		h.newSecrets = true
	})
}

// secret masks a value.
func (k *maskKeeper) secret(value string) { k.changeSecrets((*mask.Set).Add, value) }

func (k *maskKeeper) derivedSecret(value string) { k.changeSecrets((*mask.Set).AddDerived, value) }

// maskAtOnce is secret for a value in the reply that is being committed.
func (k *maskKeeper) maskAtOnce(value string) {
	if live := k.host.run.liveSecrets; live != nil {
		live.Add(value)
	}
	k.host.secrets.Add(value)
	k.host.newSecrets = true
}

// learnVars masks what is encrypted in a variable file that the host has read.
func (k *maskKeeper) learnVars(file *inventory.Variables) {
	h := k.host
	for _, secret := range file.Secrets {
		k.secret(secret)
	}
	opened := h.run.keyring.DecryptAll(ciphertexts(file.Vaults))
	for _, v := range file.Vaults {
		plain, ok := opened[v.Ciphertext]
		k.secret(plain)
		h.readLocked = h.readLocked || !ok
	}
	h.readVault = h.readVault || file.Encrypted || len(file.Vaults) > 0
}

// hideKeys is for an encrypted file that is read as a dict. Its keys are then data, and not the names of variables.
func (k *maskKeeper) hideKeys(file *inventory.Variables) {
	for key := range file.Dict.Entries() {
		if name := string(key.(starlark.String)); file.Encrypted && !derive.IsCommonName(name) {
			k.secret(name)
		}
	}
}

// followingSecrets returns functions whose values are secret whenever an argument holds a secret.
func followingSecrets(functions []Function) []Function {
	functions = slices.Clone(functions)
	for i, f := range functions {
		functions[i].Members = followingSecrets(f.Members)
		if f.call == nil {
			continue
		}
		functions[i].call = func(c Caller, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
			inputs := slices.Clip(args)
			for _, kw := range kwargs {
				inputs = append(inputs, kw[1])
			}
			return c.host.derived.Do(func() (starlark.Value, error) { return f.call(c, args, kwargs) }, inputs...)
		}
	}
	return functions
}

type notSecretParams struct {
	Value starlark.Value `arg:"value,positional,required" doc:"A string or a number; or a list or dict, for all that is in it."`
}

func notSecretFunction() Function {
	const doc = "Returns its argument, which is from now on shown in all output, even if it comes from a vault."
	return NewFunction("not_secret", doc, func(c Caller, p notSecretParams) (starlark.Value, error) {
		derive.EachText(p.Value, func(text string) { c.host.masks.changeSecrets((*mask.Set).Reveal, text) })
		return p.Value, nil
	}).WithoutWaiting()
}

// markPrivate tells a module which of its arguments must stay out of the process list.
func (c *call) markPrivate() {
	if params, ok := c.params.(module.Private); ok {
		params.MarkPrivate(func(text string) bool { return c.setting.noLog || c.host.derived.Holds(text) })
	}
}

// givenSecret reports whether the files that a prepared call writes must be marked as holding a secret.
func (c *call) givenSecret() bool {
	found := c.setting.noLog || c.files.fromVault || c.files.sendsSecret
	if c.host.secretsAhead().Version() > 0 {
		c.eachContent(func(v starlark.Value) { found = found || c.host.masks.holds(v) })
	}
	return found
}

// holds reports whether there is a secret in a value.
func (k *maskKeeper) holds(v starlark.Value) (found bool) {
	if secrets := k.host.secretsAhead(); secrets.Version() > 0 {
		derive.EachText(v, func(text string) { found = found || secrets.Holds(text) })
	}
	return found
}

// eachContent visits the arguments that may end up in a file as they are.
func (c *call) eachContent(visit func(starlark.Value)) {
	for name, v := range bind.Of(c.result.module).Each(c.given) {
		// Of a template's vars, only what is rendered counts.
		if name != "vars" && !describesOnly(name) {
			visit(v)
		}
	}
}

// saysNoLog is for a call whose options could not be bound.
func saysNoLog(kwargs []starlark.Tuple) bool {
	return slices.ContainsFunc(kwargs, func(kw starlark.Tuple) bool { return bind.NameOf(kw) == "no_log" && bool(kw[1].Truth()) })
}

// read returns a field's value, which the plan is about to get. It is the host's text, so any
// secret may be in it. That of a no_log call stays hidden wherever the plan takes it.
func (r *result) read(field string, v starlark.Value) starlark.Value {
	if r.reader == nil {
		return v
	}
	r.reader.masks.openInline()
	if r.noLog && !r.skipped && !describesOnly(field) {
		r.reader.derived.Hide(v)
	} else if r.summedSecret {
		eachChecksum(field, v, r.reader.derived.Hide)
	}
	return v
}

func eachChecksum(field string, v starlark.Value, visit func(starlark.Value)) {
	switch v := v.(type) {
	case *starlark.Dict:
		for key, value := range v.Entries() {
			name, _ := starlark.AsString(key)
			eachChecksum(name, value, visit)
		}
	case *starlark.List:
		for item := range v.Elements() {
			eachChecksum(field, item, visit)
		}
	case starlark.String:
		if field == "checksum" || field == "md5sum" {
			visit(v)
		}
	}
}

// describesOnly is true of the fields that say where a thing is and whose. Hiding
// "root" and "0644" from then on would garble the output of every later task.
func describesOnly(field string) bool {
	return slices.Contains([]string{"dest", "path", "source", "state", "stat", "owner", "group", "mode", "uid", "gid", "size", "encoding", "rc"}, field)
}
