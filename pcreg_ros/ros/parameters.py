"""ROS parameters, derived from the settings."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from pcreg_ros.options import Option, check_names
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.settings import ALL_OPTIONS, RCLPY_PARAMETERS


def declare(node: Node) -> dict[str, Any]:
    """Declare every setting on a node that has declared its overrides, and return the values given."""
    given = values_of(node.get_parameters_by_prefix("").values())
    known(node.get_parameters_by_prefix(""))
    for name, option in ALL_OPTIONS.items():
        value = option.check(name, given.get(name, option.default))
        if node.has_parameter(name):
            node.undeclare_parameter(name)
        declared = list(value) if isinstance(value, tuple) else value
        node.declare_parameter(name, declared, _descriptor(option), ignore_override=True)
    return given


def known(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are settings. The rest are only warned of: a file's /** section also serves other nodes."""
    for name in values:
        try:
            check_names([] if name.startswith(RCLPY_PARAMETERS) else [name], ALL_OPTIONS)
        except ValueError as error:
            log.warning(Notice(StreamCode.UNKNOWN_PARAMETER, f"ignored {error}", name))
    return {name: value for name, value in values.items() if name in ALL_OPTIONS}


def values_of(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """Those that are settings. One that is unset has its default."""
    return {
        p.name: ALL_OPTIONS[p.name].default if p.value is None else p.value
        for p in parameters
        if p.name in ALL_OPTIONS
    }


def _descriptor(option: Option) -> ParameterDescriptor:
    # Types are checked by the settings, which take 1 for 1.0 where rclpy would not.
    descriptor = ParameterDescriptor(
        description=option.description, additional_constraints=", ".join(option.choices), dynamic_typing=True
    )
    if type(option.default) is int:
        descriptor.integer_range = [
            IntegerRange(from_value=int(option.low), to_value=int(option.high), step=1)
        ]
    elif type(option.default) is float and option.high < math.inf:
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=float(option.low), to_value=float(option.high))
        ]
    return descriptor
