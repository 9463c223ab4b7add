package bridge

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tasker/tasker/internal/ansible/python"
	"github.com/tasker/tasker/internal/lab"
	"github.com/tasker/tasker/runtime/module"
)

// moduleWith gives a module whose parameter has the name that an expression gives.
func moduleWith(param string) string {
	return `from ansible.module_utils.basic import AnsibleModule
try:
    from ansible.module_utils.lent import NAME
except ImportError:
    NAME = "installed"
AnsibleModule({` + param + `: {}})
`
}

func TestPlansShareOnlyTheAnswersThatHoldForThem(t *testing.T) {
	lab.EachCore(t, func(t *testing.T, core lab.Core) {
		dir := t.TempDir()
		t.Chdir(dir)
		t.Setenv("HOME", dir)
		t.Setenv("XDG_CACHE_HOME", filepath.Join(dir, "cache"))
		t.Setenv("ANSIBLE_COLLECTIONS_PATH", filepath.Join(dir, "installed"))
		t.Setenv(python.InterpreterVariable, filepath.Join(dir, "python"))
		write := func(path, text string) {
			t.Helper()
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(40 * time.Millisecond) // No answer is kept that rests on a file which has only just changed.
		}
		check := func(name, plan, role, param string, asks bool) {
			t.Helper()
			_ = os.Remove("started")
			a := python.New(filepath.Join(dir, plan))
			defer a.Close()
			m := Find(t.Context(), a, Query{Name: name, Roles: []string{filepath.Join(dir, role)}})
			_, err := os.Stat("started")
			if !slices.ContainsFunc(m.Params, func(p module.Param) bool { return p.Name == param }) || (err == nil) != asks {
				t.Errorf("%s for %s and %s: got %v, %v and asked = %v; want %s and %v", name, plan, role, m.Params, m.Err, err == nil, param, asks)
			}
		}
		write("python", fmt.Sprintf("#!/bin/sh\n: >%s/started\nexec %s \"$@\"\n", dir, core.Python))
		write("installed/ansible_collections/a/b/plugins/modules/m.py", moduleWith("NAME"))
		write("installed/ansible_collections/a/b/meta/runtime.yml", "plugin_routing: {modules: {moved: {redirect: ansible.legacy.ping}}}")
		write("role/library/ping.py", moduleWith(`"own"`))

		check("a.b.m", "one", "plain", "installed", true)
		check("a.b.m", "two", "role", "installed", false)
		check("ansible.legacy.ping", "two", "role", "own", true)
		check("a.b.moved", "two", "role", "own", true)

		write("role/module_utils/lent.py", `NAME = "lent"`)
		check("a.b.m", "two", "role", "lent", true)

		write("two/collections/ansible_collections/a/b/plugins/modules/m.py", moduleWith(`"beside"`))
		check("a.b.m", "two", "plain", "beside", true)
		check("a.b.m", "one", "plain", "installed", false)
	})
}
