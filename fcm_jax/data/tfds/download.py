"""Downloads a large file, and goes on from where an interrupted attempt stopped."""

from http import HTTPStatus
from pathlib import Path

import requests
from tqdm import tqdm

from fcm_jax import cache

_TIMEOUT = 60  # seconds without a byte
_CHUNK = 1 << 20
_PLAIN = {"Accept-Encoding": "identity"}  # so that a range counts the file's own bytes


def download(url: str, path: Path) -> None:
    """Raises OSError if cut short. A part is continued only while the server has the same file."""
    head = requests.head(url, headers=_PLAIN, timeout=_TIMEOUT, allow_redirects=True)
    head.raise_for_status()
    size = int(head.headers.get("Content-Length", 0))
    version = [url, size, *map(head.headers.get, ("ETag", "Last-Modified"))]
    part = path.with_name(f"{path.name}.{cache.digest(version)}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale in set(path.parent.glob(f"{path.name}.*.part")) - {part}:
        stale.unlink()

    have = part.stat().st_size if part.exists() else 0
    if not 0 < have == size:
        headers = _PLAIN | ({"Range": f"bytes={have}-"} if 0 < have < size else {})
        with requests.get(url, headers=headers, timeout=_TIMEOUT, stream=True) as response:
            response.raise_for_status()
            have *= response.status_code == HTTPStatus.PARTIAL_CONTENT
            bar = tqdm(
                None, "Downloading", size, initial=have, unit="B", unit_scale=True, disable=None
            )
            with bar, part.open("ab" if have else "wb") as file:
                for chunk in response.iter_content(_CHUNK):
                    bar.update(file.write(chunk))
    if size and part.stat().st_size != size:
        raise ConnectionError(f"{part.stat().st_size:,} of {size:,} bytes arrived")
    part.replace(path)
