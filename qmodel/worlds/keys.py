"""A folder of CURVE certificates, for a Blender on another machine. The add-on bundles this."""

from pathlib import Path
from typing import NamedTuple

from qmodel.errors import QModelError

_CURE = "Make keys in the add-on's preferences, and name their folder."


class Keys(NamedTuple):
    """What one end holds."""

    public: bytes
    secret: bytes
    peers: tuple[bytes, ...]
    """The public keys of those whom it will talk to."""


def make_keys(folder: Path | str) -> None:
    """Write a pair of keys for Blender and a pair for qmodel. Only their owner can read them."""
    import zmq.auth  # It brings in asyncio, which a run on loopback need not wait for.

    folder = Path(folder)
    secrets = [folder / f"{end}.key_secret" for end in ("blender", "qmodel")]
    if any(path.exists() or path.with_suffix(".key").exists() for path in secrets):
        raise QModelError(f"{folder} holds keys already. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in secrets:
            path.touch(0o600)
            zmq.auth.create_certificates(folder, path.stem)
    except OSError as error:
        raise QModelError(f"Cannot write keys in {folder}: {error.strerror}.") from None


def load_keys(folder: Path) -> Keys:
    """qmodel's own keys, and Blender's public one."""
    return _load(folder / "qmodel.key_secret", [folder / "blender.key"])


def load_server_keys(folder: Path) -> Keys:
    """Blender's own keys, and every other public key in the folder: the known clients."""
    clients = [path for path in folder.glob("*.key") if path.stem != "blender"]
    keys = _load(folder / "blender.key_secret", clients)
    if not clients:
        raise QModelError(f"{folder} holds no client's .key file. Put qmodel.key there.")
    return keys


def _load(own: Path, peers: list[Path]) -> Keys:
    public, secret = _certificate(own)
    if secret is None:
        raise QModelError(f"{own} holds no secret key. {_CURE}")
    return Keys(public, secret, tuple(_certificate(path)[0] for path in peers))


def _certificate(path: Path) -> tuple[bytes, bytes | None]:
    import zmq.auth

    try:
        return zmq.auth.load_certificate(path)
    except (OSError, ValueError):
        raise QModelError(f"There is no key at {path}. {_CURE}") from None
