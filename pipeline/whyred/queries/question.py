"""A typed function as a question, whose parameters arrive as text."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Concatenate, Generic, Literal, TypeVar, get_args, get_origin

from msgspec import Struct

from whyred.events.errors import BadQuestionError
from whyred.events.limits import shorten

_MOST_DIGITS = 15  # JSON numbers of that length are exact everywhere
Source = TypeVar("Source")


class Question(Generic[Source]):
    """A function that takes the data to answer from, then its parameters, and returns a Struct.

    Its docstring is the route's summary. A parameter is a `str`, a `Literal` of strings, or an
    `int` annotated with `Meta(ge=...)`. One without a default is required.
    """

    def __init__(self, function: Callable[Concatenate[Source, ...], Struct]) -> None:
        signature = inspect.signature(function)
        self.function = function
        self.parameters = list(signature.parameters.values())[1:]
        self.answer_type: type[Struct] = signature.return_annotation

    @property
    def names_a_subject(self) -> bool:
        """Whether a required parameter names something, such as a run, that may not exist."""
        return any(parameter.default is parameter.empty for parameter in self.parameters)

    def ask(self, source: Source, texts: Mapping[str, str]) -> Struct:
        """Unknown parameters are ignored, and an empty value is the same as none."""
        values = {each.name: _read(each, texts.get(each.name, "")) for each in self.parameters}
        return self.function(source, **values)


def _read(parameter: inspect.Parameter, text: str) -> object:
    name, hint = parameter.name, parameter.annotation
    if not text:
        if parameter.default is parameter.empty:
            raise BadQuestionError(f"the parameter `{name}` is required")
        return parameter.default
    kind, *metas = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if kind is int:
        least = metas[0].ge
        if not (text.isdecimal() and len(text) <= _MOST_DIGITS and int(text) >= least):
            raise BadQuestionError(f"`{name}` is {quoted(text)}, not a whole number from {least}")
        return int(text)
    if get_origin(kind) is Literal and text not in (choices := get_args(kind)):
        raise BadQuestionError(f"`{name}` is {quoted(text)}, not one of {', '.join(choices)}")
    return text


def quoted(text: str) -> str:
    """Quote a user's text, shortened to fit an error message."""
    return repr(shorten(text, 200))
