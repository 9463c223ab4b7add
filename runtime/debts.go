package runtime

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"go.starlark.net/starlark"

	"github.com/tasker/tasker/internal/host/agent"
	"github.com/tasker/tasker/internal/host/debt"
	"github.com/tasker/tasker/internal/host/wire"
)

// A debtor records and pays one host's debts during one play.
type debtor struct {
	host     *hostRun
	recorded []*entry // in this play, ahead of a change
	later    *[]*play // the host's later plays, once they have been needed
	// compared counts the records that calls have been through.
	compared map[comparison]int
}

// A debtError is a record that cannot be read. Nothing runs on the host until it is dealt with.
type debtError struct{ error }

// callDebts works out what one call owes, and keeps its records.
type callDebts struct{ call *call }

func (c *call) debts() *callDebts { return &callDebts{c} }

// records returns what a change by the call leaves owed: one record for each duty, in their order.
func (o *callDebts) records() []debt.Record {
	c := o.call
	h := c.host
	home, _ := h.routes.home() // the call that notifies has been there
	records := make([]debt.Record, len(c.duties))
	for i, d := range c.duties {
		records[i] = debt.Record{
			Plan: filepath.Base(h.run.Plan), Folder: h.run.folderOf(home.link), Play: h.play.name, InPlay: d.inPlay,
			Handler: d.title, Subject: o.subjectDigest(), Declaration: d.identity(h).declaration, Inputs: d.identity(h).inputs, Scope: d.scope,
		}
	}
	if c.within != nil {
		records = append(records, c.within.call.debts().owes()...)
	}
	return records
}

// allDuties lists the duties of [callDebts.records]. A call inside a module also owes what that module's call does.
func (o *callDebts) allDuties() []*duty {
	c := o.call
	if c.within == nil || c.within.call.debts().owes() == nil {
		return c.duties
	}
	return slices.Concat(c.duties, c.within.call.debts().allDuties())
}

// folderOf gives the folder in which a link's relative paths start, if that differs from run to run.
func (r *run) folderOf(l *link) string {
	if !l.local() {
		return ""
	}
	dir, _ := r.files.Abs(".") // without one, no relative path works either
	return dir
}

// owes lists what must be recorded before the call changes anything.
func (o *callDebts) owes() []debt.Record {
	c := o.call
	if c.check || len(o.allDuties()) == 0 || c.ChangedWhen == starlark.False {
		return nil
	}
	return o.records()
}

// keeper names the user who keeps the call's records on its own host.
// The become of a delegated call is meant for another host, so there the play's counts.
func (o *callDebts) keeper() (*route, error) {
	c := o.call
	if c.setting.delegate == "" {
		return c.route, nil
	}
	return c.host.routes.to(c.host.name, c.host.play.setting.become)
}

// recorder returns what records a call's debts, when they cannot travel with the call.
func (o *callDebts) recorder(a *attempt) func() error {
	records := o.owes()
	if records == nil {
		return nil
	}
	return func() (err error) {
		a.recorded, a.hold, err = o.record(records)
		if isLost(err) {
			a.lost = err
		}
		return err
	}
}

func (o *callDebts) record(records []debt.Record) ([]debt.Record, debt.Hold, error) {
	keeper, err := o.keeper()
	if err != nil {
		return nil, nil, err
	}
	return o.call.host.debts.record(keeper, records)
}

// releaseDebts lets other runs pay an attempt's debts, and withdraws them if it surely changed nothing.
func (a *attempt) releaseDebts() {
	if a.hold == nil {
		return
	}
	untouched := a.lost == nil && !a.Changed && !a.Ventured
	a.hold.Release(untouched)
	a.hold = nil
	if untouched {
		a.recorded = nil
	}
}

// atHome does bookkeeping on the host itself. Ctrl-C does not cut it short.
func (d *debtor) atHome(home account, do func(context.Context, *agent.Client) error) error {
	client, err := home.link.connect(d.host.context())
	if err != nil {
		return err
	}
	return do(context.WithoutCancel(d.host.run.ctx), client)
}

func (d *debtor) record(keeper *route, records []debt.Record) (added []debt.Record, hold debt.Hold, err error) {
	err = d.atHome(keeper.account, func(ctx context.Context, client *agent.Client) (err error) {
		added, hold, err = client.AddDebts(ctx, keeper.owner, keeper.become, records)
		return err
	})
	return added, hold, err
}

// enter puts the records that a call's tries left into the ledger. They come in the order of its duties.
func (o *callDebts) enter(records []debt.Record) (entries []*entry) {
	c := o.call
	if len(records) == 0 {
		return nil
	}
	h := c.host
	keeper, _ := o.keeper() // the records are there
	duties := o.allDuties()
	for i, r := range records {
		entries = append(entries, h.ledger.add(r, keeper.account, duties[i%len(duties)]))
	}
	for body := c.within; body != nil; body = body.call.within {
		body.call.lent = append(body.call.lent, slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool {
			return !slices.Contains(body.call.duties, e.first)
		})...)
	}
	return entries
}

// routeTo returns the way to a store.
func (d *debtor) routeTo(at account, keeper debt.Keeper) (*route, error) {
	if keeper.User == "" {
		return &route{account: at}, nil
	}
	found, err := d.host.routes.to(d.host.name, becomeArg{set: true, on: true, user: keeper.User})
	if err != nil {
		return nil, err
	}
	become := *found.become
	become.Method = cmp.Or(become.Method, keeper.Method)
	return &route{at, &become}, nil
}

// renew records again what the play leaves owed. Another run may have paid a
// record too early: a delegated job goes on after its call, and not every file system has locks.
func (d *debtor) renew() {
	renewed := map[[3]string]bool{}
	for _, e := range d.recorded {
		key := [3]string{e.Subject, e.Declaration, e.Inputs}
		if e.owedBy == 0 || renewed[key] || e.at.link.failure() != nil {
			continue
		}
		renewed[key] = true
		again := e.Record
		again.ID, again.KeptBy = "", debt.Keeper{}
		// After an error the first record is almost always enough.
		if keeper, err := d.routeTo(e.at, e.KeptBy); err == nil {
			if added, hold, err := d.record(keeper, []debt.Record{again}); err == nil {
				hold.Release(false)
				d.host.ledger.add(added[0], e.at, e.first)
			}
		}
	}
}

// erase removes records from the host.
func (d *debtor) erase(entries []*entry) error {
	type place struct {
		at     account
		keeper debt.Keeper
	}
	byPlace := map[place][]debt.Record{}
	for _, e := range entries {
		if e.ID != "" {
			byPlace[place{e.at, e.KeptBy}] = append(byPlace[place{e.at, e.KeptBy}], e.Record)
		}
	}
	for p, records := range byPlace {
		keeper, err := d.routeTo(p.at, p.keeper)
		if err == nil {
			err = d.atHome(p.at, func(ctx context.Context, client *agent.Client) error {
				return client.RemoveDebts(ctx, p.at.owner, keeper.become, records)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pay clears the records that were there when a duty's handler started.
func (d *debtor) pay(paid *duty, entries []*entry) error {
	h := d.host
	if h.run.Check {
		h.ledger.previewed[paid] = append(h.ledger.previewed[paid], entries...)
		h.ledger.discharge(paid, entries)
		return nil
	}
	if err := d.erase(slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.Unsettled || e.owedBy > 1 })); err != nil {
		return err
	}
	h.ledger.discharge(paid, entries) // running it again in this run would not pay the unsettled ones either
	if slices.ContainsFunc(entries, func(e *entry) bool { return e.Unsettled }) {
		h.out.emit(WarningEvent{Host: h.name, Msg: h.clean(fmt.Sprintf(
			"handler %q stays owed, because another run was still making its change; that run or a later one pays it", paid.title))})
	}
	return nil
}

// updateDebts records or withdraws the call's debts, by whether it changed
// anything. The call neither failed for good nor was skipped. It left these entries.
func (o *callDebts) updateDebts(a *attempt, entries []*entry) error {
	c := o.call
	if len(o.allDuties()) == 0 {
		return nil
	}
	h := c.host
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.owedBy == 0 })
	changed := c.result.changed || a.changedBefore
	switch {
	case changed && c.check && !h.run.Check:
		changed = false // it only predicted, in a run whose handlers are real
	case changed && len(entries) == 0:
		records := o.records()
		if !c.check { // changed_when has overruled the module
			added, hold, err := o.record(records)
			if err != nil {
				return err
			}
			hold.Release(false)
			records = added
		}
		o.enter(records)
	case !changed && !c.result.failed:
		if err := h.debts.erase(entries); err != nil {
			return err
		}
		for _, e := range entries {
			h.ledger.discharge(e.first, []*entry{e})
		}
		entries = nil
	}
	o.claim()
	for _, d := range c.duties {
		// What a call that failed may have changed is owed, but is no reason to run a handler now.
		earlier := slices.ContainsFunc(h.ledger.owed(d), func(e *entry) bool { return !slices.Contains(entries, e) })
		// Nor is a debt that the running handler is paying.
		if changed || earlier && !slices.Contains(h.handlers.causes, d) {
			h.handlers.makePending(d)
		}
	}
	return nil
}

// need makes sure that the ledger has what earlier runs left with the login user, and with the user of a route.
func (d *debtor) need(as *route) error {
	if !d.host.ledger.listed[store{account: as.account}] {
		lane, err := d.host.routes.lane(as, nil)
		if err == nil {
			err = d.load(as.account, lane)
		}
		if err != nil {
			return err
		}
	}
	return d.search(as)
}

// search lists the store of a route's user. Who cannot become that user cannot make its changes either, so that is no error.
func (d *debtor) search(as *route) error {
	if as.become == nil || d.host.ledger.listed[store{as.account, as.become.User}] {
		return nil
	}
	return d.atHome(as.account, func(ctx context.Context, client *agent.Client) error {
		records, err := client.DebtsKeptBy(ctx, as.owner, as.become)
		if err == nil {
			d.host.ledger.inherit(store{as.account, as.become.User}, records)
		} else if isLost(err) {
			return err
		}
		return nil
	})
}

// needAll is need for the user that the running code becomes. It also asks after the records of which the login user has copies.
func (d *debtor) needAll(become becomeArg) error {
	as, err := d.host.routes.to(d.host.name, become)
	if err == nil {
		err = d.need(as)
	}
	for _, e := range slices.Clone(d.host.ledger.unclaimed()) {
		if keeper, unusable := d.routeTo(e.at, e.KeptBy); err == nil && unusable == nil {
			err = d.search(keeper)
		}
	}
	return err
}

// load takes the login user's records from a lane's greeting.
func (d *debtor) load(home account, lane *agent.Lane) error {
	records, err := lane.Debts()
	if err != nil && !isLost(err) {
		err = debtError{err}
	}
	if from := (store{account: home}); err == nil && !d.host.ledger.listed[from] {
		d.host.ledger.inherit(from, records)
	}
	return err
}

// loadFound takes another user's records from a reply.
func (d *debtor) loadFound(as *route, found *wire.Found) error {
	if found == nil || as.become == nil {
		return nil
	}
	if found.Err != nil {
		return debtError{found.Err}
	}
	d.host.ledger.inherit(store{as.account, as.become.User}, found.Debts)
	return nil
}
