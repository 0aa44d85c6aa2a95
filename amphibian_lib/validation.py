"""Checks on names and settings, whether they come from Python, the command or papermill."""

import difflib
import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from amphibian_lib.errors import InputError

Fraction = Annotated[float, Field(ge=0, le=1)]


def require_known(kind: str, names: Iterable[object], known: Collection[str]) -> None:
    """Refuse a name that is not in `known`, and suggest the nearest one that is."""
    for name in names:
        if not isinstance(name, str) or name not in known:
            typed = str(name).lower()
            swapped = [other for other in known if sorted(other) == sorted(typed)]
            nearest = difflib.get_close_matches(typed, swapped or known, n=1, cutoff=0)
            choices = ", ".join(sorted(known))
            hint = f" Did you mean {nearest[0]!r}? Choose from: {choices}." if known else ""
            raise InputError(f"Unknown {kind} {name!r}.{hint}")


class Validated(BaseModel):
    """Typed, immutable values. Text such as "false", "1e-3" or "none" is read as it is meant."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, values: dict[str, Any], kind: str = "setting") -> Self:
        """Validate `values`, raising an `InputError` that names each wrong one."""
        require_known(kind, values, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            faults = [
                f"Invalid {kind} {fault['loc'][0]}={fault['input']!r}: {fault['msg']}."
                if fault["loc"]
                else f"Invalid {kind}s: {fault['ctx']['error']}."
                for fault in error.errors()
            ]
            raise InputError(" ".join(faults)) from None

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation is not bool:
            raise ValueError("this is not a true-or-false value")
        if isinstance(value, int | float) and Path in (annotation, *get_args(annotation)):
            return str(value)  # papermill reads a folder named 2027 as a number
        if isinstance(value, str) and annotation not in (str, Any):
            if value.lower() in ("none", "null"):
                return None
            holds_many = any(get_origin(kind) in (list, dict) for kind in get_args(annotation))
            if holds_many and value.startswith(("[", "{")):
                return json.loads(value)
        return value
