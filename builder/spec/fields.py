"""The base class and the value types that every part of a config shares."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    # Deferred, so that the validators are built once, together: it halves the start-up time.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _as_pair(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) != 2:
        raise ValueError("should be one number, or [height, width]")
    return value if isinstance(value, list | tuple) else (value, value)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def typed(default: str) -> BeforeValidator:
    """For a union chosen by `type`: reads `sgd` as `{type: sgd}`, and fills in a missing type."""

    def normalise(value: Any) -> Any:
        if isinstance(value, str):
            value = {"type": value}
        return {**value, "type": lowered(value.get("type", default))} if isinstance(value, dict) else value

    return BeforeValidator(normalise)


AnyCase = BeforeValidator(lowered)
OneOrMany = BeforeValidator(_as_list)
Count = Annotated[int, Field(ge=1, le=10**9)]
Whole = Annotated[int, Field(ge=0, le=10**9)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Pair = Annotated[tuple[Count, Count], BeforeValidator(_as_pair)]
