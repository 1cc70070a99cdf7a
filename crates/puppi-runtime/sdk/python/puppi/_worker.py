"""A worker: it loads the project's code for one attempt or one deploy, and obeys one command at a time."""

import faulthandler
import os
import sys
from typing import Any, NoReturn

from . import _reads
from ._asset import declared
from ._attempt import Attempt
from ._channel import Channel
from ._describe import describe
from ._modules import Modules
from ._output import capture_output, describe_error


def work(modules: Modules, files: list[int], packages: list[str]) -> NoReturn:
    try:
        blocking, commands, output = files
        for file in files:
            os.set_inheritable(file, False)
        os.dup2(output, 1)
        os.dup2(output, 2)
        faulthandler.enable(2, all_threads=False)
        # These were seeded in the parent, and would draw the same numbers in every worker.
        for name in ("numpy.random", "torch"):
            if name in sys.modules:
                sys.modules[name].seed()
        _obey(Channel(blocking, commands), modules, packages)
    finally:
        os._exit(1)


def _obey(channel: Channel, modules: Modules, packages: list[str]) -> None:
    flush_output = capture_output(channel)
    attempt: Any = None
    while True:
        command, value = channel.commands.get(), None
        try:
            match command["type"]:
                case "declarations":
                    value = _analysed(modules, command["leftOut"])
                case "load":
                    if command["watch"]:
                        _reads.watch(modules)
                    modules.load()
                case "begin":
                    for asset in declared:
                        if asset.key == command["key"]:
                            attempt, value = Attempt(channel, modules, asset._options, command), describe(asset)
                case "run":
                    attempt.run(command["given"])
                case "check":
                    value = attempt.check(command["name"], command["table"], command["rows"])
                case _:
                    attempt.check_calls()
                    value = _reads.report(modules, packages)
            outcome = {"type": "done", "value": value}
        except BaseException as error:
            outcome = {"type": "failed", "error": describe_error(error, modules)}
        flush_output()
        channel.send(outcome)


def _analysed(modules: Modules, left_out: list[list[str]]) -> Any:
    kept, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    from ._analysis import load_and_analyse

    sys.dont_write_bytecode = kept
    return load_and_analyse(modules, left_out)
