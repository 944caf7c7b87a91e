"""`apply --power-cycle-command`. The command is a stand-in, which only writes down that it ran."""

import re
import subprocess
from pathlib import Path

import pytest

from faultledger.errors import UserError
from faultledger.schedulers.apply import applier, clocks, power_cycles
from faultledger.schedulers.apply.applier import Applier
from faultledger.schedulers.apply.context import ApplyContext
from faultledger.schedulers.apply.power_cycles import PowerCycles, read_command
from faultledger.schedulers.scheduler import SchedulerNode
from tests.schedulers.in_memory import FakeTime
from tests.schedulers.test_applier import PERSONS, Site


class DeadNode(Site):
    def __init__(self, time, folder, name):
        super().__init__(time)
        self.name, self.runs, self.script = name, folder / "runs", 'echo "$1$FAULTLEDGER_TOKEN" >> "$2"'
        self.runs.touch()
        self.scheduler.nodes = {name: SchedulerNode(name=name, down=True)}
        self.post({"type": "component", "kind": "power_cycle"}, {"node": name, "code": "node-silent"})
        self.apply()
        self.after(601)

    def after(self, seconds):
        self.time.sleep(seconds)
        self.post({"type": "component", "kind": "power_cycle"})

    def apply(self, *, dry_run=False):
        """A new process each time."""
        ctx = ApplyContext(self.service, self.scheduler, dry_run=dry_run, show=self.shown.append, warn=print)
        command = read_command(f"sh -c '{self.script}' sh {{node}} {self.runs}")
        self.applier = Applier(ctx, self.scheduler, [PowerCycles(ctx, command, waits=True)])
        return self.applier.once()

    @property
    def view(self):
        return self.service.nodes()[0]

    @property
    def escalation(self):
        return next(each["reason"] for each in self.service.decided if each["action"] == "escalate")


@pytest.fixture
def dead(monkeypatch, tmp_path):
    time = FakeTime()
    for module in (applier, clocks):
        monkeypatch.setattr(module, "time", time)
    monkeypatch.setenv("FAULTLEDGER_TOKEN", "secret")
    return lambda name="a": DeadNode(time, tmp_path, name)


def test_the_command_runs_once_and_without_the_token(dead):
    site = dead()
    assert site.apply(dry_run=True) and "would be power-cycled" in site.shown[-1].message
    assert not site.runs.read_text()
    assert site.apply() and site.view.powered_off_at
    assert site.applier.once() and site.apply()
    assert site.runs.read_text() == "a\n"


def test_a_claim_stands_only_for_the_process_that_made_it(dead):
    site = dead()
    site.service.has_worker = False
    site.apply()
    site.service.has_worker = True
    site.service.fold()
    claimant = site.applier
    site.apply()
    assert not site.runs.read_text()
    claimant.once()
    assert site.runs.read_text() == "a\n"


@pytest.mark.parametrize("change", [PERSONS, {"down": False}, {"still_runs_jobs": True}, "shadow"])
def test_nothing_runs_on_what_the_log_does_not_have_yet_or_in_shadow_mode(dead, change):
    site = dead()
    if change == "shadow":
        site.set_policy(shadow=True)
        site.post({"type": "hold", "node": "a", "reason": "r"}, {"type": "unhold", "node": "a", "reason": "r"})
        site.after(601)
    else:
        site.service.has_worker = False
        site.scheduler.set("a", **change)
    site.apply()
    assert [each.claimed_by for each in site.service.power_cycles()] == [None]
    assert not [each for each in site.service.logged if each.get("type") == "claim"]


def test_a_reboot_that_hangs_is_power_cycled_though_the_scheduler_has_yet_to_miss_the_node(dead):
    site = dead()
    site.scheduler.set("a", down=False)
    site.post({"node": "a", "code": "xid-79", "assertion": "once"})
    site.apply()
    site.post({"type": "claim", "node": "a", "decision": site.service.repairs()[0].decision, "by": "agent:1"})
    site.apply()
    assert not site.runs.read_text()
    site.after(1801)
    assert site.apply() and site.runs.read_text() == "a\n"


@pytest.mark.parametrize(
    ("script", "said"), [("echo no route >&2; exit 3", "exited with 3: no route"), ("sleep 60", "was stopped after")]
)
def test_a_command_that_fails_calls_a_person(dead, monkeypatch, script, said):
    site = dead()
    monkeypatch.setattr(power_cycles, "_TIMEOUT", 0.1 if "sleep" in script else 60)
    site.script = script
    assert not site.apply()
    assert said in site.escalation and "the power may be off" in site.escalation and not site.view.powered_off_at


@pytest.mark.parametrize("name", ["-a", "a;b", "$(b)", "a b", "../a"])
def test_a_name_that_could_be_more_than_text_is_not_given_to_the_command(dead, name):
    site = dead(name)
    assert not site.apply()
    assert "is no host name" in site.escalation and not site.runs.read_text()


@pytest.mark.parametrize(
    ("text", "error"), [("", "must have"), ("true", "must have"), ("no-such {node}", "not a program"), ("'", "split")]
)
def test_a_command_that_cannot_work_is_refused_at_the_start(text, error):
    with pytest.raises(UserError, match=error):
        read_command(text)


IPMITOOL = """\
#!/bin/sh
echo "$*" >> calls
for last; do :; done
if [ -e next ] && [ "$(wc -l < calls)" -le "$SILENT_UNTIL" ]; then exit 1; fi
case $last in
    status) echo "Chassis Power is $(cat state)"; if [ -e next ]; then mv next state; fi ;;
    *) echo "$last" > next; [ "$SILENT_UNTIL" = 0 ] ;;
esac
"""
DATE = "#!/bin/sh\necho >> ticks\necho $(($(wc -l < ticks) * 20))\n"


def run_recipe(tmp_path, state, silent_until):
    """From the first change until that call, the BMC gives no answer."""
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    for name, text in {"ipmitool": IPMITOOL, "sleep": "#!/bin/sh\n", "date": DATE, "state": state}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    script = re.search(r"#!/bin/sh -e\n(.*?)```", page, re.DOTALL)[1]
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SILENT_UNTIL": str(silent_until)}
    return subprocess.run(["sh", "-ec", script, "sh", "gpu-1"], cwd=tmp_path, env=env, timeout=60).returncode


def test_the_recipe_gives_up_on_a_bmc_that_stays_silent(tmp_path):
    assert run_recipe(tmp_path, "on", 10**6) == 1


@pytest.mark.parametrize("silent_until", [0, 8])
@pytest.mark.parametrize("state", ["on", "off"])
def test_the_recipe_sees_the_power_off_before_it_switches_on(tmp_path, state, silent_until):
    assert run_recipe(tmp_path, state, silent_until) == 0
    calls = (tmp_path / "calls").read_text().splitlines()
    assert all("-H gpu-1-bmc" in call and "-P" not in call for call in calls)
    changes = [call.split()[-1] for call in calls if not call.endswith("status")]
    assert list(dict.fromkeys(changes)) == ["off", "on"][state == "off" :]
    assert (tmp_path / "state").read_text() == "on\n"
