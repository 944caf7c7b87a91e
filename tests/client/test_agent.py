import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from faultledger.client import Agent, Client, Failed
from tests.support import eventually

PODS = {"a": ["0", "1"], "b": ["0", "1"]}
RETRIED = ["stop_train", "global_fault", "retry", "recovered"]


class Crash(Exception):
    pass


class Job:
    """Records what the agent calls back. `script` maps a step to its answer, or to a function that gives it."""

    def __init__(self, client, **script):
        self.heard = []
        self.script = {"global_fault": ["retry", "recover-in-place", "recover", "dump"], **script}
        callbacks = dict.fromkeys(("stop", "offer", "notify"), lambda decision: self.hear(decision["action"]))
        if "stress_test" in script:
            callbacks["stress_test"] = callbacks["stop"]
        self.agent = Agent(client, "j", strategy=lambda name, _: self.hear(name), **callbacks)

    def hear(self, step):
        self.heard.append(step)
        answer = self.script.get(step, True)
        return answer() if callable(answer) else answer

    def until(self, step):
        eventually(lambda: self.outcome.done() or step in self.heard)
        assert not self.outcome.done(), self.outcome.exception()
        return self.heard

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(1) as pool:
            self.outcome = pool.submit(self.agent.run)
            try:
                yield self
            finally:
                self.agent.close()


def crash():
    raise Crash


def memory_error(client, device="0", wait=30):
    client.report("b", "80E01801", device=device, assertion="once", wait=wait)


def test_a_memory_error_is_retried_and_other_jobs_are_none_of_its_business(client):
    with Job(client).running() as job:
        client.register_job("J", PODS, strategies=["retry"])
        client.register_job("other", {"c": ["0"]}, strategies=["retry"])
        client.report("c", "80E01801", device="0")
        memory_error(client)
        assert job.until("recovered") == RETRIED
    assert client.job("other").recovery.state == "stopping"


def test_a_failed_strategy_can_rule_out_the_next_and_the_job_exits(client):
    client.register_job("j", PODS, strategies=["retry", "recover", "dump"])
    with Job(client, retry=Failed(exclude=["recover"])).running() as job:
        job.agent.report_fault([3], "hccl")
        assert job.until("reschedule") == ["stop_train", "global_fault", "retry", "dump", "exit", "reschedule"]
        client.register_job("j", PODS)
        assert job.until("recovered")[-2:] == ["reschedule", "recovered"]


def test_the_reschedule_is_heard_before_the_recover_that_waits_for_it(client):
    client.register_job("j", PODS, strategies=["retry", "recover"])
    with Job(client, retry=False).running() as job:
        memory_error(client)
        assert job.until("recovered")[2:] == ["retry", "reschedule", "recover", "recovered"]


def test_save_and_exit_is_the_dump_strategy(client):
    client.register_job("j", PODS, strategies=["dump"], reschedule="off")
    with Job(client).running() as job:
        memory_error(client)
        assert job.until("job_failed") == ["dump", "job_failed"]


def test_a_hot_switch_is_announced_and_then_migrated(client):
    client.register_job("j", PODS, sub_health="hotSwitch")
    client.report("b", "E1", level="SubHealthFault")
    with Job(client, hot_switch=lambda: client.register_job("j", {"a": ["0", "1"], "s": ["0", "1"]})).running() as job:
        assert job.until("recovered") == ["hot_switch", "migration", "recovered"]


@pytest.mark.parametrize("step", RETRIED[:3])
def test_a_new_agent_carries_on_at_the_step_where_the_last_died(client, step):
    client.register_job("j", PODS, strategies=["retry"])
    memory_error(client)
    with Job(client, **{step: crash}).running() as first, pytest.raises(Crash):
        first.outcome.result(60)
    with Job(client).running() as second:
        assert second.until("recovered") == RETRIED[RETRIED.index(step) :]


def test_an_exit_is_not_heard_once_the_job_is_placed_again(client):
    def overtaken():
        client.send({"type": "agent", "job": "j", "recovery": 1, "message": "offer", "strategies": []})
        client.register_job("j", PODS, wait=30)
        return []

    client.register_job("j", PODS, strategies=["retry"])
    with Job(client, global_fault=overtaken).running() as job:
        memory_error(client)
        assert job.until("recovered") == ["stop_train", "global_fault", "recovered"]


def test_shadow_decisions_are_never_acted_on(cluster, client):
    cluster.put_policy({"shadow": True})
    client.register_job("j", PODS, strategies=["retry"])
    memory_error(client)
    assert client.job("j").recovery.awaiting[0]["shadow"]
    with Job(client).running() as job:
        assert not job.agent.is_awaited(client.job("j").recovery.awaiting[0])
        cluster.put_policy({"shadow": False})
        memory_error(client, device="1")
        assert job.until("recovered") == RETRIED
    assert [each["recovery"] for each in cluster.decisions() if each["action"] == "recovered"] == [2]


@pytest.mark.parametrize(
    ("script", "verdict"), [({"stress_test": dict.fromkeys(range(4), 0)}, "passed"), ({}, "not_run")]
)
def test_a_stress_test_with_no_callback_is_no_pass(cluster, client, script, verdict):
    client.register_job("j", PODS, wait=30)
    with Job(client, **script).running() as job:
        assert "pause_train" in cluster.run("job", "stress-test", "j", "--reason", "slow steps").stdout
        assert job.until("recovered") == ["pause_train", *script, "continue", "recovered"]
    assert cluster.decisions()[-1]["verdict"] == verdict


@pytest.mark.slow
def test_it_outlasts_the_service_and_repeats_no_step_whose_answer_is_logged(stack):
    api, worker = stack.apis[0], stack.workers[0]
    client = Client(stack.api_url, stack.token, retry_for=0)
    client.register_job("j", PODS, strategies=["retry"])
    memory_error(client)
    position, killed = client.status()["position"], threading.Event()

    def kill_the_service():
        worker.kill()
        api.kill()
        killed.set()

    with Job(client, stop_train=kill_the_service).running():
        assert killed.wait(60)
        api.start()
        eventually(
            lambda: stack.sql("SELECT position FROM audit.entries WHERE type = 'agent' AND position > %s", [position])
        )
    with Job(client).running() as second:
        worker.start()
        assert second.until("recovered") == RETRIED[1:]
