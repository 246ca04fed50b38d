"""Reads an agent's usage port, as its scraper or as a stranger."""

import http.client

from support.waiting import DEADLINE_SECONDS

AUDIENCE = "kubefpga.io/usage"


def add_account(api, namespace, name):
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
               namespace)


def scrape(port, token=None, host="127.0.0.1", source=None, connect=None):
    """The status and the text. `source` is another loopback address to call from."""
    connection = http.client.HTTPConnection(host, port, DEADLINE_SECONDS, source and (source, 0))
    if connect:
        connection._create_connection = connect
    try:
        connection.request("GET", "/metrics",
                           headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
