"""Builds an ONNX graph, one operator after another."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from vfl.version import VERSION

# The first with regular expressions.
OPSET, IR_VERSION = 20, 9
_TYPES = {"double": TensorProto.DOUBLE, "string": TensorProto.STRING}
_ROWS = "rows"

# The name of a tensor. Unless something else is said, it has a double for each row.
Value: TypeAlias = str
# Anything but a value becomes a constant: a float a double, and an int an int64.
Operand: TypeAlias = Value | float | list[int] | NDArray[Any]


class Port(NamedTuple):
    """An input or an output."""

    name: str
    type: str
    # In a few words, and in full.
    brief: str
    description: str
    # What else a program needs to know of it.
    details: Mapping[str, Any] = {}
    # If it has several numbers for a row.
    width: int | None = None

    @property
    def shape(self) -> list[str | int]:
        return [_ROWS] if self.width is None else [_ROWS, self.width]

    def as_json(self) -> dict[str, Any]:
        own = {"name": self.name, "type": self.type, "shape": self.shape}
        return own | dict(self.details) | {"description": self.description}


def _declared(port: Port) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(port.name, _TYPES[port.type], port.shape, port.description)


class Graph:
    def __init__(self, name: str, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._name, self._inputs, self._outputs = name, inputs, outputs
        self._names = _free_names(name, {port.name for port in (*inputs, *outputs)})
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[bytes, TensorProto] = {}
        rows = self.op("Shape", inputs[0].name, end=1)
        self.zeros = self.op("ConstantOfShape", rows, value=numpy_helper.from_array(np.zeros(1)))

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        tensor = numpy_helper.from_array(np.asarray(operand))
        if self._constants.setdefault(content := tensor.SerializeToString(), tensor) is tensor:
            tensor.name = next(self._names)
        return self._constants[content].name

    def results(self, kind: str, results: int, *operands: Operand, **keys: Any) -> list[Value]:
        """Of an operator that has several."""
        inputs, outputs = [*map(self._value, operands)], [next(self._names) for _ in range(results)]
        # onnxruntime 1.20 names the nodes that it fuses after these, and wants no two alike.
        self._nodes.append(helper.make_node(kind, inputs, outputs, **{"name": outputs[0]} | keys))
        return outputs

    def op(self, kind: str, *operands: Operand, **keys: Any) -> Value:
        return self.results(kind, 1, *operands, **keys)[0]

    def as_doubles(self, value: Value) -> Value:
        return self.op("Cast", value, to=TensorProto.DOUBLE)

    def as_positions(self, value: Value) -> Value:
        return self.op("Cast", value, to=TensorProto.INT64)

    def or_else(self, value: Value, default: Operand) -> Value:
        """With the default in place of NaN."""
        return self.op("Where", self.op("IsNaN", value), default, value)

    def stack(self, values: Sequence[Value], axis: int = 0) -> Value:
        return self.op("Concat", *(self.op("Unsqueeze", v, [axis]) for v in values), axis=axis)

    def unstack(self, table: Value, width: int) -> list[Value]:
        """The columns of a table."""
        return [self.op("Gather", table, at, axis=1) for at in range(width)]

    def refuse(self, is_wrong: Value, problem: str) -> Value:
        """Zeros, unless a row is wrong.

        ONNX cannot raise an error. But an index out of range is one, and names its node.
        """
        return self.op("Gather", np.zeros(1), self.as_positions(is_wrong), name=problem)

    def add_up(
        self, start: Value, tables: Sequence[NDArray[Any]], term: Callable[[list[Value]], Value]
    ) -> Value:
        """Adds a term for each place along the tables' first axis, in order and one at a time."""
        outer, self._nodes = self._nodes, []
        before, *slices = (next(self._names) for _ in range(1 + len(tables)))
        after = self.op("Add", before, term(slices))
        taken, given = (
            helper.make_tensor_value_info(name, TensorProto.DOUBLE, [_ROWS])
            for name in (before, after)
        )
        of_tables = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(table.dtype), table.shape[1:]
            )
            for name, table in zip(slices, tables, strict=True)
        ]
        body = helper.make_graph(self._nodes, after, [taken, *of_tables], [given])
        self._nodes = outer
        return self.op("Scan", start, *tables, body=body, num_scan_inputs=len(tables))

    def as_model(
        self, values: Sequence[Value], description: str, metadata: dict[str, str]
    ) -> onnx.ModelProto:
        """`values` are those of the outputs."""
        for port, value in zip(self._outputs, values, strict=True):
            self._nodes.append(helper.make_node("Identity", [value], [port.name]))
        inputs, outputs = ([*map(_declared, ports)] for ports in (self._inputs, self._outputs))
        constants = list(self._constants.values())
        model = helper.make_model(
            helper.make_graph(self._nodes, self._name, inputs, outputs, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="vfl",
            producer_version=VERSION,
            doc_string=description,
        )
        helper.set_model_props(model, metadata)
        return model


def _free_names(prefix: str, taken: Collection[str]) -> Iterator[str]:
    return (name for number in count() if (name := f"{prefix}/{number}") not in taken)
