"""Real agents, each in a thread of one interpreter, which is far cheaper than a process for each."""

import inspect
import os
import threading
from concurrent.futures import ThreadPoolExecutor

_running = []


def start_agents(homes):
    """Returns the id of the process that they run in."""
    from edgewit.device_app import Device

    # With `whole_process`, an agent that uses no torch trains without a worker process.
    options = {"whole_process": True} if "whole_process" in inspect.signature(Device.run).parameters else {}

    def run(home, stop):
        with Device.open(home) as device:
            device.run(stop=stop, **options)

    threads = ThreadPoolExecutor(len(homes))
    for home in homes:
        stop = threading.Event()
        _running.append((stop, threads.submit(run, home, stop)))
    threads.shutdown(wait=False)
    return os.getpid()


def check_agents():
    """Raise whatever has ended an agent."""
    for _, agent in _running:
        if agent.done():
            agent.result()


def stop_agents():
    stopping = _running.copy()
    _running.clear()
    for stop, _ in stopping:
        stop.set()
    for _, agent in stopping:
        agent.result()
