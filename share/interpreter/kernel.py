"""IPython's kernel, with the results that E2B adds. It imports no library that the code has not."""

import contextlib
import functools
import importlib
import importlib.util
import json
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any, Optional

import zmq

from . import charts
from .calls import Json


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_json(value: object, otherwise: Optional[Callable[[object], str]] = None) -> Any:
    def simplify(item: Any) -> Any:
        if hasattr(item, "isoformat"):
            return item.isoformat()
        if type(item).__module__ == "numpy":
            return str(item) if item.dtype.kind == "M" and not item.shape else item.tolist()
        if otherwise:
            return otherwise(item)
        raise TypeError

    return json.loads(json.dumps(value, default=simplify), parse_constant=lambda _: None)


def added_formats(value: Any) -> Json:
    if is_instance(value, "matplotlib.figure", "Figure"):
        chart = charts.chart_of(value)
        return {"e2b/chart": as_json(chart)} if chart else {}
    if is_instance(value, "pandas", "DataFrame"):
        columns = value.astype(object).where(value.notna(), None).items()
        return {"e2b/data": as_json({str(name): column.tolist() for name, column in columns}, str)}
    return {"application/json": as_json(value)} if isinstance(value, (list, dict)) else {}


def add_formats(formatter: Any) -> None:
    usual = formatter.format

    def format(value: object, *arguments: Any, **options: Any) -> tuple[Json, Json]:
        bundle, metadata = usual(value, *arguments, **options)
        # What has no such form is still shown in the usual ones.
        with contextlib.suppress(Exception):
            bundle = bundle and {**added_formats(value), **bundle}
        return bundle, metadata

    formatter.format = format


def show_saved_images(module: Any) -> None:
    usual = module.Image.save

    @functools.wraps(usual)
    def save(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        usual(image, fp, *arguments, **options)
        if isinstance(fp, str):
            importlib.import_module("IPython.display").display(image)

    module.Image.save = save


class AfterImport:
    """Amends modules once the code has imported them."""

    def __init__(self, amendments: dict[str, Callable[[Any], None]]) -> None:
        self._amendments = amendments

    def find_spec(self, name: str, *place: Any) -> Optional[ModuleSpec]:
        if name not in self._amendments:
            return None
        finders: list[Any] = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec: Optional[ModuleSpec] = next(filter(None, (finder.find_spec(name, *place) for finder in finders)), None)
        if spec:
            loader: Any = spec.loader
            usual = loader.exec_module

            def exec_module(module: Any) -> None:
                usual(module)
                if module.__name__ == name:
                    self._amendments[name](module)

            loader.exec_module = exec_module
        return spec


def wait_for_slow_reader(app: Any) -> None:
    """Results that find no room in the socket are otherwise dropped."""
    usual_init = app.init_iopub

    def init_iopub(context: Any) -> None:
        before = context.sockopts
        context.sockopts = {**before, zmq.SNDHWM: 4, zmq.XPUB_NODROP: 1}
        usual_init(context)
        context.sockopts = before

    app.init_iopub = init_iopub


def pace_results(app: Any) -> None:
    """The thread that sends them has a queue without a limit."""

    def await_sending(message: Json) -> Json:
        # An interrupt could leave the lock inside an Event held, and that thread stuck.
        unsent = threading.Lock()
        unsent.acquire()
        app.iopub_thread.schedule(unsent.release)
        unsent.acquire()
        return message

    app.shell.display_pub.register_hook(await_sending)


def main() -> None:
    streams: list[Any] = [sys.stdout, sys.stderr]
    for stream in streams:
        stream.reconfigure(encoding="utf-8", errors="replace")
    finder: Any = AfterImport({"PIL.Image": show_saved_images, "matplotlib.axes": charts.record_box_plots})
    sys.meta_path.insert(0, finder)
    # No client can use the debugger, which would take much of the start.
    modules: dict[str, Any] = sys.modules
    modules["debugpy"] = None
    app = importlib.import_module("ipykernel.kernelapp").IPKernelApp.instance(capture_fd_output=False)
    wait_for_slow_reader(app)
    app.initialize([*sys.argv[1:], "--HistoryManager.hist_file=:memory:", "--InteractiveShell.display_page=True"])
    del modules["debugpy"]
    # In the pipes, what Python prints keeps its order with what its children print, and none comes after the end.
    sys.stdout, sys.stderr = streams
    pace_results(app)
    # IPython 9 would keep all that is printed.
    app.shell._tee = lambda channel: contextlib.nullcontext()
    add_formats(app.shell.display_formatter)
    app.start()
