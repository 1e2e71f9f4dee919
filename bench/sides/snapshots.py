"""PyTorch snapshots, with nothing but the standard library."""

import pickle
import platform

from work import Work


def load(path):
    def run():
        with open(path, "rb") as file:
            return pickle.load(file)

    return Work(f"Python {platform.python_version()}", run)


def write_tenfold(source, target):
    """Ten copies of the job, one after another, each at addresses of its own."""
    whole = None
    for copy in range(10):
        part = load(source).run()
        blocks = [block for segment in part["segments"] for block in segment["blocks"]]
        events = [event for device in part["device_traces"] for event in device]
        for record in part["segments"] + blocks + events:
            for key in {"addr", "address"} & record.keys():
                record[key] += copy << 52
        if whole is None:
            whole = part
            continue
        whole["segments"] += part["segments"]
        for device, more in zip(whole["device_traces"], part["device_traces"], strict=True):
            device += more
    with open(target, "wb") as file:
        pickle.dump(whole, file, protocol=4)
