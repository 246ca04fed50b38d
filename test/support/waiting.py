"""Waiting on conditions."""

import inspect
import time

# Generous, since a passing test never waits it out.
DEADLINE_SECONDS = 60


def wait_for(condition, what=None, timeout=None):
    """Polls until condition() is true, and returns its value.

    A condition may also assert: that counts as "not yet", and the last message is shown on timeout.
    """
    __tracebackhide__ = True
    if timeout is None:
        timeout = DEADLINE_SECONDS  # as it is now: test/driver allows more
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        began = time.monotonic()
        try:
            last = condition()
            if last:
                return last
        except AssertionError as error:
            last = error
        if time.monotonic() > deadline:
            what = what or inspect.getsource(condition).strip()
            raise AssertionError(f"waited {timeout} s for {what}; last saw: {last}")
        # A condition that runs a program must leave the machine to what it waits for.
        time.sleep(max(pause, min(time.monotonic() - began, 1)))
        pause = min(pause * 1.5, 0.25)
