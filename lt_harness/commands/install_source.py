"""Says from where a workflow can install this very lt-harness, with no setting of the repository."""

import base64
import functools
import hashlib
import io
import json
import zipfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from lt_harness.version import __version__

_PACKAGE = Path(__file__).resolve().parents[1]
_WHEEL = f".github/lt_harness-{__version__}-py3-none-any.whl"


class InstallSource(NamedTuple):
    requirement: str  # for pip, in the top folder of the repository
    wheel: bytes = b""  # to be kept at that path


@functools.cache
def install_source() -> InstallSource:
    """A copy that came from this machine, or needs a login, can only reach a runner within the repository."""
    distribution = metadata.distribution("lt-harness")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if url.scheme != "https" or "@" in url.netloc or url.query:
        return InstallSource(_WHEEL, _wheel(distribution))
    requirement = origin["url"]
    if control := origin.get("vcs_info"):
        requirement = f"{control['vcs']}+{requirement}@{control['commit_id']}"
    return InstallSource(requirement + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""))


def _wheel(distribution: metadata.Distribution) -> bytes:
    """Packs the installed files again, since an installed package has no means to build itself."""
    own = sorted(file for file in _PACKAGE.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    files = {file.relative_to(_PACKAGE.parent).as_posix(): file.read_bytes() for file in own}
    info = f"lt_harness-{__version__}.dist-info"
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{info}/{name}"] = (distribution.read_text(name) or "").encode()
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
