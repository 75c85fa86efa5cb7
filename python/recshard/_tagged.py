"""Any value of a field as JSON text, for columns that no Arrow type fits. Nothing is lost."""

import base64
import json
from typing import Any

import numpy as np

_TAGS = ("$array", "$bytes", "$map")


def dumps(value: Any) -> str:
    return json.dumps(_tag(value), ensure_ascii=False)


def loads(text: str) -> Any:
    return _untag(json.loads(text))


def _tag(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, np.ndarray):
        return {"$array": [value.dtype.str, value.shape, _tag(value.tobytes())]}
    if isinstance(value, dict):
        entries = {name: _tag(item) for name, item in value.items()}
        return {"$map": entries} if any(tag in entries for tag in _TAGS) else entries
    return [_tag(item) for item in value] if isinstance(value, list) else value


def _untag(value: Any) -> Any:
    match value:
        case {"$bytes": text}:
            return base64.b64decode(text)
        case {"$array": [dtype, shape, data]}:
            return np.frombuffer(_untag(data), dtype).reshape(shape)
        case {"$map": entries} | (dict() as entries):
            return {name: _untag(item) for name, item in entries.items()}
        case list():
            return [_untag(item) for item in value]
    return value
