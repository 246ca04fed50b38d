"""Runs programs other than ours."""

import os
import subprocess

from support.paths import REPO


def command(*args, check=True, stdin="", env=None, cwd=None, timeout=300):
    """Returns the CompletedProcess, with text output. With `check`, it must succeed."""
    __tracebackhide__ = True
    variables = {**os.environ, **(env or {})}
    result = subprocess.run(
        list(map(str, args)), input=stdin, capture_output=True, text=True, cwd=cwd, timeout=timeout,
        env={name: str(value) for name, value in variables.items() if value is not None})
    assert not check or result.returncode == 0, (
        f"{' '.join(result.args)} ended with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def make(*args, env=None, cwd=REPO, **options):
    """As command(). It is no part of the make that may be running the tests."""
    __tracebackhide__ = True
    return command("make", *args, env={"MAKEFLAGS": None, **(env or {})}, cwd=cwd, **options)
