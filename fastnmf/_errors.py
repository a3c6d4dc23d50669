"""Exceptions and warnings that refer to one parameter, so that each interface can name it in its own way."""

from typing import Any


class ParameterMessage(Exception):
    """An exception or warning whose message refers to one parameter.

    `template` contains "{parameter}" wherever it refers to the parameter. `str` substitutes
    `parameter_name`, or `parameter_name=suggested_value` if a value is suggested. The command line passes its
    own option to `format_message`.
    """

    def __init__(self, template: str, parameter_name: str = "", suggested_value: Any = None) -> None:
        super().__init__(template, parameter_name, suggested_value)
        self.template = template
        self.parameter_name = parameter_name
        self.suggested_value = suggested_value

    def format_message(self, parameter_text: str) -> str:
        """Return the message with `parameter_text` in place of the parameter and its suggested value."""
        return self.template.replace("{parameter}", parameter_text)

    def __str__(self) -> str:
        value_text = "" if self.suggested_value is None else f"={self.suggested_value!r}"
        return self.format_message(self.parameter_name + value_text)


class InvalidParameterError(ParameterMessage, ValueError, TypeError):
    """A parameter is outside its domain. Like scikit-learn's error, it is a ValueError and a TypeError."""


class IncompatibleInputError(ParameterMessage, ValueError):
    """The input is invalid for the current value of a parameter, and valid for another value."""


class InsufficientMemoryError(ParameterMessage, MemoryError):
    """The computation needs more memory than the process may use, and a parameter can reduce it."""
