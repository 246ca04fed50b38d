"""Clients that stall, or come in crowds, keep nobody else out."""

import contextlib
import json
import select
import socket

import pytest

from support.admission import container, headers, pod, review
from support.waiting import DEADLINE_SECONDS, wait_for

KIB, MIB = 1 << 10, 1 << 20
GOOD = review(pod(container({"nlb0": 1})))
DROPS = "kubefpga_webhook_dropped_connections_total"


def is_closed(client):
    client.setblocking(False)
    try:
        return client.recv(1) == b""
    except ConnectionError:
        return True
    except OSError as error:
        return "EOF" in str(error)


def padded(size):
    return json.dumps(GOOD).encode().ljust(size)


@pytest.fixture
def patient(start_webhook):
    """A webhook whose deadlines come to nobody's rescue."""
    with start_webhook("--read-timeout", "5m") as started:
        yield started


@pytest.fixture
def stack(patient):
    with contextlib.ExitStack() as clients:
        yield clients


def stall(webhook, stack, count, size):
    """Clients that stop one byte short of their bodies."""
    clients = [stack.enter_context(webhook.socket()) for _ in range(count)]
    for client in clients:
        client.sendall(headers(size) + padded(size - 1))
    wait_for(lambda: webhook.unread_bytes() == 0)
    return clients


@pytest.mark.parametrize("handshake, opening, drip", [
    (False, b"", b""),
    (False, b"\x16\x03\x01\x3f\x00", b"\x01"),
    (True, b"", b""),
    (True, b"POST /pods HTTP/1.1\r\nX: ", b"x"),
    (True, headers(100000), b" "),
    (True, headers(100000) + b"{", b""),
], ids=["silent", "slow handshake", "no request", "slow headers", "slow body", "stalled body"])
def test_idle_and_slow_clients_are_dropped(start_webhook, handshake, opening, drip):
    def drip_until_closed():
        with contextlib.suppress(OSError):
            client.send(drip)
        return is_closed(client)

    with start_webhook("--read-timeout", "1s") as own, own.socket(handshake) as client:
        client.sendall(opening)
        wait_for(drip_until_closed)

        assert own.metric(DROPS, reason="slow") == 1


def test_a_kept_alive_connection_outlasts_the_read_timeout(start_webhook):
    with start_webhook("--read-timeout", "1s") as own, contextlib.closing(own.connect()) as kept:
        own.answer(GOOD, kept)
        with own.socket(handshake=False) as later:
            wait_for(lambda: is_closed(later))

        assert own.answer(GOOD, kept)["patch"]


def test_a_crowd_of_silent_clients_keeps_nobody_out(start_webhook):
    with start_webhook("--read-timeout", "5m") as own, contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(own.socket(handshake=False)) for _ in range(900)]

        assert own.answer(GOOD)["patch"]
        assert select.select(crowd[:50], [], [], 0)[0]
        assert own.metric(DROPS, reason="crowded") >= 300


def test_a_crowd_displaces_no_connection_from_another_address(patient, stack):
    kept = stack.enter_context(contextlib.closing(patient.connect()))
    patient.answer(GOOD, kept)
    for _ in range(700):
        stack.enter_context(socket.create_connection(
            ("127.0.0.1", patient.port), DEADLINE_SECONDS, source_address=("127.0.0.2", 0)))
    wait_for(lambda: patient.metric(DROPS, reason="crowded") > 100)

    assert patient.answer(GOOD, kept)["patch"]


def test_stalled_bodies_give_way_to_a_new_request(patient, stack):
    # Each of these two stalls by itself, since the threads read a crowd in no fixed order.
    [oldest] = stall(patient, stack, 1, 256 * KIB)
    stall(patient, stack, 138, 256 * KIB)
    [newest] = stall(patient, stack, 1, 256 * KIB)

    assert patient.answer(padded(256 * KIB))["patch"]
    assert is_closed(oldest) and not is_closed(newest)


@pytest.mark.parametrize("count, size", [(2, 7 * MIB), (64, 256 * KIB)])
def test_stalled_bodies_give_way_to_a_large_request(patient, stack, count, size):
    stall(patient, stack, count, size)

    assert patient.answer(GOOD)["patch"]
    wait_for(lambda: patient.post(padded(6 * MIB)).status == 200)


def test_slow_headers_on_the_health_port_keep_no_probe_out(patient, stack):
    crowd = [stack.enter_context(socket.create_connection(("127.0.0.1", patient.health_port)))
             for _ in range(300)]
    for client in crowd:
        with contextlib.suppress(OSError):
            client.send(b"GET /readyz HTTP/1.1\r\nX: ")

    assert patient.ready()
    assert patient.metric("kubefpga_health_dropped_connections_total", reason="crowded") >= 200
