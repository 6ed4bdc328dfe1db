"""Python values and numpy arrays to and from the wire, without pickle."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.errors import ConfigError
from fleetfeed.proto.value_pb2 import Array, Value, Values
from fleetfeed.server.wire.limits import MAX_VALUE_BYTES

_DTYPES = {
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
}
_MAX_DEPTH = 30  # Protobuf parsers refuse messages nested 100 deep, and a level takes two.


def require_within_limit(what: str, size: int) -> None:
    if size > MAX_VALUE_BYTES:
        raise ConfigError(
            f"{what} takes {size} bytes, over the limit of {MAX_VALUE_BYTES >> 20} MiB"
        )


def _numeric_array(value: object) -> NDArray[Any]:
    """The value as an array that can be sent."""
    if isinstance(value, np.ma.MaskedArray):
        raise ConfigError("a masked array would lose its mask; send its filled() values")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ConfigError(f"the value is not a rectangular array: {error}") from None
    from_list = array.dtype.kind == "f" and array.size and isinstance(value, (list, tuple))
    if from_list and all(isinstance(item, Integral) for item in np.asarray(value, object).flat):
        raise ConfigError("these integers would be rounded to floats; pass a uint64 array")
    if array.dtype.name not in _DTYPES:
        raise ConfigError(
            f"only bools, and integers and floats of up to 64 bits, can be sent; got {array.dtype}"
        )
    require_within_limit("the array", array.nbytes)
    return array


def encode_array(value: object) -> Array:
    array = _numeric_array(value)
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return Array(dtype=array.dtype.name, shape=array.shape, data=data)


def decode_array(message: Array) -> NDArray[Any]:
    data = message.data
    if message.dtype not in _DTYPES:
        raise ValueError(f"an array has the unknown dtype {message.dtype!r}")
    if math.prod(message.shape) * np.dtype(message.dtype).itemsize != len(data):
        raise ValueError("an array's shape contradicts its size")
    return np.frombuffer(data, message.dtype).reshape(tuple(message.shape)).copy()


def encode(value: object, depth: int = 0) -> Value:
    if depth > _MAX_DEPTH:
        raise ConfigError(f"a value may be nested at most {_MAX_DEPTH} deep")
    match value:
        case None:
            return Value()
        case str():
            return Value(text=value.encode(errors="surrogatepass"))
        case bytes():
            return Value(blob=value)
        case np.ndarray():
            return Value(array=encode_array(value))
        case np.generic():
            return Value(scalar=encode_array(value))
        case bool():
            return Value(flag=value)
        case int():
            return Value(integer=value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
        case float():
            return Value(real=value)
        case list():
            return Value(list=Values(items=[encode(item, depth + 1) for item in value]))
        case tuple():
            return Value(tuple=Values(items=[encode(item, depth + 1) for item in value]))
        case dict():
            items = [encode(item, depth + 1) for pair in value.items() for item in pair]
            return Value(dict=Values(items=items))
    raise ConfigError(
        f"a {type(value).__name__} cannot be sent; use None, numbers, strings, bytes, numpy "
        "arrays, or lists, tuples and dicts of them"
    )


def decode(message: Value) -> Any:
    match kind := message.WhichOneof("kind"):
        case None:
            return None
        case "text":
            return message.text.decode(errors="surrogatepass")
        case "array":
            return decode_array(message.array)
        case "scalar":
            return decode_array(message.scalar)[()]
        case "integer":
            return int.from_bytes(message.integer, "little", signed=True)
        case "list":
            return [decode(item) for item in message.list.items]
        case "tuple":
            return tuple(decode(item) for item in message.tuple.items)
        case "dict":
            items = [decode(item) for item in message.dict.items]
            return dict(zip(items[::2], items[1::2], strict=True))
    return getattr(message, kind)
