"""What all manifest models share: their two spellings (ours and the API's) and the value types."""

from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import (
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    GetCoreSchemaHandler,
    Tag,
)
from pydantic_core import CoreSchema, core_schema

from emr_reconciler.aliases import Json
from emr_reconciler.text import camel, fold
from emr_reconciler.times import parse_duration

_ACRONYMS = {"ad": "AD", "gb": "GB", "os": "OS"}


def _api_name(field: str) -> str:
    return "".join(_ACRONYMS.get(word) or word.capitalize() for word in field.split("_"))


class Model(BaseModel):
    """Read in camelCase, written in the API's PascalCase."""

    model_config = ConfigDict(
        alias_generator=AliasGenerator(
            validation_alias=lambda field: camel(_api_name(field)), serialization_alias=_api_name
        ),
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
    )

    def to_api(self, exclude: set[str] | None = None) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=exclude)


class AnyCase:
    """Marks a Literal that matches whatever its case, `-` or `_`."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        known = {fold(value): value for value in get_args(source)}
        return core_schema.no_info_before_validator_function(
            lambda value: known.get(fold(value), value) if isinstance(value, str) else value, handler(source)
        )


Short: TypeAlias = Annotated[str, Field(max_length=256)]
Filled: TypeAlias = Annotated[str, Field(min_length=1, max_length=256)]
Text: TypeAlias = Annotated[str, Field(max_length=10280)]
Location: TypeAlias = Annotated[str, Field(min_length=1, max_length=10280)]
Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**31)]
Amount: TypeAlias = Annotated[float, Field(ge=0)]
Duration: TypeAlias = Annotated[float, BeforeValidator(parse_duration, json_schema_input_type=str)]
OneOrMany: TypeAlias = Annotated[
    tuple[Location, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]),
]

# A policy is a map, or `off` to remove it. The tags are in <>, which error paths leave out.
ON = Tag("<on>")
Off: TypeAlias = Annotated[Literal["off"], AnyCase, Tag("<off>")]
SWITCHABLE = Discriminator(lambda value: "<off>" if isinstance(value, str) else "<on>")
