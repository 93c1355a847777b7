"""Checks kazoo's lock and election recipes, with one client on each server."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from kazoo.client import KazooClient

ROUNDS = 20


def increment(client: KazooClient) -> None:
    """Adds one to the counter, in a way that loses updates unless callers take turns."""
    value, _ = client.get("/counter")
    time.sleep(0.002)
    client.set("/counter", str(int(value) + 1).encode())


def take_turns(server: str) -> None:
    """Increments the counter under the lock, and then as the elected leader."""
    client = KazooClient(server, timeout=40)
    client.start(timeout=60)
    for _ in range(ROUNDS):
        with client.Lock("/lock", server):
            increment(client)
    with client.Lock("/lock", server):
        assert client.Lock("/lock").contenders()[0] == server
    barrier = client.DoubleBarrier("/barrier", 3)
    barrier.enter()
    for _ in range(ROUNDS):
        client.Election("/election", server).run(increment, client)
    client.stop()


def main(connect_string: str) -> None:
    """Runs the contenders and checks that no update was lost."""
    servers = connect_string.split(",")
    client = KazooClient(connect_string, timeout=40)
    client.start(timeout=60)
    client.create("/counter", b"0")
    with ThreadPoolExecutor(len(servers)) as pool:
        list(pool.map(take_turns, servers))
    client.sync("/counter")
    assert int(client.get("/counter")[0]) == 2 * ROUNDS * len(servers)
    assert client.get_children("/lock") == client.get_children("/election") == []
    client.stop()


if __name__ == "__main__":
    main(sys.argv[1])
