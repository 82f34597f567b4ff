"""Where the kernel finds its buffers in XLA's structs, and whether the installed XLA agrees."""

import ctypes
import functools
import re
from pathlib import Path
from typing import Any

import jax

# Each field's offset and size in bytes. The structs are those of xla/ffi/api/c_api.h.
FIELDS = {
    "CallFrame.extension_start": (8, 8),
    "CallFrame.args.args": (72, 8),
    "CallFrame.rets.rets": (112, 8),
    "Buffer.data": (24, 8),
    "Metadata_Extension.extension_base.type": (8, 4),
    "Metadata_Extension.metadata": (24, 8),
    "Metadata.api_version.major_version": (24, 4),
    "Metadata.api_version.minor_version": (28, 4),
    "Metadata.traits": (32, 4),
}
IS_METADATA = 1


@functools.cache
def minor_version() -> int | None:
    """Of XLA's custom calls, or None unless its header declares all that the kernel assumes."""
    try:
        text = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
        header = " ".join(re.sub(r"//.*|/\*[\s\S]*?\*/", "", text).split())
        [major, minor] = re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)
        found = {path: _locate(header, path) for path in FIELDS}
    except (OSError, ValueError, AttributeError):
        return None
    agrees = found == FIELDS and f"XLA_FFI_Extension_Metadata = {IS_METADATA}," in header
    return int(minor) if agrees and major == "0" else None


def _locate(header: str, path: str) -> tuple[int, int]:
    struct, *names = path.split(".")
    kind, offset = _c_type(header, f"XLA_FFI_{struct}"), 0
    for name in names:
        offset += getattr(kind, name).offset
        kind = dict(kind._fields_)[name]
    return offset, ctypes.sizeof(kind)


def _c_type(header: str, name: str) -> Any:
    """The type that the header declares. Any but the plainest declaration is an error."""
    if name.endswith("*"):
        return ctypes.c_void_p
    if re.search(rf"typedef enum \{{[^}}]*\}} {name};", header):
        return ctypes.c_int
    if alias := re.search(rf"typedef (\w+) {name};", header):
        return _c_type(header, alias[1])
    if struct := re.search(rf"struct {name} \{{([^}}]*); \}}", header):
        fields = []
        for declaration in struct[1].split(";"):
            [(kind, field)] = re.findall(r"^ (?:const |struct )?(\w+\**) (\w+)$", declaration)
            fields.append((field, _c_type(header, kind)))
        return type(name, (ctypes.Structure,), {"_fields_": fields})
    return ctypes.c_size_t if name == "size_t" else getattr(ctypes, f"c_{name.removesuffix('_t')}")
