"""Runs the real wandb with nothing sent anywhere, and reads back what it would have sent."""

import json

from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.internal.datastore import DataStore


def environment(folder):
    folders = {
        f"WANDB_{name}": str(folder) for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR")
    }
    return {**folders, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


class OfflineRun:
    """The one run under `folder`."""

    def __init__(self, folder):
        (log,) = folder.glob("wandb/offline-run-*/*.wandb")
        self.files = log.parent / "files"
        store = DataStore()
        store.open_for_scan(str(log))
        self._records = [Record.FromString(data) for data in iter(store.scan_data, None)]
        store.close()
        self.rows = [_nested(history.item) for history in self.records("history")]

    def records(self, kind):
        return [getattr(record, kind) for record in self._records if record.HasField(kind)]

    def config(self):
        return _nested(item for config in self.records("config") for item in config.update)

    def media(self, row, key):
        """The bytes of the row's first image or video."""
        value = row[key]
        name = value["filenames"][0] if "filenames" in value else value["videos"][0]["path"]
        return (self.files / name).read_bytes()


def _nested(items):
    result = {}
    for item in items:
        *parents, name = item.nested_key or [item.key]
        target = result
        for parent in parents:
            target = target.setdefault(parent, {})
        target[name] = json.loads(item.value_json)
    return result
