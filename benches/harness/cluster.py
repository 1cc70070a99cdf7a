"""The `cluster` workload: the queries of TPC-H and TPC-DS on one executor and on two, beside a local run.

The sources are loaded once, to S3, and only the models are timed. Two executors share this machine's cores.
"""

import json
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from . import answers, tpc
from .measure import Contender, Session, measure
from .pipeline import Pipeline, outputs
from .process import Failure, call, say
from .report import Report
from .tools import puppi
from .tools.project import write


def cluster(session: Session) -> Iterator[Report]:
    factor = max(session.scale, 0.01)
    for name, make, repeat in (("TPC-H", tpc.tpch_pipeline, session.repeat), ("TPC-DS", tpc.tpcds_pipeline, 1)):
        pipeline = make(factor)
        with ExitStack() as stack:
            clusters = {count: stack.enter_context(_started(session.puppi, count)) for count in (1, 2)}
            contenders = [
                _contender(session, pipeline, "locally", session.scratch / f"{name}-0", '"local"'),
                *(
                    _contender(
                        session,
                        pipeline,
                        f"on {count}",
                        session.scratch / f"{name}-{count}",
                        f'{{ ballista: "{url}" }}',
                    )
                    for count, (url, _) in clusters.items()
                ),
            ]
            results = measure(contenders, repeat)
            local, split = _places(session.puppi, session.scratch / f"{name}-2")
            _lose_one(contenders[-1], clusters[2][1][-1], results["on 2"].median / 3)
        title = f"`cluster`: {name} at scale factor {factor:g}. Split: {len(split)} queries. Stayed local: {', '.join(local) or 'none'}"
        yield Report(title, results, [])


@contextmanager
def _started(binary: Path, executors: int) -> Iterator[tuple[str, list[subprocess.Popen[str]]]]:
    started: list[subprocess.Popen[str]] = []

    def start(*arguments: str) -> str:
        started.append(
            subprocess.Popen(
                [binary, "cluster", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
        )
        return started[-1].stdout.readline() if started[-1].stdout else ""

    try:
        url = json.loads(start("scheduler", "--port", "0", "--json"))["url"]
        for _ in range(executors):
            start("executor", "--scheduler", url)
        yield url, started
    finally:
        for process in reversed(started):
            process.terminate()
            process.communicate()


def _contender(session: Session, pipeline: Pipeline, name: str, folder: Path, compute: str) -> Contender:
    storage = f"s3://{os.environ['PUPPI_TEST_BUCKET']}/{uuid.uuid4().hex}"
    puppi.deploy(session.puppi, folder, [puppi.declaration(asset) for asset in pipeline])
    write(folder, {"puppi.config.ts": f'export default {{ storage: "{storage}", compute: {compute} }};'})
    call([session.puppi, "deploy"], folder)
    call([session.puppi, "run", *(asset.name for asset in pipeline if not asset.inputs)], folder)
    models = puppi.run(session.puppi, folder, *(asset.name for asset in outputs(pipeline) if asset.inputs))
    stored = partial(puppi.export, session.puppi, folder, pipeline)
    return Contender(name, models, lambda: answers.check(name, stored(), pipeline, answers.every_row))


def _places(binary: Path, folder: Path) -> tuple[list[str], list[str]]:
    """The models of the last run that stayed local, and those that were split."""
    lines = json.loads(call([binary, "logs", "--json"], folder))
    local, split = (
        [line["asset"] for line in lines if words in line["message"]] for words in ("runs locally", "split between")
    )
    return local, split


def _lose_one(contender: Contender, executor: subprocess.Popen[str], seconds: float) -> None:
    """Kill an executor in the middle of a run, and check the run's rows."""
    command = contender.command
    with subprocess.Popen(command.argv, cwd=command.cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        time.sleep(seconds)
        if run.poll() is not None:
            raise Failure("the run ended before an executor was killed")
        executor.kill()
    if run.returncode != 0:
        raise Failure("the run failed once an executor was killed")
    contender.check()
    say("  with an executor killed: the same rows")
