"""serve.py FILE.FUNCTION PARAMETERS: Python's end of the exchange in bench/harness/side.lua."""

import importlib
import json
import sys

# The machine's own Python may be older than the sides, so none of them is imported before main.
OLDEST_PYTHON = (3, 10)

# As in serve.lua: work shorter than this is run once more before each sample.
SHORT_SECONDS = 0.1


def set_up(name, parameters):
    module, function = name.split(".")
    return getattr(importlib.import_module(module), function)(**parameters)


def reply(**fields):
    print(json.dumps(fields), flush=True)


def serve(work):
    seconds = work.time()
    reply(version=work.version)
    for request in map(str.rstrip, sys.stdin):
        if request == "time":
            if seconds < SHORT_SECONDS:
                work.time()
            seconds = work.time()
            reply(seconds=seconds)
        elif request.startswith("save "):
            result = work.result
            result = result.float().cpu().numpy() if hasattr(result, "cpu") else result
            result.tofile(request.removeprefix("save "))
            reply()
        else:
            break


def main():
    if sys.version_info < OLDEST_PYTHON:
        return reply(missing="python3 is older than 3.10")
    missing_error = importlib.import_module("work").MissingError
    try:
        work = set_up(sys.argv[1], json.loads(sys.argv[2]))
    except (ImportError, missing_error) as error:
        return reply(missing=str(error))
    return serve(work) if work else reply()


if __name__ == "__main__":
    main()
