"""model.json: saving a model, and opening one with care."""

from pathlib import Path
from typing import Any

import msgspec

from qmodel.errors import QModelError
from qmodel.files import write_atomically
from qmodel.model.migration import migrate
from qmodel.model.model import FORMAT, Model
from qmodel.model.validation import validate
from qmodel.perception.space import Region

MODEL_FILE = "model.json"


class _Header(msgspec.Struct):
    format: int


def to_json(value: object, indent: int = 1) -> str:
    """JSON of a model or of anything else, with NumPy's numbers as any others. -1 is no spaces."""
    encoded = msgspec.json.encode(value, enc_hook=lambda number: number.item())
    return msgspec.json.format(encoded, indent=indent).decode()


def save_model(model: Model, path: Path | str) -> None:
    write_atomically(Path(path), to_json(model) + "\n")


def load_model(path: Path | str) -> Model:
    """Open a model.json, or the one in an output folder."""
    path = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    try:
        text = path.read_text("utf-8-sig")
        if (found := msgspec.json.decode(text, type=_Header).format) > FORMAT:
            raise QModelError(
                f"{path} has format {found}, and this qmodel reads up to {FORMAT}. Upgrade qmodel."
            )
        model = msgspec.json.decode(text, type=Model, dec_hook=_region)
        validate(model)
        if found < FORMAT:
            migrate(model, text)
            validate(model)
    except OSError as error:
        raise QModelError(f"Cannot read the model {path}: {error.strerror}.") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise QModelError(
            f"{path} is damaged or is not a model ({error}). Make one with `qmodel learn`."
        ) from None
    return model


def _region(kind: type, data: Any) -> Region:
    try:
        return Region.from_json(data)
    except (AttributeError, KeyError, OverflowError) as error:
        raise ValueError("not a region") from error
