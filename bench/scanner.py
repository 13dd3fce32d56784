"""Scan a table over and over on several connections, until the input ends. Print the bytes a second."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from client import Client

from bench.grebe import stream


def main(address: str, table: str, scans: int) -> None:
    def scan() -> int:
        received, client = 0, Client(address)
        with client.flight:
            while True:
                for batch in stream(client, table=table):
                    if done.is_set():
                        return received
                    received += batch.get_total_buffer_size()

    done, start = threading.Event(), time.monotonic()
    with ThreadPoolExecutor(scans) as pool:
        running = [pool.submit(scan) for _ in range(scans)]
        print("scanning", flush=True)
        sys.stdin.read()
        done.set()
        print(sum(scan.result() for scan in running) / (time.monotonic() - start))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
