"""Counts the floating-point operations of the convolutions and matrix products in a traced graph.

A multiply-add is two FLOPs, and a convolution's padding counts like its pixels. TensorFlow's own
profiler is of no use here: it skips einsum and the gradients of depthwise and 3-D convolutions, and
counts ops that never run.

A job's count covers the forward and backward passes, the averaged weights' passes, CTAugment's
probe and Muon's products, in all rounds. It leaves out other ops, evaluation, `--compare`'s run,
the folds, cached features, the graph's guesses, a `--teacher`'s labels and the pool's survey. The
update is counted as one replica does it, so precision, placement, XLA and replicas change nothing.
A loop counts its `maximum_iterations`, and a condition its dearest branch. If a size depends on the
data, there is no count.
"""

import math
from collections.abc import Iterable, Sequence

import tensorflow as tf

PFLOP = 10**15

_CONVOLUTIONS = {"Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative"}
_INPUT_GRADIENTS = {
    "Conv2DBackpropInput",
    "Conv3DBackpropInputV2",
    "DepthwiseConv2dNativeBackpropInput",
}
_KERNEL_GRADIENTS = {
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
}
_PRODUCTS = {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"}
_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
_SHAPE_READERS = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}
_UNITS = ((PFLOP // 1000, PFLOP, "P"), (10**9, 10**9, "G"), (0, 10**6, "M"))


class UncountableError(Exception):
    """The amount of work depends on values that are known only when the graph runs."""


def count(results: Iterable[tf.Tensor], given: Iterable[tf.Tensor] = ()) -> int:
    """The FLOPs that computing `results` takes, if the `given` tensors are at hand."""
    return _walk(results, given)[0]


def described(flops: int) -> str:
    """Such as `0.16 PFLOP`. That is the unit of --train_pflop, so only tiny counts get another."""
    unit, prefix = next((unit, prefix) for least, unit, prefix in _UNITS if flops >= least)
    return f"{float(f'{flops / unit:.3g}'):,g} {prefix}FLOP"


def _walk(results: Iterable[tf.Tensor], given: Iterable[tf.Tensor] = ()) -> tuple[int, set[str]]:
    """Returns the FLOPs behind `results`, and the names of the tensors that they are made from."""
    wanted: dict[tf.Operation, set[int]] = {}
    flops: dict[tf.Operation, int] = {}
    reached, waiting = {each.name for each in given}, list(results)
    calls: set[tf.Operation] = set()
    while waiting or calls:
        if not waiting:
            # A function runs only in part, so it waits until more of its users are known.
            op = calls.pop()
            flops[op], needed = _call(op, op.get_attr("f").name, op.inputs, wanted[op])
            waiting += needed
        elif (tensor := waiting.pop()).name not in reached:
            reached.add(tensor.name)
            op = tensor.op
            if op.type in _CALLS:
                wanted.setdefault(op, set()).add(tensor.value_index)
                calls.add(op)
            elif op not in flops and not _is_constant(op):
                flops[op] = _own_flops(op)
                waiting += op.inputs
    return sum(flops.values()), reached


def _is_constant(op: tf.Operation) -> bool:
    return op.type in _SHAPE_READERS and all(each.shape.is_fully_defined() for each in op.inputs)


def _call(
    op: tf.Operation, name: str, arguments: Sequence[tf.Tensor], wanted: Iterable[int] | None = None
) -> tuple[int, list[tf.Tensor]]:
    """The FLOPs behind the `wanted` results of a function, and the arguments that they need."""
    graph = op.graph._get_function(name).graph  # there is no public way to a called function
    flops, reached = _walk(graph.outputs if wanted is None else (graph.outputs[n] for n in wanted))
    pairs = zip(arguments, graph.inputs, strict=True)
    return flops, [argument for argument, inner in pairs if inner.name in reached]


def _own_flops(op: tf.Operation) -> int:
    if op.type in _CONVOLUTIONS:
        return _convolution(op, kernel=op.inputs[1], maps=op.outputs[0])
    if op.type in _INPUT_GRADIENTS:
        return _convolution(op, kernel=op.inputs[1], maps=op.inputs[2])
    if op.type in _KERNEL_GRADIENTS:
        return _convolution(op, kernel=op.outputs[0], maps=op.inputs[2])
    if op.type in _PRODUCTS:
        is_transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        inner = _sizes(op, op.inputs[0])[-2 if is_transposed else -1]
        return 2 * inner * math.prod(_sizes(op, op.outputs[0]))
    if op.type == "Einsum" and len(op.inputs) == 2:
        return 2 * _contracted_size(op) * math.prod(_sizes(op, op.outputs[0]))
    if op.type in ("While", "StatelessWhile"):
        return _loop(op)
    if op.type in ("If", "StatelessIf"):
        return _dearest(op, [op.get_attr("then_branch").name, op.get_attr("else_branch").name])
    if op.type in ("Case", "StatelessCase"):
        return _dearest(op, [each.name for each in op.get_attr("branches")])
    return 0


def _convolution(op: tf.Operation, kernel: tf.Tensor, maps: tf.Tensor) -> int:
    """`maps` is the forward op's output or its gradient. A gradient costs as much as that op."""
    # A depthwise kernel's last two axes together make up the output's channels.
    window = _sizes(op, kernel)[: -2 if op.type.startswith("Depthwise") else -1]
    return 2 * math.prod(window) * math.prod(_sizes(op, maps))


def _contracted_size(op: tf.Operation) -> int:
    """The number of products that an einsum of two tensors sums into each of its results."""
    operands, result = op.get_attr("equation").decode().split("->")
    (first, second), sizes = operands.split(","), _sizes(op, op.inputs[0])
    axes = first.replace("...", "." * (len(sizes) - len(first) + 3))
    summed = set(second) - set(result) - {"."}
    return math.prod(
        size for axis, size in dict(zip(axes, sizes, strict=True)).items() if axis in summed
    )


def _loop(op: tf.Operation) -> int:
    flops, _ = _call(op, op.get_attr("body").name, op.inputs)
    turns = tf.get_static_value(op.inputs[1])  # its `maximum_iterations`, or -1
    if flops and (turns is None or turns < 0):
        raise UncountableError(f"the loop {op.name} has no fixed number of turns")
    return flops and flops * int(turns)


def _dearest(op: tf.Operation, branches: Sequence[str]) -> int:
    return max(_call(op, name, op.inputs[1:])[0] for name in branches)


def _sizes(op: tf.Operation, tensor: tf.Tensor) -> list[int]:
    if not tensor.shape.is_fully_defined():
        raise UncountableError(f"the size of {op.name} depends on the data")
    return tensor.shape.as_list()
