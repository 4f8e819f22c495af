"""The raw results: a JSON file for each part."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from grid import COLLECTIVES, Case, Record
from peers import Failure
from testnet import LAYOUTS
from versus import processor, usable_cores


def order(record: Record) -> tuple[int, int, int, int, str]:
    case = Case.of(record)
    layout, collective = LAYOUTS.index(case.layout), COLLECTIVES.index(case.collective)
    return layout, collective, case.size, case.hosts, record.get("before", "")


@dataclass(frozen=True)
class Store:
    folder: Path

    def save(self, part: str, records: list[Record]) -> None:
        facts = [time.strftime("%Y-%m-%d %H:%M"), f"{usable_cores()} cores of {processor()}"]
        facts += [f"{name}={value}" for name, value in os.environ.items() if name.startswith("TUTTI_")]
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{part}.draft"
        draft.write_text(json.dumps({"conditions": ", ".join(facts), "records": sorted(records, key=order)}))
        draft.replace(draft.with_suffix(".json"))

    def load(self, part: str) -> tuple[str, list[Record]]:
        """When and where it was measured, and the records: none if it never was."""
        path = self.folder / f"{part}.json"
        try:
            content = json.loads(path.read_text())
            return content["conditions"], content["records"]
        except FileNotFoundError:
            return "", []
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Failure(f"cannot read {path}: {error!r}") from error
