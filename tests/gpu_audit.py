"""Finds what would go wrong in a traced function on a GPU, on a machine that has none.

TensorFlow's Linux wheel lists its GPU kernels whether or not there is a card to run them.
"""

import collections
import functools

import tensorflow as tf
from tensorflow.python.framework import kernels

_XLA = "XLA_GPU_JIT"
_DEVICE = ("GPU", "DEFAULT")  # the second kind serves every device
_LABELS = ("", "JITCompiledKernel")  # a kernel with any other label has to be asked for by name
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_SELECTORS = ("Where", "Unique", "UniqueV2", "UniqueWithCounts", "ListDiff", "DynamicPartition")
_SHAPE_READERS = ("Shape", "ShapeN", "Size", "Rank")


@functools.cache
def registry():
    """The kernels of each op and kind of device."""
    # XLA registers its kernels at the first compilation.
    tf.function(tf.negative, jit_compile=True, autograph=False)(tf.zeros([]))
    found = collections.defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.label in _LABELS:
            found[kernel.op, kernel.device_type].append(kernel)
    return found


def faults(function, image_size):
    """Describes each kind of fault in a concrete function, and in the functions that it calls.

    A tensor with at least `image_size` elements is too large to cross to the host at every update.
    """
    is_compiled = function.function_def.attr["_XlaMustCompile"].b
    found = set(_graph_faults(function.graph, is_compiled, image_size))
    if is_compiled:
        found |= {"an int32 variable" for each in function.variables if each.dtype == tf.int32}
    return sorted(found)


def _graph_faults(graph, is_compiled, image_size):
    live, varying = _live(graph), set()
    for op in graph.get_operations():
        if op not in live:
            continue
        if op.type == "Placeholder":
            varying.add(op)
            continue
        if _varies(op, varying):
            varying.add(op)
        for inner, is_marked in _called(op):
            yield from _graph_faults(inner, is_compiled or is_marked, image_size)
        if is_compiled:
            fault = _compiled_fault(op, op in varying)
        else:
            # The graph optimiser replaces the other ops by their results.
            fault = _uncompiled_fault(op, image_size) if op in varying else None
        if fault:
            yield f"{op.type}({_types(op)}) {fault}"


def _compiled_fault(op, varies):
    if not _kernels(op, [_XLA]):
        return "has no XLA kernel"
    # BatchNorm's further results are cuDNN's scratch space, which XLA has no use for.
    results = op.outputs[:1] if op.type.startswith("FusedBatchNorm") else op.outputs
    if op.type in _SELECTORS or (varies and _has_shapes(op.inputs) and not _has_shapes(results)):
        return "has a shape that depends on the data"
    return None


def _uncompiled_fault(op, image_size):
    usable = _kernels(op, _DEVICE)
    if not usable:
        return "has no GPU kernel"
    if op.type in _CALLS:
        return None
    tensors = _arguments(op)
    is_pinned = tf.DeviceSpec.from_string(op.device).device_type == "CPU"
    # Most kernels for int32 only pretend: they keep their arguments in the host's memory.
    on_host = tensors if is_pinned else usable[0].host_memory_arg
    sizes = [tensor.shape.num_elements() or 0 for name in on_host for tensor in tensors[name]]
    return "works on images on the host" if max(sizes, default=0) >= image_size else None


def _kernels(op, devices):
    def fits(constraint):
        value, allowed = op.get_attr(constraint.name), constraint.allowed_values.list
        if not allowed.type:
            return value in [*allowed.s, *allowed.i, *allowed.b]
        return all(each.as_datatype_enum in allowed.type for each in tf.nest.flatten(value))

    listed = (kernel for device in devices for kernel in registry()[op.type, device])
    return [kernel for kernel in listed if all(map(fits, kernel.constraint))]


def _live(graph):
    """The ops that TensorFlow keeps: those that a result or a side effect needs."""
    waiting = [tensor.op for tensor in graph.outputs] + list(graph.control_outputs)
    live = set(waiting)
    while waiting:
        op = waiting.pop()
        needed = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - live
        live |= needed
        waiting += needed
    return live


def _varies(op, varying):
    """Whether the op's results are unknown until the function runs."""
    if op.type in _SHAPE_READERS:
        return False
    return op.op_def.is_stateful or any(tensor.op in varying for tensor in op.inputs)


def _called(op):
    """Yields each graph that the op runs, and whether the op has it compiled."""
    attributes = op.node_def.attr
    is_marked = "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b
    for attribute in op.op_def.attr:
        if attribute.type in ("func", "list(func)"):
            for function in tf.nest.flatten(op.get_attr(attribute.name)):
                yield op.graph._get_function(function.name).graph, is_marked


def _arguments(op):
    """The op's input and output tensors, by the names that a kernel knows them by."""
    named = {}
    for specs, tensors in ((op.op_def.input_arg, op.inputs), (op.op_def.output_arg, op.outputs)):
        left = iter(tensors)
        for spec in specs:
            count = op.get_attr(spec.number_attr) if spec.number_attr else 1
            count = len(op.get_attr(spec.type_list_attr)) if spec.type_list_attr else count
            named.setdefault(spec.name, []).extend(next(left) for _ in range(count))
    return named


def _has_shapes(tensors):
    return all(tensor.shape.is_fully_defined() for tensor in tensors)


def _types(op):
    return ", ".join(op.get_attr(each.name).name for each in op.op_def.attr if each.type == "type")
