"""The server that forks workers imports this. What it loads, each worker gets at no cost in time or memory."""

# ruff: noqa: E402

import gc
import os
from contextlib import suppress

gc.disable()  # Imports leave next to no garbage, and looking for it takes a seventh of their time.

import streaming.engines.without_pandas  # isort: skip
import streaming.engines.python  # noqa: F401
from interests.errors import UserError
from interests.model.versions import ModelFolder
from streaming.engines.launch import MODEL_VARIABLE

with suppress(UserError):  # The driver reports it.
    ModelFolder(os.environ[MODEL_VARIABLE]).load().score(["Loads the segmenter's dictionary."])
gc.freeze()
gc.enable()
