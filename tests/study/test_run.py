"""Running, resuming and losing workers. Whatever happens on the way, the cells must be the same bytes."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from stream_uap import evaluate, load_model, load_template
from stream_uap.data.simulate import simulate
from stream_uap.study import pools, work
from stream_uap.study.folds import within_subject
from stream_uap.study.plan import first_job
from stream_uap.study.store import Store
from tests.study import kit


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    assert kit.run(folder).done == {"victim": 4, "template": 8, "cell": 12}
    return folder / "out"


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


@contextmanager
def process(*args, **options):
    options = {"stderr": subprocess.DEVNULL} | options
    with subprocess.Popen([sys.executable, "-m", *map(str, args)], **options) as own:
        try:
            yield own
        finally:
            own.kill()


def test_a_cell_is_what_evaluate_gives(finished):
    store = Store(finished)
    design = store.design()
    needs = first_job(design, design.tables["main"].conditions[-1]).needs
    template = load_template(store.path(needs[1]))
    models = map(load_model, (finished / "victims").iterdir())
    model = next(own for own in models if own.seen == template.seen)
    summary = evaluate(within_subject(simulate("ern", trials=60, subject=1), 1), model, template)
    assert summary["defences"]["none"] in [json.loads(cell)["score"] for cell in kit.cells(finished).values()]


def test_only_new_or_damaged_work_is_done(tmp_path):
    table = kit.TABLE.replace("[1, 3]", "1\nsubject = 1")
    kit.run(tmp_path, table)
    before = kit.cells(tmp_path / "out")
    (tmp_path / "out/cells" / min(before)).write_bytes(b'{"tri')
    tally = kit.run(tmp_path, table + "[table.more]\nfold = 1\nsubject = 1\nxi = 0.1\nfigures = []")
    assert (tally.kept, tally.done) == (2, {"template": 1, "cell": 2})
    assert before.items() <= kit.cells(tmp_path / "out").items()


def test_a_failure_takes_only_its_own_cells_and_is_tried_again(cli, tmp_path, monkeypatch, finished):
    def failing(self, attack, craft=work.Crafter.craft):
        return craft(self, attack) if attack.method == "tlm" else 1 / 0

    command = ("study", kit.recipe(tmp_path), "--workers", 0, "--device", "cpu", "--json")
    with monkeypatch.context() as patch:
        patch.setattr(work.Crafter, "craft", failing)
        code, out, err = cli(*command)
    assert (code, json.loads(out)["failed"]) == (1, {"template": 4, "cell": 4})
    assert "4 of 12 cells failed" in err
    assert "ZeroDivisionError" in (tmp_path / "recipe.study/failed.txt").read_text()
    assert "INCOMPLETE: 4 cells" in (tmp_path / "recipe.study/report/index.html").read_text()
    code, out, _ = cli(*command)
    assert (code, json.loads(out)["done"]) == (0, {"template": 4, "cell": 4})
    assert kit.cells(tmp_path / "recipe.study") == kit.cells(finished)


def test_it_resumes_after_a_kill_and_leaves_no_worker(tmp_path, finished):
    command = ("study", kit.recipe(tmp_path), "--out", tmp_path / "out", "--workers", 2, "--device", "cpu")
    with process("stream_uap", *command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as study:
        until(lambda: kit.cells(tmp_path / "out"))
        children = psutil.Process(study.pid).children(recursive=True)
        study.kill()
        assert not re.search(b"leaked|Traceback", study.communicate(timeout=60)[1])
    assert len(children) >= 2
    until(lambda: not any(map(alive, children)), 30)
    kept = len(kit.cells(tmp_path / "out"))
    assert kit.run(tmp_path).done["cell"] == 12 - kept
    assert kit.cells(tmp_path / "out") == kit.cells(finished)


def alive(child):
    try:
        return child.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_job_that_kills_its_worker_fails_alone():
    pool = pools.Processes({"key": "recording"}, 1)
    try:
        assert pool.run(list, ("key",)) == ["recording"]
        assert "worker died" in str(pool.run(lambda recordings: os._exit(9), ("key",)))
        assert pool.run(list, ("key",)) == ["recording"]
    finally:
        pool.close()


def test_a_worker_keeps_its_recordings_until_it_needs_others():
    def seen(recordings):
        recordings[0].append("seen")
        return recordings[0]

    with closing(pools.Processes({"a": ["a"], "b": ["b"]}, 2)) as pool:
        found = [pool.run(seen, (digest,)) for digest in "aab"]
    assert found == [["a", "seen"], ["a", "seen", "seen"], ["b", "seen"]]


def test_dask_gives_the_local_results_though_a_worker_is_killed(tmp_path, finished):
    distributed = pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    # The workers' own thread counts, which differ from the local run's, must not reach the results.
    options = {
        "cwd": elsewhere,
        "env": os.environ | {"OMP_NUM_THREADS": "2", "DASK_TEMPORARY_DIRECTORY": "."},
    }
    with ExitStack() as stack:
        stack.enter_context(process("dask", "scheduler", *local, "--port", address.split(":")[2], **options))
        worker = ("dask", "worker", address, *local, "--no-nanny", "--nthreads", 2, "--memory-limit", 0)
        workers = {
            own.pid: own for own in (stack.enter_context(process(*worker, **options)) for _ in range(2))
        }
        client = stack.enter_context(distributed.Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, 120)
        pids = client.run(os.getpid)

        def kill_one_with_data(tally):
            if tally.done["victim"] and len(workers) == 2:
                holder = max((held := client.has_what()), key=lambda name: len(held[name]))
                workers.pop(pids[holder]).kill()

        tally = kit.run(tmp_path, workers=None, scheduler=address, watch=kill_one_with_data)
        kit.own_work(tmp_path)
        own = '[table.own]\nfold = 1\nsubject = 1\nmethod = "mine:push"\nfigures = []'
        assert kit.cells(tmp_path / "out") == kit.cells(finished)
        assert kit.run(tmp_path, own, workers=None, scheduler=address).done == {"template": 1, "cell": 1}
    assert (len(workers), tally.failed) == (1, {})
