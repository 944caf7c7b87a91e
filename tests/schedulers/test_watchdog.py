import threading
import time

from faultledger.schedulers.apply.watchdog import Watchdog
from tests.support import eventually


def stops(beat):
    def is_quiet():
        beat.clear()
        time.sleep(0.6)
        return not beat.is_set()

    return eventually(is_quiet)


def test_heartbeats_go_on_through_a_long_turn_and_stop_at_a_failed_one():
    beat = threading.Event()
    watchdog = Watchdog(beat.set, longest_turn=3600)
    watchdog.report(True)
    for _ in range(2):
        beat.clear()
        assert beat.wait(60)
    watchdog.report(False)
    assert stops(beat)


def test_heartbeats_stop_when_the_loop_is_wedged():
    beat = threading.Event()
    watchdog = Watchdog(beat.set, longest_turn=0.5)
    eventually(lambda: watchdog.report(True) or beat.is_set())
    assert stops(beat)
