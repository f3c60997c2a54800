"""Imports this package from a variable, and runs the module that the first argument names.

With no files of its own in the sandbox, the server works on any image, and survives `rm -rf`.
"""

import importlib
import importlib.util
import json
import os
import socket
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Optional

PACKAGE = "hutch_interpreter"
PORT = 49999


class Importer:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"{PACKAGE}.{name[:-3]}".removesuffix(".__init__"): text for name, text in sources.items()}

    def find_spec(self, name: str, *_: object) -> Optional[ModuleSpec]:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=name == PACKAGE) if name in self.sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def boot(role: str) -> None:
    own = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("HUTCH_INTERPRETER")}
    importer: Any = Importer(json.loads(own["HUTCH_INTERPRETER_SOURCES"]))
    sys.meta_path.insert(0, importer)
    if role == "kernel":
        importlib.import_module(f"{PACKAGE}.kernel").main()
    else:
        # Before the slow imports, so that the sandbox is ready at once. The first request waits in the backlog.
        listener = socket.create_server(("127.0.0.1", PORT), backlog=128)
        importlib.import_module(f"{PACKAGE}.server").main(listener, own)


if __name__ == "__main__":
    boot(sys.argv.pop(1))
